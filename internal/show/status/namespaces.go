package status

import (
	"cmp"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Loosened lists the namespaces that are loosened by this node's API server and its policy in force. It reports false if it cannot tell.
func Loosened(node *observe.Node) (loosened []objects.Loosening, isKnown bool) {
	if node.Cluster == nil || !node.Role.HasAPIServer() || !node.Manifest.Exists() {
		return nil, false
	}
	return objects.Loosened(node.State.Current.Objects, node.Cluster, node.RunningSecurity(), node.Version.Minor), true
}

// noteNamespaces adds what others have done to the namespaces. That is no fault of the policy's, so a plan does not have it.
func (a *Assessment) noteNamespaces(status *Status) {
	found, loosened := OfNamespaces(a.Node)
	status.Loosened = loosened
	if a.isHoldUnattended() {
		found.Add(finding.GuardUnattended.At(finding.Place{}, "the cluster has the guard %s, and no server has a policy in force that wants it", rules.Hold).
			So("The new namespaces that it covers get no pods.").
			Do("put the policy back; or run `kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy %s`", rules.Hold))
	}
	if a.Breaches != nil {
		status.Breaches = new(a.Breaches.Pods)
		found.Add(a.Breaches.Findings.Bounded(mostOfAKind, "fix those that are named, and `rke2-steward status` names more")...)
	}
	a.addUnlessWaived(status, found)
}

// isHoldUnattended can be so after a server has lost its state, or the only server with a steward has gone.
func (a *Assessment) isHoldUnattended() bool {
	node := a.Node
	if node.Cluster == nil || node.Cluster.Rules[rules.Hold].Binding == "" {
		return false
	}
	isBeingSeenTo := node.State.ChangeInProgress() || len(a.Objects.Change) > 0
	return !isBeingSeenTo && !node.State.Current.Objects.Guards() && !node.Cluster.HasGuardingPeer()
}

// OfNamespaces returns the findings on what others have done to the namespaces, and how many are loosened, if that is known.
func OfNamespaces(node *observe.Node) (finding.List, *int) {
	loosened, isKnown := Loosened(node)
	if !isKnown || node.State.Released() {
		return nil, nil
	}
	found := contestFindings(node)
	for _, loosening := range loosened {
		found.Add(loosening.Finding())
	}
	return found.Sorted().Bounded(mostOfAKind, "`rke2-steward namespaces` shows every namespace"), new(len(loosened))
}

func contestFindings(node *observe.Node) (found finding.List) {
	for uid, contest := range node.State.Contests {
		isGone := contest.Namespace != "" && node.Cluster.Namespaces[contest.Namespace].UID != uid
		if contest.IsOn(node.Now) && !isGone && node.State.Current.Objects.Restore {
			found.Add(contestFinding(contest))
		}
	}
	return found
}

func contestFinding(contest store.Contest) finding.Finding {
	what := "many other namespaces"
	if contest.Namespace != "" {
		what = "namespace " + contest.Namespace
	}
	fix := "make it agree with the policy, or give the namespace an entry of its own"
	if contest.Manager == "" {
		fix = "find it in the API server's audit log, since a removal leaves no name; then " + fix
	}
	return finding.NamespaceContested.At(finding.Place{}, "%s keeps changing what the policy sets in %s", cmp.Or(contest.Manager, "something"), what).
		So("The steward puts it back less and less often, and the policy's value is not in force in between.").Do("%s", fix)
}
