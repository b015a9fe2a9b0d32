package rke2

import (
	"path/filepath"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// ConfigFiles are the files that RKE2's settings are merged from, whether they exist or not.
func (s *Snapshot) ConfigFiles() []string {
	paths := append([]string{s.Base.Path}, s.Unit.EnvFiles...)
	for _, source := range s.Base.Sources {
		paths = append(paths, source.Path)
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

// InputFiles are the ConfigFiles, and the named files that hold settings. A rollback restores these.
func (s *Snapshot) InputFiles() []string {
	return slices.Concat(s.ConfigFiles(), s.NamedFiles().Paths(Settings))
}

// OperatorsPart is a file's content less the steward's block, or nil if that leaves no file.
func (s *Snapshot) OperatorsPart(path string) []byte {
	if source := s.Config.Source(path); source.Block.Present() {
		return source.Block.Without()
	}
	return s.Files.Read(path).Data
}

// FoundPlaces are where RKE2 and the kubelet find files that no setting names: the kubelet's drop-ins, and containerd's template.
func (c Config) FoundPlaces() []string {
	places := []string{c.KubeletDropInDir(), c.ContainerdPath(ContainerdTemplateV2), c.ContainerdPath(ContainerdTemplateV3)}
	if own := c.Flags(KeyKubeletArg).Last("config-dir").Value; filepath.IsAbs(own) {
		places = append(places, filepath.Clean(own))
	}
	return places
}

// IsFound reports whether a file counts by being in one of the FoundPlaces.
func (c Config) IsFound(path string) bool {
	return slices.ContainsFunc(c.FoundPlaces(), func(place string) bool { return hostfs.Within(path, place) })
}
