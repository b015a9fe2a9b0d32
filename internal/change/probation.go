package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// A change that has passed its proof is on probation. Nobody waits for that: the journal is closed, and the lock is free.
// If a component exits in that time, the daemon's intent becomes a rollback, which takes its turn like a person's.
//
//	startProbation ──> time passes: the change stands
//	       └─────────> FailProbation ──> OpenRollback: a journal that is on its way back
//	                         └─────────> EndProbation: the way back is not clear, so a person decides

// afterFailedProbation is the daemon's intent until the change has been undone.
func afterFailedProbation() Intent {
	return Intent{Ask: store.Ask{Kind: store.Rollback, By: store.Daemon}}
}

// startProbation is for a change that has just ended. hasEdits says that it has loaded edits of the operator's.
func startProbation(node observe.Run, record store.Record, proof prove.Verdict, hasEdits bool) {
	isForward := !record.GoingBack() && record.Kind != store.Release && record.By != store.FirstStart
	hasLoadedSomething := !record.NoRestart && (hasEdits || !record.To.Is(record.From))
	wasDownBefore := proof.About != ""
	if isForward && hasLoadedSomething && !wasDownBefore && node.State.Last != nil {
		node.State.Last.Probation = store.Probation{Until: node.Now.Add(store.ProbationLength), Kind: record.Kind, By: record.By}
	}
}

// failsProbation reports whether a component has exited, and nothing but the last change can be the cause.
func (f Facts) failsProbation() bool {
	hasExited := f.Health.Result == prove.Failed && f.Health.About != ""
	if !hasExited || !f.RunsLastProven || !f.State.Probation().Lasts(f.Now) {
		return false
	}
	// No policy has a setting for etcd.
	return f.Health.About != rke2.Etcd || len(f.State.Last.Files) > 0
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
	j.say(Message{Name: "give up", Detail: "the change is not rolled back: " + obstacle, Trouble: true})
}

// reopenFailedChange journals the rollback as the change itself, on its way back. So it ends as it would have after a failed proof.
func (j *job) reopenFailedChange(ctx context.Context, node *observe.Node, rollback store.Record) {
	probation := node.State.Probation()
	record := rollback
	record.Kind, record.By, record.Asked = probation.Kind, probation.By, rollback.From.Policy
	record.From, record.To = rollback.To, rollback.From
	record.Phase, record.Failure = store.Reverting, probation.Failure
	node.State.EndProbation()
	j.open(ctx, node, record)
}
