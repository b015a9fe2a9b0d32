package rke2

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// FileKind says what an edit of a named file means.
type FileKind int

// The kinds.
const (
	// NoFile is the kind of a flag that names no file to be read.
	NoFile FileKind = iota
	// Settings take effect at a start, and an older copy is a way back.
	Settings
	// Credentials take effect at a start too. An older copy is no way back, since it may trust what has been revoked.
	Credentials
	// Renewed files are certificates and keys that a component reloads by itself.
	Renewed
)

var (
	settingsFlags = []string{
		"config", FlagAdmissionFile, KeyAuditPolicyFile, "audit-webhook-config-file", "tracing-config-file", "egress-selector-config-file",
		"authentication-config", "authentication-token-webhook-config-file", "image-credential-provider-config",
		"authorization-config", "authorization-policy-file", "authorization-webhook-config-file",
	}
	renewedFlag = regexp.MustCompile(
		`^(tls-(cert|private-key)-file|(requestheader-)?client-ca-file|(proxy|kubelet)-client-.*|etcd-(cert|key)file|encryption-provider-config|cluster-signing-.*-file|(peer-)?(cert|key)-file)$`)
	credentialsFlag = regexp.MustCompile(`(-file|-cafile|-certificate-authority|kubeconfig|^cloud-config)$`)
)

// FileKind is the one rule for whether a flag names a file that its component reads.
// What RKE2 mounts is another question, since RKE2 goes by a flag's value and not by its name.
func (f Flag) FileKind() FileKind {
	isWritten := f.Name == "log-file" || f.Name == "lock-file"
	switch {
	case slices.Contains(settingsFlags, f.Name):
		return Settings
	case renewedFlag.MatchString(f.Name):
		return Renewed
	case credentialsFlag.MatchString(f.Name) && !isWritten:
		return Credentials
	}
	return NoFile
}

// NamedFile is a file of the operator's that a flag or a key names.
type NamedFile struct {
	Path string
	Kind FileKind
	By   string // the flag or key
	// Pod is the static pod that reads it, if one does. RKE2 keeps a pod through a restart unless it sees that a file has changed.
	Pod Program
	// Reader is the component that its settings are for, if they are for one.
	Reader Program
}

// NamedFiles is a list of them, sorted by path.
type NamedFiles []NamedFile

// Paths returns those of some kinds.
func (n NamedFiles) Paths(kinds ...FileKind) []string {
	var paths []string
	for _, file := range n {
		if slices.Contains(kinds, file.Kind) {
			paths = append(paths, file.Path)
		}
	}
	return paths
}

// At returns the file at a path, or the zero NamedFile.
func (n NamedFiles) At(path string) NamedFile {
	for _, file := range n {
		if file.Path == path {
			return file
		}
	}
	return NamedFile{}
}

// ReadBy returns those that a component reads.
func (n NamedFiles) ReadBy(name Program) NamedFiles {
	return slices.DeleteFunc(slices.Clone(n), func(file NamedFile) bool { return file.Reader != name })
}

// MayBeReloaded reports whether the API server takes up a valid edit by itself, if that is written in place.
func (f NamedFile) MayBeReloaded() bool {
	return f.By == "authentication-config" || f.By == "authorization-config"
}

// NamedFiles lists those of RKE2's config as it is on the disk, the steward's block included.
func (s *Snapshot) NamedFiles() NamedFiles {
	settings, _ := s.Config.Block()
	return s.NamedFilesWith(settings)
}

