package policy

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

// PasswordFile is the one key that the policy's registries have beside RKE2's own.
const PasswordFile = "password_file"

// loginKeys are those of a registry's auth whose values are credentials.
var loginKeys = []string{"password", "auth", "identity_token"}

func (d *decoder) registries(p *Policy, section yamldoc.Node) {
	if auths := section.Get("auths"); auths.Kind != yamldoc.Null {
		d.Invalid(auths, "write configs.HOST.auth", "RKE2 no longer uses auths")
	}
	for _, host := range section.Get("configs").Fields {
		auth := host.Value.Get("auth")
		if file := auth.Get(PasswordFile); file.Text != "" && !filepath.IsAbs(file.Text) {
			d.Invalid(file, "write the whole path", "%s is not an absolute path", PasswordFile)
		} else if file.Text != "" && auth.Has("password") {
			d.Invalid(file, "keep one", "both password and %s are given", PasswordFile)
		}
		if slices.ContainsFunc(loginKeys, auth.Has) {
			p.Source = nil
		}
	}
	if !(registries.Config{Node: section}).Empty() {
		p.Registries = decode.Value{Node: section}
	}
}

// Masked returns the text of a policy with the credentials in it blanked out.
func Masked(text string) string {
	doc, _ := yamldoc.Parse("", []byte(text))
	for _, host := range doc.Get("registries", "configs").Fields {
		for _, key := range loginKeys {
			if value := host.Value.Get("auth", key).Text; value != "" && strings.Contains(text, value) {
				text = strings.ReplaceAll(text, value, `"`+secret.Masked+`"`)
			} else if value != "" {
				return "# Not shown, since it contains credentials. Use --write.\n" // written with escapes, or over several lines
			}
		}
	}
	var masked strings.Builder
	for line := range strings.Lines(text) {
		content := strings.TrimRight(line, "\r\n")
		masked.WriteString(secret.Mask(content) + line[len(content):])
	}
	return masked.String()
}

// withMaskedLogins returns a document in which no registry's password or token is left.
func withMaskedLogins(node yamldoc.Node) yamldoc.Node {
	node.Fields = slices.Clone(node.Fields)
	for i, field := range node.Fields {
		isLogin := slices.Contains(loginKeys, field.Key) && field.Value.Kind != yamldoc.Map
		node.Fields[i].Value = withMaskedLogins(field.Value)
		if isLogin {
			node.Fields[i].Value = yamldoc.String(secret.Masked, field.Value.Place)
		}
	}
	return node
}
