package deploy

import (
	"maps"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/format/block"
)

// Revision names the parts of a deployment that need a restart, by their content. It is empty if no part does.
type Revision string

// NoRevision is how people and `history` name the empty Revision.
const NoRevision = "none"

// RevisionsDir holds the steward's rendered files, in a folder for each revision.
const RevisionsDir = "/etc/rancher/rke2/steward"

// RevisionOf names some files and the block's settings. It is empty if there are neither.
func RevisionOf(files map[string][]byte, settings []block.Setting) Revision {
	if len(files)+len(settings) == 0 {
		return ""
	}
	hashed := map[string][]byte{"": []byte(strings.Join(block.Lines(settings), "\n"))}
	maps.Copy(hashed, files)
	return Revision(Digest(hashed))
}

// Name is the revision as people are shown it.
func (r Revision) Name() string {
	if r == "" {
		return NoRevision
	}
	return string(r)
}

// Path is the path of one of the revision's files.
func (r Revision) Path(name string) string { return filepath.Join(RevisionsDir, string(r), name) }

var revisionPath = regexp.MustCompile(regexp.QuoteMeta(RevisionsDir) + `/([0-9a-f]{12})(?:/|$)`)

// RevisionIn returns the revision that a text names a path of, or "".
func RevisionIn(text string) Revision {
	if match := revisionPath.FindStringSubmatch(text); match != nil {
		return Revision(match[1])
	}
	return ""
}

// WithoutRevision gives a path in a revision's folder as only the file's name, which is the same from one revision to the next.
func WithoutRevision(text string) string { return revisionPath.ReplaceAllString(text, "") }

// FileReader returns a file of one revision by its name, or nil.
type FileReader func(name string) []byte
