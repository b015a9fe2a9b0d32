package drift

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// ownFlags are those that some release gives a static pod by itself, each as a pattern of name=value.
// They are from k3s (pkg/daemons) and RKE2 (staticpod.go). Package rke2 has a whole model of the API server's.
var ownFlags = map[rke2.Program]func() *regexp.Regexp{
	rke2.Etcd:      anyOf(`config-file=.*`),
	rke2.Scheduler: anyOf(ofControlPlane + `secure-port=10259`),
	rke2.ControllerManager: anyOf(ofControlPlane + ofControllers + `secure-port=10257 use-service-account-credentials=true
		terminated-pod-gc-threshold=1000 flex-volume-plugin-dir=.* root-ca-file=.* service-account-private-key-file=.*
		service-cluster-ip-range=.* cluster-signing-.*-file=.*`),
	rke2.CloudControllerManager: anyOf(ofControlPlane + ofControllers + `(secure-)?port=0 leader-elect-resource-name=.* node-status-update-frequency=1m0s`),
	rke2.KubeProxy: anyOf(ofEveryPod + `proxy-mode=iptables healthz-bind-address=` + loopback + ` cluster-cidr=.* hostname-override=.*
		conntrack-max-per-core=0 conntrack-tcp-timeout-(established|close-wait)=0s`),
}

const (
	loopback       = `(127\.0\.0\.1|::1)`
	ofEveryPod     = `kubeconfig=.* log[-_]file=.* alsologtostderr=true `
	ofControlPlane = ofEveryPod + `auth(entic|oriz)ation-kubeconfig=.* bind-address=` + loopback + ` profiling=false leader-elect=false
		permit-port-sharing=true tls-(cert|private-key)-file=.* `
	ofControllers = `allocate-node-cidrs=true cluster-cidr=.* cloud-(provider|config)=.* configure-cloud-routes=false
		controllers=\*(,tokencleaner|,-(service|route|cloud-node|cloud-node-lifecycle))*
		feature-gates=(JobTrackingWithFinalizers|CloudDualStackNodeIPs)=true `
)

// anyOf compiles its pattern at the first use, since a node that has its own copies of the manifests needs none.
func anyOf(patterns string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^--(` + strings.Join(strings.Fields(patterns), "|") + `)$`)
	})
}

// podEdits finds what no start of RKE2 would have put in a manifest, for when there is no copy to compare with. certain is as for Find.
func podEdits(loaded *rke2.Snapshot, component rke2.Component, certain bool) []store.HandEdit {
	manifest, items := loaded.ManifestOf(component.Name), loaded.Config.Flags(component.ArgKey)
	edits := foreignVolumes(component, manifest)
	if loaded.Config.Problems.HasErrors() || loaded.Version.Minor > rke2.NewestMinor {
		return edits
	}
	foreign := slices.DeleteFunc(slices.Clone(manifest.Flags), func(flag rke2.Flag) bool {
		isLogLevel := (flag.Name == "v" || flag.Name == "vmodule") && loaded.Config.Text(flag.Name) != ""
		// A flag that the config gives another value has more likely been changed there.
		return ownFlags[component.Name]().MatchString(flag.String()) || isLogLevel || !certain && items.Has(flag.Name)
	})
	return append(edits, flagEdits(component, nil, lacking(foreign, items), finding.In(manifest.Path))...)
}

var ownVolume = regexp.MustCompile(`^(dir|file|socket|extra-mount-)\d+$`)

func foreignVolumes(component rke2.Component, manifest rke2.Manifest) (edits []store.HandEdit) {
	for _, volume := range manifest.Doc.Get("spec", "volumes").Items {
		if !ownVolume.MatchString(volume.Get("name").Text) {
			edits = append(edits, other(volume.Place, "volumes", "mounts "+volume.Get("hostPath", "path").Text, "set "+component.MountKey()+" in RKE2's config"))
		}
	}
	return edits
}
