// Package registry is the section registries of the policy: mirrors and logins, merged with RKE2's own registries.yaml.
package registry

import (
	"bytes"
	"errors"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys: yamldoc.Fields{
		"registries": registries.Schema(yamldoc.Fields{passwordFile: decode.Setting}).About("RKE2's own registries.yaml schema, plus auth.password_file. It is merged with that file."),
	},
	Decode:  decodeSettings,
	Secrets: logins,
	Files:   []part.Description{registriesFile},
	Expect:  expect,
	Effects: effects,
}

var registriesFile = part.Description{Name: "registries.yaml", Target: part.Containerd, InEffect: inEffect, Summary: summary}

// passwordFile is the one key that the policy's registries have beside RKE2's own.
const passwordFile = "password_file"

// Settings are what a policy says under registries.
type Settings struct{ decode.Value }

func decodeSettings(d *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	given := root.Get("registries")
	if auths := given.Get("auths"); auths.Kind != yamldoc.Null {
		d.Invalid(auths, "write configs.HOST.auth", "RKE2 no longer uses auths")
	}
	for _, host := range given.Get("configs").Fields {
		auth := host.Value.Get("auth")
		if file := auth.Get(passwordFile); file.Text != "" && !filepath.IsAbs(file.Text) {
			d.Invalid(file, "write the whole path", "%s is not an absolute path", passwordFile)
		} else if file.Text != "" && auth.Has("password") {
			d.Invalid(file, "keep one", "both password and %s are given", passwordFile)
		}
	}
	if (registries.Config{Node: given}).Empty() {
		return nil
	}
	return Settings{decode.Value{Node: given}}
}

func logins(root yamldoc.Node) []yamldoc.Field {
	var found []yamldoc.Field
	for _, host := range root.Get("registries", "configs").Fields {
		auth := host.Value.Get("auth")
		for _, key := range []string{"password", "auth", "identity_token"} {
			if auth.Has(key) {
				found = append(found, yamldoc.Field{Key: key, Value: auth.Get(key)})
			}
		}
	}
	return found
}

func inEffect(node *rke2.Snapshot) (path, text string) {
	config, _ := node.Registries(node.Config)
	return node.Config.RegistriesFile(), config.Shown()
}

func summary(data []byte) string {
	config, _ := registries.Parse("", data)
	return config.Shown()
}

func expect(node *rke2.Snapshot, expect *store.Expectation) {
	if node.Config.Ours(node.Config.Value(rke2.KeyPrivateRegistry).Place) && node.WritesHostsFiles() {
		config, _ := node.Registries(node.Config)
		expect.Registries = config.Endpoints()
	}
}

// effects names no values, since those may be credentials.
func effects(rollback section.Rollback) []string {
	before, after := rollback.From.File(registriesFile.Name), rollback.To.File(registriesFile.Name)
	switch {
	case bytes.Equal(before, after):
		return nil
	case after == nil:
		return []string{"removes the policy's registry settings"}
	}
	return []string{"brings back the earlier registry settings"}
}

// Target is containerd.
func (Settings) Target() rke2.Program { return part.Containerd }

// Render leaves certificates where they are: containerd reads them at each pull, so they can be renewed with no restart.
func (s Settings) Render(r *section.Renderer) {
	base, found := r.Node.Registries(r.Node.Base)
	r.Findings.Add(found...)

	ours := s.Node
	var withPasswords []yamldoc.Field
	for _, host := range ours.Get("configs").Fields {
		if auth := host.Value.Get("auth"); auth.Has(passwordFile) {
			auth = auth.Without(passwordFile).With(readPassword(r, auth.Get(passwordFile)), "password")
			host.Value = host.Value.With(auth, "auth")
			withPasswords = append(withPasswords, host)
		}
	}
	if withPasswords != nil {
		ours = ours.With(ours.Get("configs").WithAll(withPasswords), "configs")
	}
	merged := registries.Config{Node: ours}.Over(base)
	r.Registries = &merged

	addFile := r.File
	if merged.HasCredentials() {
		addFile = r.SecretFile
	}
	path := addFile(registriesFile, block.WithHeader(merged.Bytes()))
	r.Key(part.Containerd, rke2.KeyPrivateRegistry, path, s.Place)
}

var blankLinesAtEnd = regexp.MustCompile(`\n\s*$`)

func readPassword(r *section.Renderer, path yamldoc.Node) yamldoc.Node {
	file := r.Copy(path.Text)
	password := blankLinesAtEnd.ReplaceAllString(lineend.ToLF(string(yamldoc.ToUTF8(file.Data))), "")
	if file.Err != nil {
		r.Findings.Add(finding.FileMissing.At(path.Place, "%s, %s, cannot be read: %v", passwordFile, path.Text, file.Err).
			ForLackOf(path.Text).Do("put the file on this node, or correct the path"))
	} else if password == "" || strings.Contains(password, "\n") {
		r.Findings.Add(finding.InvalidValue.At(path.Place, "%s, %s, is not one line", passwordFile, path.Text).Do("put the password in it, and nothing else"))
	} else if password != strings.TrimSpace(password) {
		r.Findings.Add(finding.InvalidValue.At(path.Place, "the line in %s, %s, begins or ends with a space", passwordFile, path.Text).
			As(finding.Warning).So("The space is sent as part of the password.").Do("remove it, unless the password has it"))
	}
	if errors.Is(file.Err, hostfs.ErrUnseen) {
		password = "unseen" // This is only ever planned, and an empty one would be a second finding.
	}
	return yamldoc.String(password, path.Place)
}
