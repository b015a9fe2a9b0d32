package rke2

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Revision is the one that the manifest's API server runs, or "".
func (m Manifest) Revision() deploy.Revision {
	return deploy.RevisionIn(m.Flags.Last(FlagAdmissionFile).Value)
}

// FilesOf reads a revision's files as they are on the disk.
func (s *Snapshot) FilesOf(revision deploy.Revision) deploy.FileReader {
	return func(name string) []byte {
		if revision == "" {
			return nil
		}
		return s.Files.Read(revision.Path(name)).Data
	}
}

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

// keysWithFiles are those that no rendered block has without also naming a file of its revision.
var keysWithFiles = []string{KeyPodSecurityFile, KeyAPIServerArg + "+", KeyPrivateRegistry}

// Revision is the one that the steward's block is of. A block that needs no file is all there is to its revision.
// It is "" if there is no block, or if someone has edited the revision's paths out of it.
func (c Config) Revision() deploy.Revision {
	settings, _ := c.Block()
	needsFiles := false
	for _, setting := range settings {
		needsFiles = needsFiles || slices.Contains(keysWithFiles, setting.Key)
		for _, value := range setting.Values {
			if revision := deploy.RevisionIn(value); revision != "" {
				return revision
			}
		}
	}
	if needsFiles {
		return ""
	}
	return deploy.RevisionOf(nil, settings)
}
