// Package objects brings the cluster's objects to what a policy wants.
//
// Objects are shared by all servers, while files roll out one server at a time.
// So what only adds goes first (expand), and what changes or removes waits until
// every server runs the policy (contract). An addition that loosens waits until
// every server has the policy in its file. Which fields are the steward's is
// kept by the API server, as managed fields; someone else's is taken over only
// if the policy asks to restore drift, and never if it is the stricter one.
// Rules follow the same order: a new one is added at once, and any other change waits.
package objects

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Diff is the way from the cluster's objects to the wanted ones.
type Diff struct {
	Expand   []Change // additions that every server can take now
	Contract []Change // all that every server can take now, additions included
	All      []Change // all, once the servers are ready for it
	Findings finding.List
}

// Compare works out the diff. servers is what PodNodeSelector does on each API server now.
func Compare(want deploy.Objects, cluster *kube.Cluster, servers []admission.Selectors) Diff {
	var diff Diff
	diff.compareGrant(want.UpdatePSA, cluster.UpdatePSA)
	for _, name := range slices.Sorted(maps.Keys(want.Namespaces)) {
		if _, exists := cluster.Namespaces[name]; !exists {
			diff.Findings.Add(finding.NamespaceMissing.At(finding.In(policy.Path), "namespace %s does not exist yet", name).
				About(finding.OfNamespace.Named(name)).So("It gets its setting when it appears.").Do("create it, or take it out of the policy"))
		}
	}
	diff.compareNamespaces(want, cluster, servers)
	diff.compareRules(want, cluster)
	return diff
}

// CompareNamespaces is Compare for the cluster's namespaces alone, of which there need be only some.
func CompareNamespaces(want deploy.Objects, cluster *kube.Cluster, servers []admission.Selectors) Diff {
	var diff Diff
	diff.compareNamespaces(want, cluster, servers)
	return diff
}

func (d *Diff) compareNamespaces(want deploy.Objects, cluster *kube.Cluster, servers []admission.Selectors) {
	leavesMarksToPeer := !want.Guards() && cluster.HasGuardingPeer()
	for _, name := range slices.Sorted(maps.Keys(cluster.Namespaces)) {
		namespace := cluster.Namespaces[name]
		if namespace.Terminating {
			continue
		}
		all := d.changeOf(namespace, want)
		if leavesMarksToPeer {
			all = all.keepingMark()
		}
		if all.isEmpty() {
			continue
		}
		safe := all
		if !admission.AllAdmit(servers, name, all.Result().Selector()) {
			safe = all.without(deploy.SelectorAnnotation)
		}
		additions := safe.without(slices.Collect(maps.Keys(namespace.Owned))...).keepingMark()
		d.All = append(d.All, all)
		d.Contract = appendUnlessEmpty(d.Contract, safe)
		d.Expand = appendUnlessEmpty(d.Expand, additions)
	}
}

// WouldChange reports whether the steward has yet to give a namespace the fields that are wanted.
func WouldChange(want deploy.Objects, namespace kube.Namespace) bool {
	return !new(Diff).changeOf(namespace, want).leavesFields()
}

// changeOf gives the steward those wanted fields of a namespace that are its to set.
func (d *Diff) changeOf(namespace kube.Namespace, want deploy.Objects) Change {
	wanted := want.For(namespace.Name)
	change := Change{Namespace: namespace, Fields: maps.Clone(wanted)}
	for _, key := range slices.Sorted(maps.Keys(wanted)) {
		isSame := namespace.Fields.Has(key) && namespace.Fields[key] == wanted[key]
		isOurs := isSame && namespace.Owned.Has(key)
		// A namespace that is held gets its labels whatever its annotation says, or it would be held for good.
		isRemoved := wasRemoved(namespace, wanted, key) && !isHeld(want, namespace)
		hasDrifted := isRemoved || namespace.IsForeign(key) && !isOurs
		switch {
		case isStricter(namespace, wanted, key) && (want.KeepsStricter() || !namespace.Fields.Has(key) || isOurs):
			delete(change.Fields, key)
			if namespace.IsForeign(key) {
				d.Findings.Add(stricterFinding(namespace, key, wanted[key]))
			}
		case !hasDrifted:
		case isSame || anyValueWillDo(want, namespace, key):
			delete(change.Fields, key)
		case want.Restore:
			change.Drifts = append(change.Drifts, Drift{Key: key, Manager: namespace.Owners[key]})
		default:
			delete(change.Fields, key)
			d.Findings.Add(driftFinding(namespace, key, wanted[key]))
		}
	}
	if want.Restore {
		change.Drifts = append(change.Drifts, strayVersions(namespace, wanted)...)
	}
	change.endRecords(want, wanted)
	change.planMark(want, wanted)
	return change
}

// anyValueWillDo holds for a namespace that only has to be kept out of the default selector, as any annotation does.
func anyValueWillDo(want deploy.Objects, namespace kube.Namespace, key string) bool {
	return key == deploy.SelectorAnnotation && want.Protects(namespace.Name)
}

// Agreed reports whether every other API server with a steward runs the policy.
func Agreed(cluster *kube.Cluster, policy deploy.PolicyDigest) bool {
	return !slices.ContainsFunc(cluster.Peers(), func(peer kube.Node) bool {
		return peer.APIServer && peer.HasSteward() && peer.Report.Live != policy
	})
}

func (d *Diff) compareGrant(want []string, present kube.UpdatePSA) {
	if present.Foreign && len(want) > 0 {
		d.Findings.Add(finding.FieldOwnedByOther.At(finding.In(policy.Path), "the ClusterRole or ClusterRoleBinding %s is someone else's", kube.UpdatePSAName).
			So("The steward does not take it over, so rancher.updatePSA is not in force.").Do("rename or remove it"))
	}
	if present.Foreign || slices.Equal(want, present.Accounts) && present.Present == (len(want) > 0) {
		return
	}
	both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(want, present.Accounts))))
	if !slices.Equal(both, present.Accounts) {
		d.Expand = append(d.Expand, Change{Grant: &Grant{present.Accounts, both}})
	}
	exact := Change{Grant: &Grant{present.Accounts, want}}
	d.Contract, d.All = append(d.Contract, exact), append(d.All, exact)
}
