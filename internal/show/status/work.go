package status

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// workLeft says what is yet to be done although no gate is closed to it.
func (a *Assessment) workLeft() []gate.Verdict {
	state := a.Node.State
	if state.ChangeInProgress() {
		return nil
	}
	var left []gate.Verdict
	if refused, isRefused := state.Setbacks[store.TakeLock]; isRefused && a.Next().Restart {
		left = append(left, gate.Verdict{Gate: gate.Lock, Reason: "the cluster's lock cannot be taken: " + refused.Reason})
	}
	if refused, isRefused := state.Setbacks[store.SettleLock]; isRefused {
		left = append(left, gate.Verdict{Gate: gate.Lock, Reason: "the cluster's lock cannot be freed: " + refused.Reason})
	}
	switch {
	case a.Plan.Changes() || state.Released():
	case a.Node.Live && !a.Plan.Repair.Done():
		left = append(left, a.repairLeft())
	case a.Node.Up() && state.Current.Objects.Untried && state.Held == nil:
		left = append(left, gate.Verdict{Gate: gate.Objects, Reason: "the policy's own rules are tried and added once the control plane runs", Poll: true})
	case a.Objects.Left:
		left = append(left, a.objectsLeft())
	}
	if !a.Plan.Changes() {
		left = append(left, a.LooseningWaits()...)
	}
	return left
}

// LooseningWaits are the RestartWaits of a restart section that allows more than the one in force. Any other applies at once.
func (a *Assessment) LooseningWaits() []gate.Verdict {
	loosening := a.Node.RestartLoosening()
	if loosening == "" {
		return nil
	}
	waits := slices.Clone(a.RestartWaits)
	for i, wait := range waits {
		waits[i].Reason = "the policy " + loosening + ", and the settings in force govern that change: " + wait.Reason
		if !wait.Person && wait.Gate != gate.Settling {
			waits[i].Reason += "; `rke2-steward apply --force` does not wait"
		}
	}
	return waits
}

func (a *Assessment) repairLeft() gate.Verdict {
	verdict := gate.Verdict{Gate: gate.Repair, Reason: "the steward's block or files are not as they should be", Poll: true}
	if failed, hasFailed := a.Node.State.Setbacks[store.RepairBlock]; hasFailed {
		verdict.Reason += ": " + failed.Reason
	}
	if next := a.Node.State.NextRepair(a.Node.Now); !next.IsZero() {
		verdict.Reason, verdict.Opens = "something keeps undoing the steward's block or files", next
	}
	return verdict
}

func (a *Assessment) objectsLeft() gate.Verdict {
	setbacks := a.Node.State.Setbacks
	refusal := cmp.Or(setbacks[store.AddObjects].Reason, setbacks[store.ChangeObjects].Reason)
	switch {
	case refusal != "":
		return gate.Verdict{Gate: gate.Objects, Reason: refusal}
	case len(a.Objects.Add)+len(a.Objects.Change) > 0:
		return gate.Verdict{Gate: gate.Objects, Reason: "the cluster's objects are about to be brought up to date"}
	case a.Objects.Objection != "":
		return gate.Verdict{Gate: gate.Objects, Reason: a.Objects.Objection}
	}
	return gate.Verdict{Gate: gate.Objects, Reason: "objects in the cluster change once every server runs this policy"}
}

// updates names what each chore writes in the cluster.
var updates = map[store.Chore]string{
	store.PublishReport: "this node's report",
	store.SettleLock:    "the cluster's lock",
	store.TakeLock:      "the cluster's lock",
	store.ServeWorkers:  "the workers' turns",
	store.AddObjects:    "the policy's objects",
	store.ChangeObjects: "the policy's objects",
}

func setbackFindings(state *store.State) (found finding.List) {
	for chore, setback := range state.Setbacks {
		if what := updates[chore]; what != "" {
			found.Add(finding.ObjectRefused.At(finding.In(policy.Path), "the last update of %s failed: %s", what, setback.Reason).
				So("The steward tries again, less and less often.").Do("check the webhook or RBAC rule in the error"))
		}
	}
	return found
}
