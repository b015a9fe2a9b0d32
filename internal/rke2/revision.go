package rke2

import (
	"path/filepath"
	"regexp"

	"github.com/rke2-steward/rke2-steward/internal/block"
)

// RevisionsDir holds the steward's rendered files, in a folder for each revision.
const RevisionsDir = ConfigDir + "/steward"

// The names of a revision's main files.
const (
	AdmissionFile  = "admission.yaml"
	RegistriesFile = "registries.yaml"
)

var revisionPath = regexp.MustCompile(regexp.QuoteMeta(RevisionsDir) + `/([0-9a-f]{12})(?:/|$)`)

// RevisionPath is the path of one of a revision's files.
func RevisionPath(revision, name string) string { return filepath.Join(RevisionsDir, revision, name) }

// RevisionIn returns the revision that a text names a path of, or "".
func RevisionIn(text string) string {
	if match := revisionPath.FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return ""
}

// Revision is the one that the manifest's API server runs, or "".
func (m Manifest) Revision() string { return RevisionIn(m.Flags.Last(FlagAdmissionFile).Value) }

// Settings are those of the file's block.
func (s Source) Settings() []block.Setting {
	var settings []block.Setting
	for _, entry := range s.Entries {
		if s.Ours(entry.Place) && len(entry.Values) > 0 {
			settings = append(settings, block.Setting{Key: entry.Written, Values: texts(entry.Values)})
		}
	}
	return settings
}

// Block returns the settings of the steward's block and its file. If there are several, it is the last.
func (c Config) Block() (settings []block.Setting, file string) {
	for _, source := range c.Sources {
		if source.Block.Present() {
			settings, file = source.Settings(), source.Path
		}
	}
	return settings, file
}

// Revision is the one that the steward's block names, or "".
func (c Config) Revision() string {
	settings, _ := c.Block()
	for _, setting := range settings {
		if revision := RevisionIn(setting.Values[0]); revision != "" {
			return revision
		}
	}
	return ""
}
