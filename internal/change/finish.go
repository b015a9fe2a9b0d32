package change

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// finish closes the journal of a change whose goal is proven.
func (j *job) finish(ctx context.Context, node *observe.Node, record store.Record, proof prove.Verdict) {
	state, goal := node.State, record.Goal()
	goal.Proven, goal.Doubt = node.Now, finding.Clip(proof.Doubt(), store.LongestText)
	if _, file := node.Config.Block(); file != "" {
		goal.BlockFile = file
	}
	promote(state, record, goal)
	// Files under which a component is down must not take the place of the last good ones.
	hasEdits := false
	if proof.About == "" {
		hasEdits = replaceInputs(node, j.loadedInputs(ctx, node))
	}
	noteLastChange(state, record, hasEdits)
	state.Inputs.Revision = goal.Revision
	state.Journal, state.Backoff, state.Accepted = nil, store.Backoff{}, store.Acceptance{}

	event := eventOf(node, record, store.Live, record.Notes...)
	switch {
	case record.Phase == store.Stuck:
		event = eventOf(node, record, store.Repaired, "the node is healthy again")
		event.Restarted = false
	case record.Cleared:
		const cleared = "the old revision shows the same fault, so the policy is not to blame"
		event = eventOf(node, record, store.RolledBack, slices.Concat([]string{record.Failure, cleared}, record.Notes)...)
	case record.Undoing():
		event = eventOf(node, record, store.RolledBack, slices.Concat([]string{record.Failure}, record.Notes)...)
	case record.By == store.FirstStart:
		event.Restarted = false
	}
	state.Log(event.WithDoubt(goal.Doubt))
	hold(state, record)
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

const wentBackOnRequest = "rolled back on request"

// hold keeps the daemon from trying again what a change has just left.
func hold(state *store.State, record store.Record) {
	wentBack := record.Kind == store.Rollback && !record.Undoing() && !record.To.Is(record.From)
	switch {
	case record.Kind == store.Release && record.Undoing():
	case record.Kind == store.Release:
		state.Held = &store.Hold{Cause: store.NodeReleased, Reason: "this node has been released; `rke2-steward apply` puts the policy back"}
		state.Failure = nil
	case wentBack || record.Aborted:
		state.Held = &store.Hold{Cause: store.PersonWentBack, Policy: policyLeft(record), Reason: wentBackOnRequest}
	case isPolicysFault(record):
		state.Held = &store.Hold{Cause: store.PolicyFailed, Policy: policyLeft(record), Reason: record.Failure}
		noteFailure(state, record)
	case !record.GoingBack() && state.Held == nil && state.HasFailed(record.To.Policy):
		state.Failure = nil
	}
}

func policyLeft(record store.Record) deploy.PolicyDigest {
	return cmp.Or(record.Asked, record.From.Policy)
}

func isPolicysFault(record store.Record) bool {
	loadedPolicy := record.Kind == store.Apply || record.Kind == store.Restart
	// If the node failed in the same way without the policy, the policy is tried again once the node is well.
	failedWithoutItToo := record.By == store.FirstStart && record.RollbackError == record.Failure
	// Edits that a person's `restart` failed on have been set aside, and the policy had no part in it.
	onlyLoadedEdits := record.To.Is(record.From) && record.By != store.Daemon
	return record.Undoing() && !record.Aborted && loadedPolicy && !failedWithoutItToo && !record.Cleared && !onlyLoadedEdits
}

func noteFailure(state *store.State, record store.Record) {
	if policy := policyLeft(record); policy != "" {
		state.Failure = &store.Failure{Policy: policy, Reason: record.Failure}
	}
}

// noteStuck records the failure now, since the journal may never be closed.
func noteStuck(node *observe.Node, record store.Record) {
	details := slices.Concat([]string{record.Failure, "then: " + record.RollbackError}, record.Notes)
	node.State.Log(eventOf(node, record, store.Failed, details...))
	if isPolicysFault(record) {
		noteFailure(node.State, record)
	}
}

func eventOf(node *observe.Node, record store.Record, outcome store.Outcome, details ...string) store.Event {
	return store.Event{
		Time: node.Now, Kind: record.Kind, By: record.By, Policy: record.To.Policy, Revision: record.To.Revision,
		Outcome: outcome, Restarted: true, Detail: strings.Join(details, "; "),
	}
}

// abandon closes a journal before its commit. The next pass takes back whatever was written, as a repair.
func abandon(node *observe.Node, record store.Record) {
	state := node.State
	state.Journal = nil
	if record.Aborted {
		hold(state, record)
		event := eventOf(node, record, store.RolledBack, record.RollbackError)
		event.Restarted = false
		state.Log(event)
	}
	work := string(record.Inputs)
	if state.Backoff.Work != work {
		state.Backoff = store.Backoff{}
	}
	state.Backoff = state.Backoff.Failed(work, record.RollbackError, node.Now, store.LongestBackoff)
}
