package status

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// state goes through the states from the most to the least pressing.
func (a *Assessment) state(waits []gate.Verdict) (State, string) {
	node, p := a.Node, a.Plan
	journal, inForce := node.State.Journal, p.From
	name := inForce.Name()
	errs := p.Findings.With(finding.Error)
	switch {
	case journal != nil && journal.Phase == store.Stuck:
		return Stuck, DescribeChange(node.Machine, *journal)
	case journal != nil:
		return Changing, DescribeChange(node.Machine, *journal)
	case a.Back != nil && len(waits) > 0:
		return Waiting, "the rollback waits for its turn, since " + waits[0].Reason
	case a.Back != nil:
		return Waiting, "the rollback is about to begin"
	case a.broken():
		return Broken, a.Health.Reason
	case node.State.Released() && p.Held != "" && !p.Changes():
		return Released, p.Held
	case len(errs) > 0 && (p.Changes() || node.PolicyFindings.HasErrors()):
		return Refused, errs[0].Summary()
	case p.Held != "" && !p.Changes() && node.State.HeldFor(store.PolicyFailed):
		return Held, "the policy failed, and was rolled back: " + p.Held
	case p.Held != "" && !p.Changes():
		return Held, p.Held
	case p.IsRenewal && len(waits) > 0:
		return Waiting, "a restart is to renew the certificates, and " + waits[0].Reason
	case len(waits) > 0:
		return Waiting, waits[0].Reason
	case p.Changes() && !node.Live:
		return Waiting, "the tree is not as the policy says; run `rke2-steward apply`"
	case p.Changes():
		return Waiting, "the change is about to begin"
	case node.Up() && !a.Health.Healthy():
		return Starting, a.Health.Reason
	case inForce.Policy == "" && inForce.Revision == "":
		return NoPolicy, ""
	case node.BeforeFirstStart():
		return Staged, name + " is in place for RKE2's next start"
	case node.ServiceErr != nil:
		return Waiting, node.ServiceErr.Error()
	case !node.Up():
		return Stopped, node.Unit.Name + " is stopped; " + name + " is in place"
	case inForce.Revision == "" && !node.Role.HasAPIServer():
		return Live, "nothing in the policy applies to this node"
	case inForce.Revision == "":
		return Live, "the policy needs no files on this node"
	}
	return Live, name
}

func (a *Assessment) broken() bool {
	node := a.Node
	isStopped := !node.Up() && !node.Service.GaveUp
	if isStopped || node.State.ChangeInProgress() {
		return false
	}
	switch a.Health.Result {
	case prove.Passed, prove.Inconclusive, prove.Lapsed, prove.Delayed:
		return false
	case prove.Failed:
		return true
	}
	betweenStarts := node.Service.PID == 0 || node.Service.State == "deactivating"
	overdue := node.Verified() || node.Now.Sub(node.Service.Started) > node.Restart().Timeout
	return overdue && !betweenStarts
}
