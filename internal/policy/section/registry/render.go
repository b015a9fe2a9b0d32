package registry

import (
	"errors"
	"regexp"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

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
