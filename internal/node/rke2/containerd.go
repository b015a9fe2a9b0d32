package rke2

import (
	"cmp"
	"encoding/json"
	"path/filepath"
	"regexp"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
)

// RegistriesFile is the registries.yaml that a config names.
func (c Config) RegistriesFile() string {
	return cmp.Or(c.Text(KeyPrivateRegistry), ConfigDir+"/registries.yaml")
}

// ContainerdPath is a path in the folder of containerd's generated config.
func (c Config) ContainerdPath(path string) string { return c.DataPath("agent/etc/containerd/" + path) }

// The names of containerd's templates.
const (
	ContainerdTemplateV2 = "config.toml.tmpl"
	ContainerdTemplateV3 = "config-v3.toml.tmpl"
)

// ContainerdTemplate is the path of the operator's template that RKE2 would use, or "".
func (s *Snapshot) ContainerdTemplate() string {
	older, newer := s.Config.ContainerdPath(ContainerdTemplateV2), s.Config.ContainerdPath(ContainerdTemplateV3)
	switch {
	case s.Config.Text("container-runtime-endpoint") != "":
		return ""
	case s.Version.Has(RunsContainerd2) && s.Files.Exists(newer):
		return newer
	case s.Files.Exists(older):
		return older
	}
	return ""
}

// ContainerdConfig is the content of the config that RKE2 has generated. It has the registries' passwords, and is none of the node's inputs.
func (s *Snapshot) ContainerdConfig() []byte {
	return s.Files.Head(s.Base.ContainerdPath("config.toml"), hostfs.MaxFileSize)
}

var importedFolder = regexp.MustCompile(`(?m)^imports\s*=\s*\[\s*["'](/[^"'*]+\.toml\.d)/\*\.toml["']`)

// ContainerdDropInDir is the folder whose files containerd lays over RKE2's config. It is "" on a release that has none.
func (s *Snapshot) ContainerdDropInDir() string {
	if match := importedFolder.FindSubmatch(s.ContainerdConfig()); match != nil {
		return string(match[1])
	}
	return ""
}

// Registries reads the registries.yaml that a config names. A missing one is empty.
func (s *Snapshot) Registries(config Config) (registries.Config, finding.List) {
	file := s.Files.Read(config.RegistriesFile())
	if file.Err != nil && !file.Missing() {
		return registries.Config{}, finding.List{finding.FileUnreadable.At(finding.In(file.Path), "%s cannot be read: %v", file.Path, file.Err).
			Do("make it a regular file; and run this as root")}
	}
	return registries.Parse(file.Path, file.Data)
}

// WritesHostsFiles reports whether RKE2 gives its own containerd a hosts.toml for each registry.
func (s *Snapshot) WritesHostsFiles() bool {
	return s.Config.Text("container-runtime-endpoint") == "" && s.Version.Has(WritesHostsFiles)
}

var archiveName = regexp.MustCompile(`(?i)\.(tar(\.(lz4|bz2|gz|zst))?|tbz|tgz|tzst)$`)

// IsArchive reports whether RKE2 takes a file for an archive of images. A .txt file lists images to pull, and is none.
func IsArchive(name string) bool { return archiveName.MatchString(name) }

// ImagesDir has the archives of images that RKE2 imports at a start.
func (c Config) ImagesDir() string { return c.DataPath("agent/images") }

// ImageCache is the file in which RKE2 notes what it has imported, provided that someone has created it.
func (c Config) ImageCache() string { return filepath.Join(c.ImagesDir(), ".cache.json") }

// archivesIn lists the archives of images in a folder and below it, without their content.
func archivesIn(tree hostfs.Reader, dir string) []hostfs.File {
	var archives []hostfs.File
	entries, _ := tree.List(dir) // RKE2 imports nothing from a folder that it cannot read either.
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name)
		if entry.Dir {
			archives = append(archives, archivesIn(tree, path)...)
		} else if IsArchive(entry.Name) {
			archives = append(archives, tree.Stat(path))
		}
	}
	return archives
}

// NextImports lists the archives that RKE2's next start would import.
func (s *Snapshot) NextImports(tree hostfs.Reader) []hostfs.File {
	if s.Base.Text("container-runtime-endpoint") != "" {
		return nil // RKE2 imports only into its own containerd.
	}
	var cache map[string]struct {
		Size    int64     `json:"size"`
		ModTime time.Time `json:"modTime"`
	}
	if s.Version.Has(CachesImports) {
		_ = json.Unmarshal(tree.Read(s.Base.ImageCache()).Data, &cache) // RKE2 skips nothing by a cache that is empty or damaged.
	}
	var imports []hostfs.File
	for _, archive := range archivesIn(tree, s.Base.ImagesDir()) {
		noted, isNoted := cache[archive.Path]
		isSkipped := isNoted && noted.Size == archive.Size && noted.ModTime.Unix() == archive.Modified.Unix()
		if archive.Err == nil && !isSkipped {
			imports = append(imports, archive)
		}
	}
	return imports
}

// WayToChangeBase says how to change a table of the base template. It never names a copy of the generated file, which would go stale at the next upgrade.
func (s *Snapshot) WayToChangeBase() string {
	const byKey = "RKE2's keys default-runtime, snapshotter, pause-image and nonroot-devices change its own"
	if folder := s.ContainerdDropInDir(); folder != "" {
		return byKey + ", and so does a .toml file in " + folder
	}
	return byKey + "; for anything else, replace the base with this release's template, actions and all, and compare it at each upgrade"
}
