package rke2

import (
	"bytes"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// Parsed is what has been made of a snapshot's config files and manifest.
type Parsed struct {
	sources, bases []Source
	manifest       Manifest
	manifestFile   hostfs.File
}

// Parsed returns what another snapshot of the node can use again.
func (s *Snapshot) Parsed() *Parsed {
	return &Parsed{s.Config.Sources, s.Base.Sources, s.Manifest, s.Files.Read(s.Manifest.Path)}
}

// sourceOf returns a config file with the steward's block, and without it.
func (p *Parsed) sourceOf(file hostfs.File) (whole, base Source) {
	for i, known := range p.sources {
		if file.Err == nil && known.Err == nil && known.Path == file.Path && bytes.Equal(known.Data, file.Data) {
			whole, base = known, p.bases[i]
			whole.File, base.File = file, file
			return whole, base
		}
	}
	whole = readSource(file)
	return whole, whole.withoutBlock()
}

func (p *Parsed) manifestOf(file hostfs.File) Manifest {
	known := p.manifestFile
	if known.Path == file.Path && known.Modified.Equal(file.Modified) && bytes.Equal(known.Data, file.Data) {
		return p.manifest
	}
	return ParseManifest(file)
}
