package starter

import (
	"iter"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/check"
	"github.com/rke2-steward/rke2-steward/internal/deploy"
	"github.com/rke2-steward/rke2-steward/internal/impact"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// exceptions are what the level baseline would break without. Each is by name, and has its reason.
type exceptions struct {
	presets map[string]string
	// kept are namespaces of those presets that have a level of their own, which an exemption would take away.
	kept       map[string]string
	namespaces map[string]impact.Suggestion
}

const rancherPreset = "rancher"

// startedNowAndThen has the namespaces in which privileged pods come and go, so that a list of workloads may miss them.
var startedNowAndThen = map[string]string{
	// SYSTEM_UPGRADE_JOB_PRIVILEGED is true in rancher/system-upgrade-controller, manifests/system-upgrade-controller.yaml.
	"system-upgrade": "The Jobs that upgrade the nodes are privileged.",
	// The helper pods of rancher/local-path-provisioner run in its own namespace.
	"local-path-storage": "The pods that make its volumes mount a host path.",
	// RKE2's own CIS profile exempts these two.
	"cis-operator-system":        "Its scans look at the host.",
	"compliance-operator-system": "Its scans look at the host.",
}

func exceptionsFor(node *observe.Node, workloads Workloads) exceptions {
	found := exceptions{presets: map[string]string{}, kept: map[string]string{}, namespaces: map[string]impact.Suggestion{}}
	addOns := check.AddOns(node.Snapshot)
	labels := knownNamespaces(node, addOns)
	found.choosePresets(node, labels)

	exempt := node.Base.PrivilegedNamespaces()
	for preset := range found.presets {
		for _, name := range policy.PresetNamed(preset).Namespaces {
			if hasOwnLevel(labels[name]) && !slices.Contains(node.Base.PrivilegedNamespaces(), name) {
				found.kept[name] = "Its labels give it a level, which stays."
			} else {
				exempt = append(exempt, name)
			}
		}
	}

	// Of several reasons for a namespace, the first is given.
	need := func(name, reason string) {
		_, isListed := found.namespaces[name]
		enforcesItsOwn := !labels[name].Level(admission.Enforce).Privileged()
		isValid := len(validation.IsDNS1123Label(name)) == 0
		if !isListed && !enforcesItsOwn && isValid && !slices.Contains(exempt, name) {
			found.namespaces[name] = impact.Suggestion{Level: psa.LevelPrivileged, Because: reason}
		}
	}
	for name, meets := range workloads {
		if meets.Level == psa.LevelPrivileged {
			need(name, meets.Because+" needs it.")
		}
	}
	for _, addOn := range addOns {
		if addOn.Needs == psa.LevelPrivileged {
			need(addOn.Namespace, "The add-on "+addOn.Kind+"/"+addOn.Name+" needs it.")
		}
	}
	for name, fields := range labels {
		if reason := startedNowAndThen[name]; reason != "" {
			need(name, reason)
		}
		if fields.Level(admission.Enforce).Name == string(psa.LevelPrivileged) {
			need(name, "Its own label says so.")
		}
	}
	return found
}

// knownNamespaces has the labels of each namespace that exists, or that an add-on goes into.
func knownNamespaces(node *observe.Node, addOns []check.AddOn) map[string]deploy.Fields {
	labels := map[string]deploy.Fields{}
	for _, addOn := range addOns {
		labels[addOn.Namespace] = addOn.Labels
	}
	if node.Cluster != nil {
		for name, namespace := range node.Cluster.Namespaces {
			if !namespace.Terminating {
				labels[name] = namespace.Fields
			}
		}
	}
	return labels
}

// choosePresets goes by namespaces too, since an operator may start its privileged pods only later.
func (e exceptions) choosePresets(node *observe.Node, known map[string]deploy.Fields) {
	for name := range sorted(known) {
		// Rancher's has namespaces such as cert-manager, which are no sign of Rancher.
		if preset := policy.PresetWith(name); preset != "" && preset != rancherPreset && !hasOwnLevel(known[name]) {
			e.presets[preset] = "For the namespace " + name + "."
		}
	}
	if strings.Contains(strings.Join(node.Base.Texts("cni"), ","), "calico") {
		e.presets["calico"] = "The CNI."
	}
	if _, hasNamespace := known["cattle-system"]; hasNamespace || node.ProvisionedByRancher() {
		e.presets[rancherPreset] = "Rancher's agents and upgrade Jobs."
	}
}

func hasOwnLevel(labels deploy.Fields) bool {
	return slices.ContainsFunc(admission.Modes, func(mode string) bool { return !labels.Level(mode).Privileged() })
}

// refusedBy leaves out the exceptions that a node has already, by an exemption or by a namespace's label.
func (e exceptions) refusedBy(security admission.Security, node *observe.Node) exceptions {
	labels := knownNamespaces(node, check.AddOns(node.Snapshot))
	admitsAll := func(name string) bool { return security.LevelsIn(name, labels[name])[admission.Enforce].Privileged() }
	maps.DeleteFunc(e.namespaces, func(name string, _ impact.Suggestion) bool { return admitsAll(name) })
	maps.DeleteFunc(e.presets, func(preset, _ string) bool {
		switch preset {
		case rancherPreset:
			return admitsAll("cattle-system")
		case "calico":
			return admitsAll("tigera-operator") // The operator labels its other namespaces itself.
		}
		isRefused := func(name string) bool {
			_, isKnown := labels[name]
			return isKnown && !admitsAll(name)
		}
		return !slices.ContainsFunc(policy.PresetNamed(preset).Namespaces, isRefused)
	})
	return e
}

func sorted[V any](byName map[string]V) iter.Seq2[string, V] {
	return func(yield func(string, V) bool) {
		for _, name := range slices.Sorted(maps.Keys(byName)) {
			if !yield(name, byName[name]) {
				return
			}
		}
	}
}
