package rke2

import (
	"cmp"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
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
