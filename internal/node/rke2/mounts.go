package rke2

import (
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// Mount is a file or folder of the node that the API server's pod sees.
type Mount struct {
	Host, Pod string
	// Type and Place are those of the kube-apiserver-extra-mount item; RKE2's own mounts have neither.
	Type corev1.HostPathType
	finding.Place
}

// trustDirs are the system's CA folders, which RKE2 mounts where they exist.
var trustDirs = []string{"/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/ca-certificates", "/usr/local/share/ca-certificates", "/usr/share/ca-certificates"}

func (a APIServer) mounts() []Mount {
	files := a.node.Files
	paths := slices.DeleteFunc(slices.Clone(trustDirs), func(dir string) bool { return !files.Exists(dir) })
	auditLog := a.Flags.spelled("audit-log-path").Last("audit-log-path").Value
	if !a.node.Version.Has(HeedsAuditLogPath) {
		auditLog = a.config.DefaultAuditLog()
	}
	if auditLog != "" && auditLog != "-" {
		paths = append(paths, filepath.Dir(auditLog))
	}
	if a.node.Version.Has(MountsServerDir) {
		paths = append(paths, a.config.DataPath("server"))
	}
	var named []string
	for _, flag := range a.Flags {
		if filepath.IsAbs(flag.Value) && flag.Value != auditLog && (a.Creates(flag.Value) || isFile(files.Stat(flag.Value))) {
			named = append(named, flag.Value)
		}
	}
	slices.Sort(named)

	var mounts []Mount
	for _, path := range append(paths, slices.Compact(named)...) {
		mounts = append(mounts, Mount{Host: path, Pod: path})
	}
	return append(mounts, a.ExtraMounts()...)
}

func isFile(file hostfs.File) bool { return file.Err == nil && !file.Mode.IsDir() }

// Creates reports whether RKE2 writes a file at start, so that it need not exist yet.
func (a APIServer) Creates(path string) bool {
	return path == DefaultPodSecurityFile && a.config.Text(KeyPodSecurityFile) == "" || path != "" && path == a.config.auditPolicy().Text
}

// Sees returns the node's path for a path inside the pod, and whether the pod can reach it at all.
func (a APIServer) Sees(path string) (host string, visible bool) {
	var best Mount
	for _, mount := range a.Mounts {
		if hostfs.Within(path, mount.Pod) && len(mount.Pod) >= len(best.Pod) {
			best = mount
		}
	}
	if best.Pod == "" {
		return path, false
	}
	host = filepath.Join(best.Host, strings.TrimPrefix(filepath.Clean(path), filepath.Clean(best.Pod)))
	// A symlink below a mounted folder is followed inside the pod, where its target may not be.
	target := a.node.Files.Stat(host).Target
	return host, slices.ContainsFunc(a.Mounts, func(mount Mount) bool {
		return (mount == best || mount.Host == mount.Pod) && hostfs.Within(target, a.node.Files.Stat(mount.Host).Target)
	})
}

// Read returns the node's file behind a path inside the pod, or at the same path if the pod has no such mount.
func (a APIServer) Read(path string) hostfs.File {
	host, _ := a.Sees(path)
	return a.node.Files.Read(host)
}

// ParseMount reads an item of kube-apiserver-extra-mount. RKE2 logs and skips one that is not ok.
func (v Version) ParseMount(item Value) (mount Mount, ok bool) {
	fields := strings.Split(item.Text, ":")
	switch len(fields) {
	case 2:
		ok = true
	case 3:
		ok = strings.EqualFold(fields[2], "ro") || strings.EqualFold(fields[2], "rw")
	case 4:
		ok = v.Has(TypesMounts)
		mount.Type = corev1.HostPathType(fields[3])
	}
	if !ok {
		return Mount{}, false
	}
	mount.Host, mount.Pod, mount.Place = fields[0], fields[1], item.Place
	return mount, true
}

// ExtraMounts are those of kube-apiserver-extra-mount, each with the type that the release gives it.
func (a APIServer) ExtraMounts() []Mount {
	version := a.node.Version
	var mounts []Mount
	for _, item := range a.config.Given(KeyAPIServerMount) {
		mount, ok := version.ParseMount(item)
		if !ok {
			continue
		}
		source := a.sourceType(mount.Host)
		switch {
		case mount.Type != corev1.HostPathUnset:
		case version.Has(CarriesMountTypeOver) && len(mounts) > 0:
			mount.Type = mounts[len(mounts)-1].Type
		case version.Has(TypesMounts) && source != corev1.HostPathUnset:
			mount.Type = source
		default:
			mount.Type = corev1.HostPathDirectoryOrCreate
		}
		mounts = append(mounts, mount)
	}
	return mounts
}

// sourceType is what a path will be when RKE2 starts. It is unset if there will be nothing.
func (a APIServer) sourceType(path string) corev1.HostPathType {
	file := a.node.Files.Stat(path)
	switch {
	case file.Mode.Type() == fs.ModeSocket:
		return corev1.HostPathSocket
	case isFile(file) || a.Creates(path):
		return corev1.HostPathFile
	case file.Mode.IsDir():
		return corev1.HostPathDirectory
	}
	if planned, _ := a.node.Files.List(path); len(planned) > 0 {
		return corev1.HostPathDirectory
	}
	return corev1.HostPathUnset
}

// Kind is the mount's type, without the wish to have a missing source created.
func (m Mount) Kind() corev1.HostPathType {
	return corev1.HostPathType(strings.TrimSuffix(string(m.Type), "OrCreate"))
}

// MistypedMounts are the extra mounts whose source is not of their type. The kubelet starts no pod that has one.
func (a APIServer) MistypedMounts() []Mount {
	judged := []corev1.HostPathType{corev1.HostPathDirectory, corev1.HostPathFile, corev1.HostPathSocket}
	return slices.DeleteFunc(a.ExtraMounts(), func(mount Mount) bool {
		source := a.sourceType(mount.Host)
		return source == corev1.HostPathUnset || source == mount.Kind() || !slices.Contains(judged, mount.Kind())
	})
}
