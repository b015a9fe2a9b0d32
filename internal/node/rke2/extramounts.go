package rke2

import (
	"io/fs"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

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
