package rke2

import (
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// Manifest is a static pod that RKE2 wrote. The zero Manifest is none.
type Manifest struct {
	Path    string
	UID     string
	Flags   Flags
	Image   string
	Version Version
	Written time.Time
	Doc     yamldoc.Node
}

// Exists reports whether there is a manifest with a container in it.
func (m Manifest) Exists() bool { return m.Flags != nil }

// Container is the pod's first container. It is empty if the pod has none.
func (m Manifest) Container() yamldoc.Node {
	if containers := m.Doc.Get("spec", "containers").Items; len(containers) > 0 {
		return containers[0]
	}
	return yamldoc.Node{Place: finding.In(m.Path)}
}

// ManifestDir is the folder of static pods.
func (c Config) ManifestDir() string { return c.DataPath("agent/pod-manifests") }

// ParseManifest reads a manifest, as far as it makes sense.
func ParseManifest(file hostfs.File) Manifest {
	doc, _ := yamldoc.Parse(file.Path, file.Data)
	manifest := Manifest{Path: file.Path, UID: doc.Get("metadata", "uid").Text, Written: file.Modified, Doc: doc.Node}
	container := manifest.Container()
	for _, key := range []string{"command", "args"} {
		for _, arg := range container.Get(key).Items {
			if strings.HasPrefix(arg.Text, "-") {
				manifest.Flags = append(manifest.Flags, ParseFlag(arg.Text, arg.Place))
			}
		}
	}
	manifest.Image = container.Get("image").Text
	image, _, _ := strings.Cut(manifest.Image, "@")
	manifest.Version, _ = ParseVersion(image[strings.LastIndex(image, ":")+1:])
	return manifest
}

// OwnMounts are the files and folders of the node that RKE2 itself has mounted in the pod, which leaves out the extra mounts.
func (m Manifest) OwnMounts() []Mount {
	if !m.Exists() {
		return nil
	}
	hostPaths := map[string]string{}
	for _, volume := range m.Doc.Get("spec", "volumes").Items {
		hostPaths[volume.Get("name").Text] = volume.Get("hostPath", "path").Text
	}
	var mounts []Mount
	for _, mount := range m.Container().Get("volumeMounts").Items {
		name := mount.Get("name").Text
		if hostPaths[name] != "" && !strings.HasPrefix(name, "extra-mount") {
			mounts = append(mounts, Mount{Host: hostPaths[name], Pod: mount.Get("mountPath").Text})
		}
	}
	return mounts
}

// OnNode turns a path in the pod into the node's, if one of the OwnMounts has it. A hand edit may have brought that mount.
func (m Manifest) OnNode(path string) (host string, isMounted bool) {
	for _, mount := range slices.Backward(m.OwnMounts()) {
		if hostfs.Within(path, mount.Pod) {
			return filepath.Join(mount.Host, strings.TrimPrefix(path, mount.Pod)), true
		}
	}
	return path, false
}

// RunningSelectors is what the PodNodeSelector plugin of the manifest's API server does.
func (s *Snapshot) RunningSelectors() admission.Selectors {
	if !s.Manifest.Flags.Switches().On(admission.PodNodeSelector) {
		return admission.Selectors{}
	}
	return s.runningAdmission().Selectors()
}

// RunningSecurity is what the API server's PodSecurity plugin does. It has no levels if the plugin is off.
func (s *Snapshot) RunningSecurity() admission.Security {
	if !s.Manifest.Exists() || !s.Manifest.Flags.Switches().On(admission.PodSecurity) {
		return admission.Security{}
	}
	return s.runningAdmission().Security()
}

func (s *Snapshot) runningAdmission() admission.Config {
	file := s.Files.Read(s.Manifest.Flags.Last(FlagAdmissionFile).Value)
	config, _ := admission.Parse(file.Path, file.Data, s.Manifest.Version.Minor, s.Files.Read)
	return config
}
