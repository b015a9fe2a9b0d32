package objects

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/types"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Drift is a field that someone else has changed, removed or added.
type Drift struct {
	Key string
	// Manager is who did that. It is empty for a removal, of which the API server keeps no record.
	Manager string
}

func orSomeone(manager string) string { return cmp.Or(manager, "someone else") }

// wasRemoved reports whether a wanted label is missing although the steward's annotation says that it was set.
func wasRemoved(namespace kube.Namespace, wanted deploy.Fields, key string) bool {
	isMissing := kube.IsLabel(key) && wanted.Has(key) && !namespace.Fields.Has(key)
	return isMissing && namespace.Owned[deploy.LabelledAnnotation] == wanted[deploy.LabelledAnnotation]
}

// strayVersions finds version labels beside levels for which the policy gives none. An old version turns a level's checks off.
func strayVersions(namespace kube.Namespace, wanted deploy.Fields) []Drift {
	var strays []Drift
	for _, mode := range admission.Modes {
		key := deploy.VersionLabel(mode)
		wantsNone := wanted.Has(deploy.LevelLabel(mode)) && !wanted.Has(key)
		if wantsNone && namespace.IsForeign(key) && namespace.Fields[key] != psa.VersionLatest {
			strays = append(strays, Drift{Key: key, Manager: namespace.Owners[key]})
		}
	}
	return strays
}

func stricterFinding(namespace kube.Namespace, key, wanted string) finding.Finding {
	return finding.FieldOwnedByOther.At(finding.In(policy.Path), "namespace %s has %s=%q from %s, which is stricter than the policy's %q",
		namespace.Name, key, namespace.Fields[key], orSomeone(namespace.Owners[key]), wanted).
		About(finding.OfNamespace.Named(namespace.Name)).As(finding.Info).So("A stricter label stays.").
		Do("nothing; or, for the policy's value, run `kubectl label --overwrite namespace %s %s=%s`", namespace.Name, key, wanted)
}

func driftFinding(namespace kube.Namespace, key, wanted string) finding.Finding {
	place, subject := finding.In(policy.Path), finding.OfNamespace.Named(namespace.Name)
	present, isSet := namespace.Fields[key]
	if !isSet {
		return finding.FieldOwnedByOther.At(place, "someone has removed the label %s from namespace %s", key, namespace.Name).About(subject).
			So("The steward does not undo that, so the policy's value is not in force.").
			Do("to have it set, run `kubectl annotate namespace %s %s-`; or write namespaceDrift: restore", namespace.Name, deploy.LabelledAnnotation)
	}
	// To remove the label would leave the namespace without a level until the steward acts, which may be never.
	correct := fmt.Sprintf("correct it where it was set, or with `kubectl label --overwrite namespace %s %s=%s`", namespace.Name, key, wanted)
	if key == deploy.SelectorAnnotation {
		correct = "change or remove it where it was set"
	}
	return finding.FieldOwnedByOther.At(place, "namespace %s has %s=%q from %s, and the policy says %q",
		namespace.Name, key, present, orSomeone(namespace.Owners[key]), wanted).About(subject).
		So("The steward does not take it over, so the policy's value is not in force.").
		Do("%s; or take it out of the policy, or write namespaceDrift: restore", correct)
}

// Settled remembers the namespaces that have been seen as one deployment wants them. Whatever such a namespace lacks later
// was removed by someone. The namespace itself cannot tell that for a selector, or once the steward's annotation is gone too.
type Settled struct {
	policy   deploy.PolicyDigest
	revision deploy.Revision
	// uids has each namespace that has been seen, and whether it is settled.
	uids map[types.UID]bool
}

