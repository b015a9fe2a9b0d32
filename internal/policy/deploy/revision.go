package deploy

import (
	"path/filepath"
	"regexp"
	"slices"
)

// Revision names a set of rendered files by their content. It is empty for a deployment that needs no files.
type Revision string

// NoRevision is how people and `history` name the empty Revision.
const NoRevision = "none"

// RevisionsDir holds the steward's rendered files, in a folder for each revision.
const RevisionsDir = "/etc/rancher/rke2/steward"

// The names of a revision's main files.
const (
	AdmissionFile      = "admission.yaml"
	RegistriesFile     = "registries.yaml"
	AuditFile          = "audit.yaml"
	AuthenticationFile = "authentication.yaml"
	IssuerCAFile       = "issuer-ca.pem"
)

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

// HoldsSettings reports whether a file has settings of the API server, and no credentials. Such a one outlives its
// revision, since a restored backup of config.yaml may name it and the API server would not start without it.
func HoldsSettings(name string) bool {
	return slices.Contains([]string{AdmissionFile, AuditFile, AuthenticationFile, IssuerCAFile}, name)
}

// WithoutRevision gives a path in a revision's folder as only the file's name, which is the same from one revision to the next.
func WithoutRevision(text string) string { return revisionPath.ReplaceAllString(text, "") }
