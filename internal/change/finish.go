package change

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// finish closes the journal of a change whose goal is in place, and proven as far as it can be.
func (j *job) finish(ctx context.Context, node *observe.Node, record store.Record, proof prove.Verdict) {
	state, goal := node.State, record.Goal()
	goal.Proven, goal.Doubt = provenBy(proof, node.Run, record)
	if _, file := node.Config.Block(); file != "" && record.Kind != store.Release {
		goal.BlockFile = file
	}
	if record.NoRestart {
		state.Current = record.From // which may be a block that was only found on the disk
	}
	returnsToLastProven := record.GoingBack() && goal.Is(state.Current) && len(record.OlderFiles()) == 0
	promote(state, record, goal)
	state.Commit(goal.Revision)
	hasEdits := false
	if !record.NoRestart {
		// Files under which a component is down must not take the place of the last good ones.
		if proof.About == "" {
			hasEdits = replaceInputs(node.Run, j.loadedInputs(ctx, node))
		}
		state.Inputs.Revision = goal.Revision
	}
	undidSomething := !record.NoRestart || !record.KeepsEdits || !record.To.Is(record.From)
	if returnsToLastProven && state.Last != nil {
		// The change before is still what a broken node goes back from.
		state.Last.IsOvertaken = state.Last.IsOvertaken || undidSomething
	} else {
		noteLastChange(state, record, hasEdits)
	}
	if record.GoingBack() && !returnsToLastProven {
		forgetVerdict(state, rehearse.Passed)
	}
	startProbation(node.Run, record, proof, hasEdits)
	state.Journal, state.Backoff = nil, store.Backoff{}
	// What was accepted of the rules still holds for the change that brings them.
	if record.GoingBack() || !goal.Objects.Untried {
		state.Accepted = store.Acceptance{}
	}

	event := eventOf(node.Machine, record, store.Live, record.Notes...)
	switch {
	case record.Phase == store.Stuck:
		event = eventOf(node.Machine, record, store.Repaired, "the node is healthy again")
		event.Restarted = false
	case record.Cleared:
		const cleared = "the earlier config shows the same fault, so the policy is not to blame"
		event = eventOf(node.Machine, record, store.RolledBack, slices.Concat([]string{record.Failure, cleared}, record.Notes)...)
	case record.Undoing():
		event = eventOf(node.Machine, record, store.RolledBack, slices.Concat([]string{record.Failure}, record.Notes)...)
	case record.By == store.FirstStart:
		event.Restarted = false
	case record.Staged:
		event.Outcome = store.Staged
	}
	state.Log(event.WithDoubt(goal.Doubt))
	state.EndChange(record)
}

// provenBy returns when the goal of a change was proven, and the doubt that is left. A doubt brings a new proof at the next look.
func provenBy(proof prove.Verdict, node observe.Run, record store.Record) (time.Time, string) {
	if proof.Healthy() {
		return node.Now, finding.Clip(proof.Doubt(), store.LongestText)
	}
	// Only a change with no restart ends without a proof. RKE2 runs what it ran before.
	from := record.From
	switch {
	case record.Staged:
		return time.Time{}, ""
	case node.Verified() && from.Unproven():
		// RKE2 was seen healthy before the steward knew what to expect of it.
		return node.State.Inputs.Taken, "no test pod has been sent yet"
	case record.WritesObjects || proof.Result == prove.Wrong:
		return from.Proven, finding.Clip(cmp.Or(proof.Reason, "no test pod could be sent"), store.LongestText)
	}
	return from.Proven, from.Doubt
}

// promote makes the goal of a change the current deployment.
func promote(state *store.State, record store.Record, goal deploy.Deployment) {
	switch {
	case record.Undoing():
		state.PassOver(goal) // A change that is stuck can be sent to any revision.
		state.Replace(goal)  // what is being left was never proven, so it is no way back
	case record.Kind == store.Rollback:
		state.GoBack(goal)
	default:
		state.Promote(goal)
	}
}

// noteStuck records the failure now, since the journal may never be closed.
func noteStuck(node observe.Run, record store.Record) {
	details := slices.Concat([]string{record.Failure, "then: " + record.RollbackError}, record.Notes)
	node.State.Log(eventOf(node.Machine, record, store.Failed, details...))
	node.State.NoteFailure(record)
}

func eventOf(node observe.Machine, record store.Record, outcome store.Outcome, details ...string) store.Event {
	return store.Event{
		Time: node.Now, Kind: record.Kind, By: record.By, Policy: record.To.Policy, Revision: record.To.Revision,
		Outcome: outcome, Restarted: !record.NoRestart, Detail: strings.Join(details, "; "),
	}
}

// abandon closes a journal before its commit. The next pass takes back whatever was written, as a repair.
func abandon(node observe.Run, record store.Record) {
	state := node.State
	state.Journal = nil
	if record.Aborted {
		state.EndChange(record)
		event := eventOf(node.Machine, record, store.RolledBack, record.RollbackError)
		event.Restarted = false
		state.Log(event)
	}
	work := string(record.Inputs)
	if state.Backoff.Work != work {
		state.Backoff = store.Backoff{}
	}
	state.Backoff = state.Backoff.Failed(work, record.RollbackError, node.Now, store.LongestBackoff)
}
