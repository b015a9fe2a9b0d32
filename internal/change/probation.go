package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// A change that has passed its proof is on probation. Nobody waits for that: the journal is closed, and the lock is free.
// If a component exits in that time, the daemon's intent becomes a rollback, which takes its turn like a person's.
//
//	startProbation ──> time passes: the change stands
//	       └─────────> FailProbation ──> OpenRollback: a journal that is on its way back
//	                         └─────────> EndProbation: the way back is not clear, or the node has recovered

// afterFailedProbation is the daemon's intent until the change has been undone.
func afterFailedProbation() Intent {
	return Intent{Ask: store.Ask{Kind: store.Rollback, By: store.Daemon}}
}

// startProbation is for a change that has just ended. hasEdits says that it has loaded edits of the operator's.
func startProbation(node observe.Run, record store.Record, proof prove.Verdict, hasEdits bool) {
	isForward := !record.GoingBack() && record.Kind != store.Release && record.By != store.FirstStart
	hasLoadedSomething := !record.NoRestart && (hasEdits || record.To.Revision != record.From.Revision)
	wasDownBefore := proof.About != ""
	isWatched := node.State.Last != nil && !node.State.Released()
	if isForward && hasLoadedSomething && !wasDownBefore && isWatched {
		node.State.Last.Probation = store.Probation{Until: node.Now.Add(store.ProbationLength), Kind: record.Kind, By: record.By}
	}
}

// failsProbation reports whether a component has exited, and nothing but the last change can be the cause.
func (f Facts) failsProbation() bool {
	hasExited := f.Health.Result == prove.Failed && f.Health.About != ""
	if !hasExited || !f.RunsLastProven || !f.State.Probation().Lasts(f.Now) {
		return false
	}
	// An edit of the operator's may be for any component.
	hasLoadedEdits := len(f.State.Last.Files) > 0
	return hasLoadedEdits || f.Health.MayBeOfPolicy() || policy.Sections.PartsOf(f.State.Current).MayHarm(f.Health.About)
}

// hasOutlivedFailure reports whether the node is healthy after its probation, while the rollback still waits.
func (f Facts) hasOutlivedFailure() bool {
	probation := f.State.Probation()
	return probation.HasFailed() && f.Health.Healthy() && f.Now.After(probation.Until)
}

// failProbation halts the change on the other nodes at once, since its rollback may have to wait.
func (j *job) failProbation(facts gathered) {
	state := facts.State
	reason := finding.Clip("after the proof, "+facts.Health.Reason, store.LongestText)
	state.FailProbation(reason)
	j.say(Message{Name: "fail", Detail: reason, Trouble: true})
	if request := state.Request; request != nil && request.Actor() == state.Probation().By {
		j.reply(facts, store.RequestFailed, reason)
	}
}

func (j *job) endProbation(state *store.State, obstacle string) {
	state.EndProbation()
	j.say(Message{Name: "give up", Detail: "the change is not rolled back, since " + obstacle + "; `rke2-steward rollback` goes back", Trouble: true})
}

// reopenFailedChange journals the rollback as the change itself, on its way back. So it ends as it would have after a failed proof.
func (j *job) reopenFailedChange(ctx context.Context, node *observe.Node, rollback store.Record) {
	probation := node.State.Probation()
	record := rollback
	record.Kind = probation.Kind
	record.By = probation.By
	record.From = rollback.To // the last good deployment
	record.To = rollback.From // the one that has failed
	record.Asked = record.To.Policy
	record.Phase = store.Reverting
	record.Failure = probation.Failure
	node.State.EndProbation()
	j.open(ctx, node, record)
}
