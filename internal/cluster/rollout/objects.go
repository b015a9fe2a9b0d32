package rollout

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// ObjectWork is what the cluster's objects lack of the deployment in force.
type ObjectWork struct {
	// Add is safe now.
	Add []objects.Change
	// Change also alters and removes. It is empty until every server runs this policy, and is done under the lock.
	Change []objects.Change
	// Left is set while anything differs, even if it cannot be done yet. A contested namespace does not count.
	Left bool
	// Objection is why something that loosens is in neither list, or "".
	Objection string
}

// ObjectsOf compares the cluster with the deployment in force. It keeps settled up to date.
func ObjectsOf(node *observe.Node, settled *objects.Settled) ObjectWork {
	current := node.State.Current
	if node.Cluster == nil || !node.Role.HasAPIServer() || !plan.OwnsObjects(node.State, current) {
		return ObjectWork{}
	}
	// The objects of a rollback go back whatever is paused.
	paused := node.Paused != "" || node.Cluster.Lock.Paused != ""
	if paused && node.State.Held == nil {
		return ObjectWork{}
	}
	current.Objects.GivesBack = node.State.WentBack() || node.State.HeldFor(store.PersonWentBack)
	diff := objects.Compare(current.Objects, node.Cluster, node.Selectors())
	if current.Objects.Restore {
		settled.Update(current, node.Cluster, diff)
		diff = withoutPostponed(settled.WithRemovals(diff), node.Run)
	} else {
		*settled = objects.Settled{}
	}
	guard := guardOf(node, current)
	work := ObjectWork{Left: len(diff.All) > 0}
	if peer := takenBackBy(node.Cluster, current.Policy); peer != "" {
		work.Objection = peer + " has taken this policy's objects back, since requests were refused; correct the policy, or run `rke2-steward apply --retry`"
		return work
	}
	work.Add, work.Objection = guard.Sift(diff.Expand)
	if node.State.HeldFor(store.PersonWentBack) {
		work.Add, work.Objection = additionsOfRollback(diff.Expand, guard)
	}
	runsHere := node.Manifest.Exists() && node.Running() == current.Revision && node.Verified()
	if runsHere && objects.Agreed(node.Cluster, current.Policy) {
		work.Change, work.Objection = guard.Sift(diff.Contract)
	}
	work.Add, work.Change = objects.WithoutEarlyHold(work.Add), objects.WithoutEarlyHold(work.Change)
	if holder := node.Cluster.Lock.Holder; len(work.Add) == 0 && (holder == "" || holder == node.Name) {
		// An operator's rule may be what refuses the lock, so it is changed or removed without that.
		work.Add = slices.DeleteFunc(slices.Clone(work.Change), func(change objects.Change) bool { return !change.Rule.IsOwn() })
	}
	return work
}

// takenBackBy names a server that has taken a policy's objects back, or is "".
func takenBackBy(cluster *kube.Cluster, policy deploy.PolicyDigest) string {
	for _, peer := range cluster.Peers() {
		if policy != "" && peer.Report != nil && peer.Report.TakesBack == policy {
			return peer.Name
		}
	}
	return ""
}

// WelcomeFor is what the new namespaces in the node's Cluster need before their pods are let in.
// It leaves a namespace in which someone's edit is to be undone to the next pass, which keeps count of those.
func WelcomeFor(node *observe.Node, deployment deploy.Deployment) []objects.Change {
	if takenBackBy(node.Cluster, deployment.Policy) != "" {
		return nil
	}
	additions, _ := guardOf(node, deployment).Sift(objects.CompareNamespaces(deployment.Objects, node.Cluster, node.Selectors()).Expand)
	return slices.DeleteFunc(additions, objects.Change.Restores)
}

// additionsOfRollback lets a revision's exceptions come back at once, since its defaults would refuse pods without them.
// What would undo someone else's edit is still guarded.
func additionsOfRollback(additions []objects.Change, guard objects.Guard) (allowed []objects.Change, objection string) {
	var restores []objects.Change
	for _, change := range additions {
		if change.Restores() {
			restores = append(restores, change)
		} else {
			allowed = append(allowed, change)
		}
	}
	restores, objection = guard.Sift(restores)
	return append(allowed, restores...), objection
}

func withoutPostponed(diff objects.Diff, node observe.Run) objects.Diff {
	isPostponed := func(change objects.Change) bool {
		return change.Restores() && node.State.Contests.Postpones(change.Namespace.UID, node.Now)
	}
	diff.Expand = slices.DeleteFunc(diff.Expand, isPostponed)
	diff.Contract = slices.DeleteFunc(diff.Contract, isPostponed)
	diff.All = slices.DeleteFunc(diff.All, isPostponed)
	return diff
}

// AdditionsFor returns what has to be in the cluster before a deployment starts, and why some of that may not be added yet, or "".
func AdditionsFor(node *observe.Node, next deploy.Deployment) (additions []objects.Change, objection string) {
	if node.Cluster == nil || !node.Role.HasAPIServer() {
		return nil, ""
	}
	// A change that fails gives no field back to its owner, so none is taken over before the deployment is proven.
	wanted := next.Objects
	wanted.Restore = false
	// The guards wait too: until then no daemon would let the pods of a new namespace in.
	wanted.Guard = deploy.NoGuard
	return guardOf(node, next).Sift(objects.Compare(wanted, node.Cluster, node.Selectors()).Expand)
}

func guardOf(node *observe.Node, deployment deploy.Deployment) objects.Guard {
	return objects.NewGuard(node.Cluster, deployment.Policy, node.RunningSecurity(), node.RunningSelectors())
}
