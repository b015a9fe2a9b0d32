package change

import (
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// tellActivity says what a step that may take long is waiting for. After a short one, the last words still stand.
func (j *job) tellActivity(step Step, facts gathered) {
	writesObjects := step.Task == DoChore && (step.Chore == store.AddObjects || step.Chore == store.ChangeObjects)
	switch {
	case writesObjects:
		j.await("writing the policy's objects to the cluster", "")
	case step.Task != Resume:
	case step.Action.Effect == Finish || step.Action.Effect == Abandon:
		j.await("telling the cluster how the change has ended", "")
	default:
		j.await(status.DescribeStep(facts.Node.Machine, step.Action.Record), awaitedOf(step.Action.Record, facts))
	}
}

// awaitedOf is what keeps a change in its present phase, if that is known.
func awaitedOf(record store.Record, facts gathered) string {
	switch proof := facts.Seen.Proof; {
	case record.Delay != "":
		return record.Delay
	case record.Phase == store.Proving && proof.Healthy() && proof.Reason == "":
		return "every check passes, and must go on passing for a few seconds"
	default:
		return proof.Reason
	}
}

func (e *Engine) await(what, detail string) {
	if e.Await != nil {
		e.Await(what, detail)
	}
}
