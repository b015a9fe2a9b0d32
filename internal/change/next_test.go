package change

import (
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func TestNext(t *testing.T) {
	now := time.Unix(1e9, 0)
	soon, past := now.Add(time.Minute), now.Add(-time.Minute)
	passed, failed := prove.Verdict{Result: prove.Passed}, prove.Verdict{Result: prove.Failed, Reason: "exited"}
	wrong := prove.Verdict{Result: prove.Wrong, Reason: "refuses pods"}
	delayed := prove.Verdict{Result: prove.Delayed, Reason: "imports"}
	for name, c := range map[string]struct {
		record store.Record
		seen   Observation
		effect Effect
		phase  store.Phase
	}{
		"a turn that is lost before the commit": {store.Record{Phase: store.Committing}, Observation{Blocked: "x"}, Abandon, store.Committing},
		"is no reason to stop after it":         {store.Record{Phase: store.Committing}, Observation{Blocked: "x", Installed: true}, Advance, store.Restarting},
		"a stopped RKE2 is not started":         {store.Record{Phase: store.Restarting, Deadline: soon}, Observation{Stopped: true}, Suspend, store.Restarting},
		"nor rolled back":                       {store.Record{Phase: store.Proving, Deadline: past}, Observation{Stopped: true}, Suspend, store.Proving},
		"a reboot is as good as a restart":      {store.Record{Phase: store.Restarting, Deadline: soon}, Observation{Invocation: "new"}, Advance, store.Proving},
		"a start of unknown age is not":         {store.Record{Phase: store.Restarting, Deadline: soon, Invocation: unknownInvocation}, Observation{Invocation: "new"}, Advance, store.Restarting},
		"a reboot renews the deadline":          {store.Record{Phase: store.Proving, Deadline: past}, Observation{Boot: "new"}, Advance, store.Proving},
		"one pass is no proof":                  {store.Record{Phase: store.Proving, Deadline: soon}, Observation{Proof: passed}, Poll, store.Proving},
		"a soak is, even late":                  {store.Record{Phase: store.Proving, Deadline: past, Passing: past}, Observation{Proof: passed}, Finish, store.Proving},
		"a crash is rolled back at once":        {store.Record{Phase: store.Proving, Deadline: soon}, Observation{Proof: failed}, Advance, store.Reverting},
		"a hang at the deadline":                {store.Record{Phase: store.Proving, Deadline: past}, Observation{}, Advance, store.Reverting},
		"wrong behaviour gets a moment":         {store.Record{Phase: store.Proving, Deadline: soon}, Observation{Proof: wrong}, Poll, store.Proving},
		"and no more":                           {store.Record{Phase: store.Proving, Deadline: soon, Wrong: past}, Observation{Proof: wrong}, Advance, store.Reverting},
		"a delay is no failure, even late":      {store.Record{Phase: store.Proving, Deadline: past}, Observation{Proof: delayed}, Poll, store.Proving},
		"nor is it of a rollback":               {store.Record{Phase: store.Proving, Deadline: past, Failure: "x"}, Observation{Proof: delayed}, Poll, store.Proving},
		"a long one is left to later passes":    {store.Record{Phase: store.Proving, Deadline: past, Delayed: past}, Observation{Proof: delayed}, Suspend, store.Proving},
		"its time is given back":                {store.Record{Phase: store.Proving, Deadline: past, Delayed: past.Add(-time.Second)}, Observation{}, Poll, store.Proving},
		"and no more than that":                 {store.Record{Phase: store.Proving, Deadline: past, Delayed: past.Add(time.Second)}, Observation{}, Advance, store.Reverting},
		"a crash after a delay still counts":    {store.Record{Phase: store.Proving, Deadline: soon, Delayed: past}, Observation{Proof: failed}, Advance, store.Reverting},
		"a person can abort":                    {store.Record{Phase: store.Proving, Deadline: soon}, Observation{Undo: &store.UndoRequest{}}, Advance, store.Reverting},
		"a rollback that fails stops":           {store.Record{Phase: store.Proving, Deadline: soon, Failure: "x"}, Observation{Proof: failed}, Advance, store.Stuck},
		"and stays stopped":                     {store.Record{Phase: store.Stuck, Failure: "x"}, Observation{Proof: failed}, Suspend, store.Stuck},
		"until a person asks again":             {store.Record{Phase: store.Stuck, Failure: "x"}, Observation{Undo: &store.UndoRequest{}}, Advance, store.Reverting},
	} {
		c.seen.Now = now
		if got := Next(c.record, c.seen); got.Effect != c.effect || got.Record.Phase != c.phase {
			t.Errorf("%s: effect %d in phase %s", name, got.Effect, got.Record.Phase)
		}
	}
}

func TestAFirstStartThatFailsWithoutThePolicyTooHoldsNothing(t *testing.T) {
	for rollbackError, holds := range map[string]bool{"": true, "another error": true, "the error": false} {
		state := &store.State{}
		state.EndChange(store.Record{Kind: store.Apply, By: store.FirstStart, To: deploy.Deployment{Policy: "p"}, Failure: "the error", RollbackError: rollbackError})
		if (state.Held != nil) != holds {
			t.Errorf("after the rollback's error %q: %v", rollbackError, state.Held)
		}
	}
}

func TestAFailureWithNoReasonStillGoesBack(t *testing.T) {
	now := time.Unix(1e9, 0)
	record := store.Record{Phase: store.Proving, Deadline: now.Add(time.Minute), From: deploy.Deployment{Revision: "good"}, To: deploy.Deployment{Revision: "bad"}}
	action := Next(record, Observation{Now: now, Proof: prove.Verdict{Result: prove.Failed}})
	equal(t, "the phase", action.Record.Phase, store.Reverting)
	equal(t, "the goal", action.Record.Goal().Revision, "good")
}
