package admit

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

// Preset is the namespaces that some software needs exempt from Pod Security.
type Preset struct {
	Namespaces []string `json:"namespaces"`
	Source     string   `json:"source"`
}

// A policy's digest has only a preset's name. So a release that changes one gives a new
// revision for the same policy, which waits for a person like any other change of the base.
var presets = map[string]Preset{
	"rancher": {strings.Fields(`
		calico-apiserver calico-system cattle-alerting cattle-capi-system cattle-csp-adapter-system cattle-elemental-system
		cattle-epinio-system cattle-externalip-system cattle-fleet-local-system cattle-fleet-system cattle-gatekeeper-system
		cattle-global-data cattle-global-nt cattle-impersonation-system cattle-istio cattle-istio-system cattle-logging
		cattle-logging-system cattle-monitoring-system cattle-neuvector-system cattle-prometheus cattle-provisioning-capi-system
		cattle-resources-system cattle-scc-system cattle-sriov-system cattle-system cattle-turtles-system cattle-ui-plugin-system
		cattle-windows-gmsa-system cert-manager cis-operator-system compliance-operator-system fleet-default fleet-local
		ingress-nginx istio-system kube-node-lease kube-public kube-system longhorn-system rancher-alerting-drivers
		rancher-compliance-system security-scan sr-operator-system tigera-operator traefik`),
		"the rancher-restricted template of Rancher v2.7.2 to v2.15.0, and the list in its documentation up to v2.14"},
	"calico":       {[]string{"calico-apiserver", "calico-system", "tigera-operator"}, "the namespaces of the Tigera operator; calico-apiserver up to Calico 3.30"},
	"cilium":       {[]string{"cilium", "cilium-spire"}, "the chart's namespace for SPIRE, and a common one for Cilium, whose own default is kube-system"},
	"gpu-operator": {[]string{"gpu-operator"}, "the NVIDIA GPU Operator's usual namespace"},
	"istio":        {[]string{"istio-system"}, "Istio's default namespace"},
	"longhorn":     {[]string{"longhorn-system"}, "Longhorn's default namespace"},
	"metallb":      {[]string{"metallb-system"}, "MetalLB's default namespace"},
	"openebs":      {[]string{"openebs"}, "OpenEBS's usual namespace"},
	"rook-ceph":    {[]string{"rook-ceph"}, "Rook's default namespace"},
	"trident":      {[]string{"trident"}, "Trident's default namespace"},
}

// PresetNamed returns a preset that a valid policy names.
func PresetNamed(name string) Preset { return presets[name] }

func (d *decoder) presets(list yamldoc.Node) decode.Value {
	names, known := decode.Words(list), slices.Sorted(maps.Keys(presets))
	for i, name := range names {
		if names[i].Text = strings.ToLower(name.Text); !slices.Contains(known, names[i].Text) {
			d.Invalid(name, finding.Suggest(name.Text, known, "use one of "+strings.Join(known, ", ")), "%q is not a preset", name.Text)
		}
	}
	return decode.Set(names)
}

// PresetWith returns the smallest preset that has a namespace, or "".
func PresetWith(namespace string) (best string) {
	for _, name := range slices.Sorted(maps.Keys(presets)) {
		if has := presets[name].Namespaces; slices.Contains(has, namespace) && (best == "" || len(has) < len(presets[best].Namespaces)) {
			best = name
		}
	}
	return best
}
