package render

import (
	"errors"
	"regexp"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// registries leaves certificates where they are: containerd reads them at each pull, so they can be renewed with no restart.
func (r *renderer) registries() {
	base, found := r.node.Registries(r.node.Base)
	r.Findings.Add(found...)

	ours := r.policy.Registries.Node
	var withPasswords []yamldoc.Field
	for _, host := range ours.Get("configs").Fields {
		if auth := host.Value.Get("auth"); auth.Has(policy.PasswordFile) {
			auth = auth.Without(policy.PasswordFile).With(r.password(auth.Get(policy.PasswordFile)), "password")
			host.Value = host.Value.With(auth, "auth")
			withPasswords = append(withPasswords, host)
		}
	}
	if withPasswords != nil {
		ours = ours.With(ours.Get("configs").WithAll(withPasswords), "configs")
	}
	merged := registries.Config{Node: ours}.Over(base)
	r.Registries = &merged

	file := r.file
	if merged.HasCredentials() {
		file = r.secretFile
	}
	r.set(rke2.KeyPrivateRegistry, file(deploy.RegistriesFile, append([]byte(block.Header), merged.Bytes()...)))
}

var blankLinesAtEnd = regexp.MustCompile(`[\r\n]\s*$`)

func (r *renderer) password(path yamldoc.Node) yamldoc.Node {
	file := r.node.Files.Read(path.Text)
	r.attached[path.Text] = file.Data
	password := blankLinesAtEnd.ReplaceAllString(string(yamldoc.ToUTF8(file.Data)), "")
	if file.Err != nil {
		r.Findings.Add(finding.FileMissing.At(path.Place, "%s, %s, cannot be read: %v", policy.PasswordFile, path.Text, file.Err).
			ForLackOf(path.Text).Do("put the file on this node, or correct the path"))
	} else if password == "" || strings.Contains(password, "\n") {
		r.Findings.Add(finding.InvalidValue.At(path.Place, "%s, %s, is not one line", policy.PasswordFile, path.Text).Do("put the password in it, and nothing else"))
	} else if password != strings.TrimSpace(password) {
		r.Findings.Add(finding.InvalidValue.At(path.Place, "the line in %s, %s, begins or ends with a space", policy.PasswordFile, path.Text).
			As(finding.Warning).So("The space is sent as part of the password.").Do("remove it, unless the password has it"))
	}
	if errors.Is(file.Err, hostfs.ErrUnseen) {
		password = "unseen" // This is only ever planned, and an empty one would be a second finding.
	}
	return yamldoc.String(password, path.Place)
}
