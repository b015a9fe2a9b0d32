package objects

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Loosening is a level that someone has taken below what the cluster's default, or the policy, gives a namespace.
type Loosening struct {
	Namespace string
	Mode      string
	// Level applies now, and Floor should.
	Level, Floor admission.Level
	// IsOfPolicy says that the Floor is from an entry of the policy.
	IsOfPolicy bool
	Cause      Drift
	IsRemoval  bool
}

// Loosened lists the loosened namespaces by name, each with its first such mode. security and minor are the API server's.
func Loosened(want deploy.Objects, cluster *kube.Cluster, security admission.Security, minor int) []Loosening {
	var all []Loosening
	for _, namespace := range cluster.Namespaces {
		if namespace.Terminating || len(namespace.Fields) == 0 {
			continue
		}
		if loosening, isLoosened := looseningOf(namespace, want.For(namespace.Name), security, minor); isLoosened {
			all = append(all, loosening)
		}
	}
	slices.SortFunc(all, func(a, b Loosening) int { return cmp.Compare(a.Namespace, b.Namespace) })
	return all
}

func looseningOf(namespace kube.Namespace, wanted deploy.Fields, security admission.Security, minor int) (Loosening, bool) {
	levels, floors := security.LevelsIn(namespace.Name, namespace.Fields), security.LevelsIn(namespace.Name, wanted)
	isBelow := func(level, floor admission.Level) bool { return level.On(minor).WeakerThan(floor) }
	for _, mode := range admission.Modes {
		floor, isOfPolicy := floors[mode], wanted.Has(deploy.LevelLabel(mode))
		// A namespace that the policy lets run at a level need not be warned about that level's pods.
		isAllowedLess := wanted.Has(deploy.LevelLabel(admission.Enforce)) && isBelow(floors[admission.Enforce], floor)
		if !isOfPolicy && isAllowedLess {
			floor, isOfPolicy = floors[admission.Enforce], true
		}
		meetsFloor := !isBelow(levels[mode], floor)
		// Nothing escapes a warning or the audit log where it is refused outright.
		enforcesFloor := !isBelow(levels[admission.Enforce], floor)
		if meetsFloor || enforcesFloor {
			continue
		}
		key := deploy.LevelLabel(mode)
		if levels[mode].Name == floor.Name {
			key = deploy.VersionLabel(mode)
		}
		// A label of the steward's own is from another server's policy, or from one that is on its way out.
		if isRemoval := wasRemoved(namespace, wanted, key); isRemoval || namespace.IsForeign(key) {
			return Loosening{
				Namespace: namespace.Name, Mode: mode, Level: levels[mode], Floor: floor, IsOfPolicy: isOfPolicy,
				Cause: Drift{Key: key, Manager: namespace.Owners[key]}, IsRemoval: isRemoval,
			}, true
		}
	}
	return Loosening{}, false
}

// Finding says what was loosened, and by whom.
func (l Loosening) Finding() finding.Finding {
	cause := orSomeone(l.Cause.Manager) + " has set its label " + l.Cause.Key
	if l.IsRemoval {
		cause = "someone has removed its label " + l.Cause.Key
	}
	source := "the cluster's default"
	fix := fmt.Sprintf("kubectl label namespace %s %s-; or allow it with namespaces: {%s: {podSecurity: {%s: %s}}}",
		l.Namespace, l.Cause.Key, l.Namespace, l.Mode, l.Level.Short())
	if l.IsOfPolicy {
		source = "the policy's level"
		fix = "correct the label where it is set, or give the namespace an entry of its own in the policy"
	}
	consequence := "Pods that should be flagged there are not."
	if l.Mode == admission.Enforce {
		consequence = "Pods that should be refused there are admitted."
	}
	return finding.NamespaceLoosened.At(finding.Place{}, "namespace %s has %s %s, below %s, %s, since %s",
		l.Namespace, l.Mode, l.Level.Short(), source, l.Floor.Short(), cause).So("%s", consequence).Do("%s", fix)
}
