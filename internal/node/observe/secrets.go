package observe

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// learningReader teaches a filter each file's secrets before anyone else sees the file.
type learningReader struct {
	hostfs.Reader
	secrets *secret.Filter
}

func (r learningReader) Read(path string) hostfs.File {
	file := r.Reader.Read(path)
	// Only the names of add-ons are ever shown, and their manifests often have prose and other names after "secret:".
	if isAddOn := strings.Contains(path, "/server/manifests/"); !isAddOn {
		Learn(r.secrets, file.Data)
	}
	return file
}

// Learn teaches a filter the secrets of one file.
func Learn(secrets *secret.Filter, data []byte) { secrets.Learn(string(yamldoc.ToUTF8(data))) }

// Redact takes the node's secrets out of another program's message, before that is stored or published.
func (m Machine) Redact(message string) string { return m.Secrets.Scrub(m.Config.Redact(message)) }
