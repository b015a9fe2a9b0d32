package change

import (
	"context"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// A change with no restart writes the cluster's objects while its journal is open, so that its proof is of them.

// findChoresOfChange finds what such a change has to write before its proof.
func (j *job) findChoresOfChange(facts *gathered) {
	node, record := facts.Node, *facts.State.Journal
	if node.Cluster == nil || !node.Role.HasAPIServer() || record.Staged {
		return
	}
	facts.wantObjects(j.objectsOf(node))
	facts.want(store.SettleLock, node.Cluster.Lock.Holder == node.Name)

	// Servers that believe this one to run their own policy would remove its objects, so they are told first.
	// The last server tells nobody yet, or another would change the objects with no proof.
	// Before it takes objects back, a server tells the others, which would add them again.
	changing := kube.Report{State: string(status.Changing), Reason: status.DescribeChange(node.Machine, record)}
	report, isNews := rollout.NewReport(atGoal(node, record), changing, j.presence(node))
	facts.Work.Report = report
	// The guards may come or go while the policy's digest stays, so the others must hear of that in any case.
	movesGuards := record.To.Is(record.From) && record.To.Objects.Guards() != record.From.Objects.Guards()
	mustTell := movesGuards || record.TakesObjectsBack() || !objects.Agreed(node.Cluster, record.Goal().Policy)
	facts.want(store.PublishReport, isNews && mustTell)
}

// atGoal returns the node with the state that it will have once its change has gone through.
func atGoal(node *observe.Node, record store.Record) *observe.Node {
	ahead, state := *node, *node.State
	state.Current = record.Goal()
	if !record.Undoing() {
		state.History = append(slices.Clone(state.History), eventOf(node.Machine, record, store.Live))
		state.EndChange(record)
	}
	ahead.State = &state
	return &ahead
}

// objectsOf is what the cluster lacks of the goal of the change in progress, or else of the deployment in force.
func (j *job) objectsOf(node *observe.Node) rollout.ObjectWork {
	switch record := node.State.Journal; {
	case record == nil:
		return rollout.ObjectsOf(node, &j.settled)
	case record.Undoing() && !record.WritesObjects:
		return rollout.ObjectWork{}
	case record.Undoing():
		// Like any way back, this waits for neither the lock nor the other servers.
		return rollout.ObjectWork{Add: objectsToTakeBack(node, *record)}
	}
	return rollout.ObjectsOf(atGoal(node, *node.State.Journal), &j.settled)
}

// objectsToTakeBack leaves out the objects that the change was not about, which another server's policy may have set.
func objectsToTakeBack(node *observe.Node, record store.Record) []objects.Change {
	before, after := record.From.Objects.Tried(), record.To.Objects.Tried()
	before.GivesBack = true
	rulesBefore, rulesAfter := rules.Of(before), rules.Of(after)
	isUntouched := func(change objects.Change) bool {
		if change.Grant != nil {
			return slices.Equal(before.UpdatePSA, after.UpdatePSA)
		}
		if rule := change.Rule; rule != nil {
			return deploy.RuleNamed(rulesBefore, rule.Name).Digest() == deploy.RuleNamed(rulesAfter, rule.Name).Digest()
		}
		name := change.Namespace.Name
		isGuardedAlike := before.Covers(name) == after.Covers(name)
		return isGuardedAlike && before.Restore == after.Restore && maps.Equal(before.For(name), after.For(name))
	}
	// An operator's rule may be doing harm, so it goes back whatever the other servers have yet to do.
	diff := objects.Compare(before, node.Cluster, node.Selectors())
	isOwnRule := func(change objects.Change) bool { return change.Rule.IsOwn() }
	ownRules := slices.DeleteFunc(diff.All, func(change objects.Change) bool { return !isOwnRule(change) })
	changes := slices.Concat(slices.DeleteFunc(diff.Contract, isOwnRule), ownRules)
	return objects.WithoutEarlyHold(slices.DeleteFunc(changes, isUntouched))
}

// isReadyForProof finds the chores of a change with no restart, and reports whether none is left before its proof.
func (j *job) isReadyForProof(facts *gathered, seen *Observation) bool {
	node, record := facts.Node, facts.State.Journal
	j.findChoresOfChange(facts)
	isUnread := node.Cluster == nil && record.WritesObjects
	seen.ObjectsLeft = isUnread || len(facts.Work.Objects.Add) > 0
	return !record.Staged && canProveObjects(node) && facts.clusterChore(j.intent) == ""
}

// canProveObjects reports whether the node has an API server of its own that is known to have started well.
func canProveObjects(node *observe.Node) bool {
	return node.Verified() && node.Role.HasAPIServer() && node.Cluster != nil
}

// prepareObjects sends the proof's pods before the change, if this server is about to write objects that it could take back.
// The proof picks its namespaces by their fields, so the baseline picks them by the fields that they are about to get.
func (j *job) prepareObjects(ctx context.Context, node *observe.Node, record *store.Record) {
	record.Expect = policy.Sections.Expect(pending.Now(node.Run).Loaded)
	if node.Cluster == nil || !node.Role.HasAPIServer() {
		return
	}
	work := rollout.ObjectsOf(atGoal(node, *record), &objects.Settled{})
	changes := slices.Concat(work.Add, work.Change)
	record.WritesObjects = len(changes) > 0 && knowsObjectsBefore(node, record.From)
	if !record.WritesObjects || !canProveObjects(node) {
		return
	}
	ahead, cluster := *node, *node.Cluster
	cluster.Namespaces = maps.Clone(cluster.Namespaces)
	for _, change := range changes {
		if namespace := change.Namespace; change.IsOfNamespace() {
			namespace.Fields, namespace.Owned = change.Result(), change.Fields
			cluster.Namespaces[namespace.Name] = namespace
		}
	}
	ahead.Cluster = &cluster
	record.Before = j.Prober.Baseline(ctx, &ahead, record.Expect)
}

// knowsObjectsBefore is false for a server that has lost its state or has just joined, in a cluster that has objects of a
// policy. To go back to "no objects" would strip those too.
func knowsObjectsBefore(node *observe.Node, before deploy.Deployment) bool {
	return before.Policy != "" || len(objects.Compare(deploy.Objects{}, node.Cluster, nil).All) == 0
}
