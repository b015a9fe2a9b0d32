package rke2

import (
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
