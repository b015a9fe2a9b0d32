package change

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// Ending is how a request ended, in a word.
type Ending int

// The endings.
const (
	// Done means that what was asked for is so.
	Done Ending = iota
	// Failed means that it was refused or rolled back, or that the node needs a person.
	Failed
	// StillWaiting means that it has not happened yet, and may by itself.
	StillWaiting
)

// Outcome is how a request ended.
type Outcome struct {
	Ending Ending
	// Status is nil for an intent AtBoot, which may end before the node has been assessed.
	Status *status.Status
	// Busy says that another process still had the node, so that Status is only an outline.
	Busy bool
	// Events are the history's since a person asked. The daemon may have done some of the work.
	Events []store.Event
	// Changed says that the node or the cluster is not as it was.
	Changed bool
	// Protection is what the change that a person asked for gains and loses, or would have.
	Protection []protection.Change
	// DraftInstalled says that the intent's draft is now the policy.
	DraftInstalled bool
}

// EndingOf judges a node by its status alone.
func EndingOf(now *status.Status) Ending {
	switch now.State {
	case status.Refused, status.Broken, status.Stuck:
		return Failed
	case status.Waiting, status.Changing, status.Starting:
		return StillWaiting
	}
	hasFailedProof := now.State == status.Live && now.Proof != nil && now.Proof.Result == status.ProofFailed
	if now.Findings.HasErrors() || hasFailedProof {
		return Failed
	}
	return Done
}

func outcomeOf(intent Intent, facts Facts) Outcome {
	outcome := Outcome{Busy: facts.Busy, DraftInstalled: facts.DraftInstalled, Events: []store.Event{}}
	if facts.Assessed != nil {
		outcome.Status = facts.Status
	}
	if facts.Busy {
		outcome.Status = busyStatus(facts.State.Journal)
	}
	if !intent.IsCommand() {
		return outcome
	}
	outcome.Protection = facts.Protection
	outcome.Events = append(outcome.Events, facts.State.After(facts.EventsBefore)...)
	outcome.Changed = facts.Wrote || slices.ContainsFunc(outcome.Events, func(event store.Event) bool {
		return event.Outcome != store.RolledBack || intent.Kind == store.Rollback
	})
	outcome.Ending = endingFor(intent, facts, outcome.Status)
	return outcome
}

func endingFor(intent Intent, facts Facts, now *status.Status) Ending {
	failed := slices.ContainsFunc(facts.State.After(facts.EventsAtBegin), func(event store.Event) bool {
		// To have another change undone is what a rollback asks for.
		wasUndone := event.Outcome == store.RolledBack && (intent.Kind != store.Rollback || event.Kind == store.Rollback)
		return wasUndone || event.Outcome == store.Failed
	})
	needsPerson := now.State == status.Stuck || now.State == status.Broken
	neverGotTheNode := facts.Busy && !facts.begun()
	neverGotItsTurn := facts.Assessed != nil && facts.rollbackAwaitsTurn()
	isUnderWay := now.State == status.Changing && !failed
	// A change of the daemon's that failed while the request waited does not count if the policy is live after all.
	hasFailed := failed && (facts.begun() || now.State != status.Live)
	isHeld := now.State == status.Held
	// Whatever else the node waits for, holds or refuses was not part of these.
	wasAboutSomethingElse := intent.Kind == store.Rollback || intent.Kind == store.Restart && isHeld || facts.waitsForAnotherChange(intent)
	// Errors that a release leaves behind are the operator's own.
	hasReleased := intent.Kind == store.Release && facts.begun() && facts.State.Released() && EndingOf(now) == Failed
	switch {
	case needsPerson:
		return Failed
	case neverGotTheNode || neverGotItsTurn || isUnderWay:
		return StillWaiting
	case hasFailed || intent.Kind == store.Apply && isHeld:
		return Failed
	case wasAboutSomethingElse || hasReleased:
		return Done
	}
	return EndingOf(now)
}

// busyStatus says what the process that has the node is doing.
func busyStatus(journal *store.Record) *status.Status {
	busy := &status.Status{State: status.Waiting, Reason: nodelock.ErrBusy.Error(), Waits: []gate.Verdict{}, Findings: finding.List{}}
	if journal != nil {
		busy.State = status.Changing
		busy.Reason = fmt.Sprintf("%s is %s %s", journal.By, journal.Phase, journal.Goal().Name())
	}
	return busy
}
