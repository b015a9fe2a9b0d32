package rke2

import (
	"path/filepath"
	"slices"
	"strings"
)

// PackagedManifests are those that some release from v1.25 to v1.36 puts in the auto-deploy folder.
var PackagedManifests = strings.Fields(`harvester-cloud-provider harvester-csi-driver rancher-vsphere-cpi rancher-vsphere-csi
	rke2-calico rke2-calico-crd rke2-canal rke2-cilium rke2-coredns rke2-flannel rke2-ingress-nginx rke2-metrics-server rke2-multus
	rke2-ovirt-csi-driver rke2-runtimeclasses rke2-security-responder rke2-snapshot-controller rke2-snapshot-controller-crd
	rke2-snapshot-validation-webhook rke2-traefik rke2-traefik-crd`)

// AutoDeployDir is the folder whose manifests a server installs in the cluster.
func (c Config) AutoDeployDir() string { return c.DataPath("server/manifests") }

// Disables reports whether the key disable names a manifest. RKE2 deletes every file of that name, and what it has installed.
func (c Config) Disables(manifest string) bool {
	return slices.ContainsFunc(c.Items("disable"), func(item Value) bool { return strings.TrimSpace(item.Text) == manifest })
}

// ChartsDir has the charts that the last start has copied to the AutoDeployDir. It is "" if it cannot be found.
func (s *Snapshot) ChartsDir() string {
	if bin := s.Files.Stat(s.Base.DataPath("bin")); bin.Symlink && bin.Err == nil {
		return filepath.Join(filepath.Dir(bin.Target), "charts")
	}
	releases, _ := s.Files.List(s.Base.DataPath("data"))
	for _, release := range releases {
		if version, err := ParseVersion(release.Name); err == nil && !version.Differs(s.Version) {
			return s.Base.DataPath("data/" + release.Name + "/charts")
		}
	}
	return ""
}
