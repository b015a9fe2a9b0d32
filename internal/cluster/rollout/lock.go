// Package rollout is the protocol by which the stewards of a cluster take turns: the lock, the halts of
// policies that failed, the nodes' reports and the workers' queue. It works out what to write, and writes nothing.
package rollout

import (
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// These bound the size of the Lease.
const (
	mostHalts     = 20
	longestReason = 500
)

// Settled returns the lock as a server should leave it: with its last failure as a halt, and free unless
// its change is still in progress. Both go in one update, so nobody can start in between.
func Settled(lock kube.Lock, node *observe.Node) kube.Lock {
	if lock.Holder == node.Name && !node.State.RestartInProgress() {
		lock.Holder, lock.Since = "", time.Time{}
	}
	lock.Halts = slices.DeleteFunc(slices.Clone(lock.Halts), func(halt kube.Halt) bool { return isOver(halt, node) })

	failure := node.State.Failure
	isOfLastFailure := func(halt kube.Halt) bool { return halt.Node == node.Name && node.State.HasFailed(halt.Policy) }
	if failure != nil && !slices.ContainsFunc(lock.Halts, isOfLastFailure) {
		lock.Halts = append(lock.Halts, kube.Halt{Policy: failure.Policy, Node: node.Name, Reason: finding.Clip(failure.Reason, longestReason)})
	}
	for len(lock.Halts) > mostHalts {
		oldestUnwanted := slices.IndexFunc(lock.Halts, func(halt kube.Halt) bool { return !mayBeWanted(halt.Policy, node.Cluster) })
		if oldestUnwanted < 0 || isOfLastFailure(lock.Halts[oldestUnwanted]) {
			break // there is at most one for each server and policy
		}
		lock.Halts = slices.Delete(lock.Halts, oldestUnwanted, oldestUnwanted+1)
	}
	return lock
}

// isOver keeps a halt that no report asks for just now: a server may get the file late, or have its daemon stopped.
func isOver(halt kube.Halt, node *observe.Node) bool {
	state := node.State
	if halt.Node != node.Name {
		ownerHasLeft := node.Cluster != nil && !slices.ContainsFunc(node.Cluster.Servers, func(server kube.Node) bool { return server.Name == halt.Node })
		return ownerHasLeft && halt.Retried
	}
	if state.HasFailed(halt.Policy) {
		return false
	}
	worksHereNow := state.Current.Policy == halt.Policy && !state.Current.Unproven()
	leftBehind := state.Released() && !mayBeWanted(halt.Policy, node.Cluster)
	return halt.Retried || worksHereNow || leftBehind
}

func mayBeWanted(policy deploy.PolicyDigest, cluster *kube.Cluster) bool {
	return cluster == nil || anyWants(cluster.Servers, policy)
}

func anyWants(nodes []kube.Node, policy deploy.PolicyDigest) bool {
	return slices.ContainsFunc(nodes, func(node kube.Node) bool { return node.Wants() == policy })
}

// IsSettled reports whether Settled would change nothing.
func IsSettled(lock kube.Lock, node *observe.Node) bool {
	settled := Settled(lock, node)
	return settled.Holder == lock.Holder && slices.Equal(settled.Halts, lock.Halts)
}

// Taken returns the lock as the node saw it, with the node as its holder.
func Taken(node *observe.Node) kube.Lock {
	lock := Settled(node.Cluster.Lock, node)
	lock.Holder, lock.Since = node.Name, node.Now
	return lock
}

// Retrying marks every halt of a policy as retried. The node on which it failed then ends the halt.
func Retrying(lock kube.Lock, policy deploy.PolicyDigest) kube.Lock {
	lock.WorkerHalts = slices.DeleteFunc(slices.Clone(lock.WorkerHalts), func(halt kube.Halt) bool { return halt.Policy == policy })
	lock.Halts = slices.Clone(lock.Halts)
	for i, halt := range lock.Halts {
		lock.Halts[i].Retried = halt.Retried || halt.Policy == policy
	}
	return lock
}

// RetryAsked reports whether someone, on any node, has asked for another try of the policy that failed on this one.
func RetryAsked(node *observe.Node) bool {
	if node.Cluster == nil || node.State.Failure == nil {
		return false
	}
	failed := node.State.Failure.Policy
	if answer := node.Cluster.Self.Answer; answer != nil && answer.Retry == failed {
		return true
	}
	return slices.ContainsFunc(node.Cluster.Lock.Halts, func(halt kube.Halt) bool {
		return halt.Retried && halt.Node == node.Name && halt.Policy == failed
	})
}

// Relevant returns the halts of policies that some node has now.
func Relevant(halts []kube.Halt, nodes []kube.Node) []kube.Halt {
	return slices.DeleteFunc(slices.Clone(halts), func(halt kube.Halt) bool { return !anyWants(nodes, halt.Policy) })
}
