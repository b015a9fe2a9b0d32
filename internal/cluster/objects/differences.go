package objects

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Differences says, for each namespace that exists and is not as wanted, one way in which it differs. security and minor are the API server's.
func Differences(want deploy.Objects, cluster *kube.Cluster, security admission.Security, minor int) []string {
	var differences []string
	for name, namespace := range cluster.Namespaces {
		wanted := want.For(name)
		difference := differenceOf(namespace, wanted, want)
		if difference == "" {
			difference = weakenedByVersion(namespace, wanted, security, minor)
		}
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
		case want.Restore && isStricter(namespace, wanted, key):
		case !isSet:
			return fmt.Sprintf("lacks the policy's %s=%q", key, wanted[key])
		case present != wanted[key] && !anyValueWillDo(want, namespace, key):
			return fmt.Sprintf("has %s=%q where the policy says %q", key, present, wanted[key])
		}
	}
	if strays := strayVersions(namespace, wanted); want.Restore && len(strays) > 0 {
		return fmt.Sprintf("has %s=%q where the policy gives no version", strays[0].Key, namespace.Fields[strays[0].Key])
	}
	for _, key := range slices.Sorted(maps.Keys(settingsOwned(namespace))) {
		if _, isWanted := wanted[key]; !isWanted && key != deploy.LabelledAnnotation {
			return fmt.Sprintf("still has %s from an earlier policy", key)
		}
	}
	return ""
}