// Update brings the memory up to date with a comparison.
func (s *Settled) Update(deployment deploy.Deployment, cluster *kube.Cluster, diff Diff) {
	if deployment.Policy != s.policy || deployment.Revision != s.revision {
		*s = Settled{policy: deployment.Policy, revision: deployment.Revision}
	}
	unsettled := map[string]bool{}
	for _, change := range diff.All {
		unsettled[change.Namespace.Name] = true
	}
	before := s.uids
	s.uids = map[types.UID]bool{}
	for name, namespace := range cluster.Namespaces {
		wasSettled, wasSeen := before[namespace.UID]
		// A new namespace gets its fields between two comparisons, and only if no one else's are in the way.
		wasWelcomed := before != nil && !wasSeen && (len(namespace.Owned) > 0 || namespace.OwnsReady)
		s.uids[namespace.UID] = wasSettled || wasWelcomed || !unsettled[name]
	}
}

// WithRemovals returns a diff whose Drifts also have what has gone from the settled namespaces. Nothing is displaced in those.
func (s *Settled) WithRemovals(diff Diff) Diff {
	withRemovals := func(changes []Change) []Change {
		changes = slices.Clone(changes)
		for i, change := range changes {
			if s.uids[change.Namespace.UID] {
				changes[i].undoesLaterEdit = true
				changes[i].Drifts = slices.Concat(change.Drifts, change.unnotedRemovals())
			}
		}
		return changes
	}
	diff.Expand = withRemovals(diff.Expand)
	diff.Contract = withRemovals(diff.Contract)
	diff.All = withRemovals(diff.All)
	return diff
}

func (c Change) unnotedRemovals() []Drift {
	var removals []Drift
	for _, key := range slices.Sorted(maps.Keys(c.Fields)) {
		removal := Drift{Key: key}
		if !c.Namespace.Fields.Has(key) && !slices.Contains(c.Drifts, removal) {
			removals = append(removals, removal)
		}
	}
	return removals
}

// Differences says, for each namespace that exists and is not as wanted, one way in which it differs. security and minor are the API server's.
func Differences(want deploy.Objects, cluster *kube.Cluster, security admission.Security, minor int) []string {
	var differences []string
	for name, namespace := range cluster.Namespaces {
		wanted := want.For(name)
		difference := cmp.Or(differenceOf(namespace, wanted, want), weakenedByVersion(namespace, wanted, security, minor))
		if difference != "" && !namespace.Terminating {
			differences = append(differences, fmt.Sprintf("namespace %s %s", name, difference))
		}
	}
	slices.Sort(differences)
	return differences
}

// weakenedByVersion says how someone's version label takes checks out of a level of the policy's, or is "".
func weakenedByVersion(namespace kube.Namespace, wanted deploy.Fields, security admission.Security, minor int) string {
	if len(strayVersions(namespace, wanted)) == 0 {
		return ""
	}
	loosening, isLoosened := looseningOf(namespace, wanted, security, minor)
	if !isLoosened || !loosening.IsOfPolicy {
		return ""
	}
	return fmt.Sprintf("has %s %s where the policy gives %s", loosening.Mode, loosening.Level.Short(), loosening.Floor.Short())
}

func differenceOf(namespace kube.Namespace, wanted deploy.Fields, want deploy.Objects) string {
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		present, isSet := namespace.Fields[key]
		switch {
		case key == deploy.LabelledAnnotation:
		case want.KeepsStricter() && isStricter(namespace, wanted, key):
		case !isSet:
			return fmt.Sprintf("lacks the policy's %s=%q", key, wanted[key])
		case present != wanted[key] && !anyValueWillDo(want, namespace, key):
			return fmt.Sprintf("has %s=%q where the policy says %q", key, present, wanted[key])
		}
	}
	if strays := strayVersions(namespace, wanted); want.Restore && len(strays) > 0 {
		return fmt.Sprintf("has %s=%q where the policy gives no version", strays[0].Key, namespace.Fields[strays[0].Key])
	}
	if isHeld(want, namespace) {
		return "lacks the label " + deploy.ReadyLabel + ", so its pods are refused"
	}
	for _, key := range slices.Sorted(maps.Keys(settingsOwned(namespace))) {
		if _, isWanted := wanted[key]; !isWanted && key != deploy.LabelledAnnotation {
			return fmt.Sprintf("still has %s from an earlier policy", key)
		}
	}
	return ""
}