// NamedFilesWith lists those of the operator's config, and of a block with these settings. The block on the disk does not count.
func (s *Snapshot) NamedFilesWith(settings []block.Setting) NamedFiles {
	whole := *s
	whole.Config = s.Base.WithSettings(settings)
	ours := Config{settings: map[string]Setting{}}.WithSettings(settings).Flags(KeyAPIServerArg)

	files := NamedFiles{
		{Path: s.Base.RegistriesFile(), Kind: Settings, By: KeyPrivateRegistry},
		{Path: whole.Config.Text("image-credential-provider-config"), Kind: Settings, By: "image-credential-provider-config"},
		{Path: s.Base.Text("cloud-provider-config"), Kind: Credentials, By: "cloud-provider-config"},
	}
	for _, component := range s.Components() {
		if component.Name != KubeAPIServer {
			files = append(files, filesOf(component, whole.Config.Flags(component.ArgKey))...)
		}
	}
	for _, file := range whole.Kubelet().Files() {
		if file.IsRead() && !file.IsGenerated {
			files = append(files, NamedFile{Path: file.Path, Kind: Settings, By: "config-dir", Reader: Kubelet})
		}
	}
	if template := s.ContainerdTemplate(); template != "" {
		files = append(files, NamedFile{Path: template, Kind: Settings, By: "containerd"})
	}
	if s.Role.HasAPIServer() {
		server := s.APIServer(s.Base)
		files = slices.Concat(files, server.admissionFiles())
		for _, file := range filesOf(ComponentNamed(KubeAPIServer), slices.Concat(server.Flags, ours)) {
			file.Path, _ = server.Sees(file.Path)
			files = append(files, file)
		}
	}
	files = slices.DeleteFunc(files, func(file NamedFile) bool { return !s.isOperatorsFile(file.Path) })
	// Where two flags name one file, the more careful kind counts.
	slices.SortFunc(files, func(a, b NamedFile) int { return cmp.Or(strings.Compare(a.Path, b.Path), cmp.Compare(b.Kind, a.Kind)) })
	return slices.CompactFunc(files, func(a, b NamedFile) bool { return a.Path == b.Path })
}

func filesOf(component Component, flags Flags) NamedFiles {
	var pod Program
	if component.IsStaticPod {
		pod = component.Name
	}
	var files NamedFiles
	for _, flag := range flags {
		kind := flag.FileKind()
		isOverridden := kind == Settings && flags.Last(flag.Name).Value != flag.Value
		// admissionFiles lists the admission file, together with the files that it names.
		if kind != NoFile && !isOverridden && flag.Name != FlagAdmissionFile {
			files = append(files, NamedFile{flag.Value, kind, flag.Name, pod, component.Name})
		}
	}
	// Each is a certificate, a comma and a key, and perhaps a colon and names.
	for _, flag := range flags.All("tls-sni-cert-key") {
		pair, _, _ := strings.Cut(flag.Value, ":")
		for path := range strings.SplitSeq(pair, ",") {
			files = append(files, NamedFile{path, Renewed, flag.Name, pod, component.Name})
		}
	}
	return files
}

func (a APIServer) admissionFiles() NamedFiles {
	if a.UsesDefaultAdmission() {
		return nil
	}
	config, _ := a.Admission()
	// Under a policy the API server reads a rendering of them instead.
	var pod Program
	if a.node.Manifest.Revision() == "" {
		pod = KubeAPIServer
	}
	files := NamedFiles{{config.File, Settings, FlagAdmissionFile, pod, KubeAPIServer}}
	for _, entry := range config.Entries {
		host, _ := a.Sees(entry.Path)
		files = append(files, NamedFile{host, Settings, FlagAdmissionFile, pod, KubeAPIServer})
	}
	return files
}

// isOperatorsFile leaves out what the steward renders, and the certificates and keys that RKE2 makes and renews.
func (s *Snapshot) isOperatorsFile(path string) bool {
	isGenerated := hostfs.Within(path, deploy.RevisionsDir) || s.Base.IsServerCredential(path)
	isAgents := filepath.Dir(path) == s.Base.DataPath("agent") && slices.Contains([]string{".crt", ".key", ".kubeconfig"}, filepath.Ext(path))
	return filepath.IsAbs(path) && !isGenerated && !isAgents
}

// IsServerCredential reports whether a path is among the certificates and keys that RKE2 makes on a server.
func (c Config) IsServerCredential(path string) bool {
	return hostfs.Within(path, c.DataPath("server/tls")) || hostfs.Within(path, c.DataPath("server/cred"))
}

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
