package starter

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
)

// exceptions are what the level baseline would break without. Each is by name, and has its reason.
type exceptions struct {
	presets map[string]string
	// kept are namespaces of those presets that have a level of their own, which an exemption would take away.
	kept map[string]string
	// privileged are the namespaces that get an entry with that level.
	privileged map[string]string
}

const rancherPreset, calicoPreset = "rancher", "calico"

// mainNamespaces will exist where RKE2's config shows the software, even if no cluster can be seen yet.
var mainNamespaces = map[string]string{rancherPreset: "cattle-system", calicoPreset: "calico-system"}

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

// survey gathers the exceptions for one node.
type survey struct {
	exceptions
	// security is the node's own, and labels are those of each namespace that exists or that an add-on goes into.
	security admission.Security
	labels   map[string]deploy.Fields
	// exempt are the namespaces that need no entry.
	exempt []string
}

func exceptionsFor(node *observe.Node, security admission.Security, workloads Workloads) exceptions {
	addOns := check.AddOns(node.Snapshot)
	s := survey{
		exceptions: exceptions{presets: map[string]string{}, kept: map[string]string{}, privileged: map[string]string{}},
		security:   security,
		labels:     knownNamespaces(node.Link, addOns),
		exempt:     slices.Concat(node.Base.PrivilegedNamespaces(), security.Exempt["namespaces"]),
	}
	reasons := presetsFor(node.Snapshot, s.labels)
	for _, preset := range slices.Sorted(maps.Keys(reasons)) {
		s.usePreset(preset, reasons[preset])
	}
	for name, meets := range workloads {
		if meets.Level == psa.LevelPrivileged {
			s.allow(name, meets.Because+" needs it.")
		}
	}
	for _, addOn := range addOns {
		if addOn.Needs == psa.LevelPrivileged {
			s.allow(addOn.Namespace, "The add-on "+addOn.Kind+"/"+addOn.Name+" needs it.")
		}
	}
	for name, fields := range s.labels {
		if reason := startedNowAndThen[name]; reason != "" {
			s.allow(name, reason)
		}
		if fields.Level(admission.Enforce).Name == string(psa.LevelPrivileged) {
			s.allow(name, "Its own label says so.")
		}
	}
	return s.exceptions
}

// allow gives a namespace the level privileged, unless it needs no entry or has chosen a level itself. Its first reason stays.
func (s *survey) allow(name, reason string) {
	_, isListed := s.privileged[name]
	isValid := len(validation.IsDNS1123Label(name)) == 0
	enforcesItsOwn := !s.labels[name].Level(admission.Enforce).Privileged()
	if isValid && !isListed && !enforcesItsOwn && !slices.Contains(s.exempt, name) && !s.isAllowedAlready(name) {
		s.privileged[name] = reason
	}
}

// isAllowedAlready reports whether a node that enforces a level has made an exception for a namespace.
func (s *survey) isAllowedAlready(name string) bool {
	return !s.security.Enforce().Privileged() && s.security.LevelsIn(name, s.labels[name])[admission.Enforce].Privileged()
}

// usePreset exempts a preset's namespaces. An exemption also ends warn and audit, so where one of those is in force, an entry takes its place.
func (s *survey) usePreset(preset, reason string) {
	names := admit.PresetNamed(preset).Namespaces
	isNeeded := func(name string) bool {
		_, isKnown := s.labels[name]
		return (isKnown || mainNamespaces[preset] == name) && !slices.Contains(s.exempt, name) && !s.isAllowedAlready(name)
	}
	if !slices.ContainsFunc(names, isNeeded) {
		return
	}
	flagsPods := !s.security.Levels[admission.Warn].Privileged() || !s.security.Levels[admission.Audit].Privileged()
	if !flagsPods {
		s.presets[preset] = reason
	}
	for _, name := range names {
		switch {
		case flagsPods && isNeeded(name):
			s.allow(name, reason)
		case flagsPods || slices.Contains(s.exempt, name):
		case hasOwnLevel(s.labels[name]):
			s.kept[name] = "Its labels give it a level, which stays."
			s.allow(name, reason)
		default:
			s.exempt = append(s.exempt, name)
		}
	}
}

// knownNamespaces has the labels of each namespace that exists, or that an add-on goes into.
func knownNamespaces(node observe.Link, addOns []check.AddOn) map[string]deploy.Fields {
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

// presetsFor has a reason for each preset whose software is there. A namespace is sign enough, since an operator may start its privileged pods only later.
func presetsFor(node *rke2.Snapshot, known map[string]deploy.Fields) map[string]string {
	presets := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(known)) {
		// Rancher's has namespaces such as cert-manager, which are no sign of Rancher.
		if preset := admit.PresetWith(name); preset != "" && preset != rancherPreset {
			presets[preset] = "For " + preset + ", which has the namespace " + name + "."
		}
	}
	if strings.Contains(strings.Join(node.Base.Texts("cni"), ","), "calico") {
		presets[calicoPreset] = "For the CNI."
	}
	if _, hasNamespace := known[mainNamespaces[rancherPreset]]; hasNamespace || node.HasRancherAgent() {
		presets[rancherPreset] = "For Rancher, whose agents and upgrade Jobs need it."
	}
	return presets
}

func hasOwnLevel(labels deploy.Fields) bool {
	return slices.ContainsFunc(admission.Modes, func(mode string) bool { return !labels.Level(mode).Privileged() })
}
