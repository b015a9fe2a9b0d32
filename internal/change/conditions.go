package change

import (
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

const (
	// suspendedAfter is how long a process may hold the node with no heartbeat.
	suspendedAfter = 30 * time.Second
	// busyGrace lets a command with no patience outwait one of the daemon's short passes.
	busyGrace = 2 * time.Second
	// rehearsalInterval spaces out the tries at a rehearsal that could not run, since each starts a component.
	rehearsalInterval = time.Hour
)

// fate is what has become of a change that a rollback has asked to have undone.
type fate int

const (
	stillOpen fate = iota
	undone
	// wentLive is of a change that was proven before it saw the request.
	wentLive
	// vanished is of one that was given up for another reason before it saw the request.
	vanished
)

func (f Facts) fateOfChange() fate {
	if journal := f.State.Journal; journal != nil && journal.Began.Equal(f.Change.Began) {
		return stillOpen
	}
	for _, event := range f.State.After(f.EventsAtBegin) {
		switch {
		case event.Kind == store.Repair:
		case event.Kind != store.Rollback && (event.Outcome == store.Live || event.Outcome == store.Staged):
			return wentLive
		default:
			return undone
		}
	}
	return vanished
}

// begun reports whether what was asked for is under way, or done.
func (f Facts) begun() bool {
	if f.Stage == Undoing {
		return f.fateOfChange() == stillOpen || f.fateOfChange() == undone
	}
	return f.Stage == Begun
}

func (f Facts) changeVanished() bool {
	return f.Stage == Undoing && f.fateOfChange() == vanished && f.Change.Kind != store.Rollback
}

// mayChange keeps a command from going on to a change that it did not name. After its own, it may only
// finish one that takes two restarts: a namespace that moves out of its whitelist.
func (f Facts) mayChange(intent Intent) bool {
	if !intent.By.IsPerson() || !f.begun() {
		return true
	}
	planned := f.Assessment.Plan
	return planned.From.Widened && planned.To.Policy == planned.From.Policy
}

// awaitsOwnChange reports whether a person waits for the planned change, which has not begun.
func (f Facts) awaitsOwnChange(intent Intent) bool {
	return intent.IsCommand() && intent.Kind != store.Rollback && !f.begun() && !f.State.ChangeInProgress()
}

// mayTakeOnRestart reports whether the file's restart section is to be the one in force from now on.
// One that allows no more applies already, so it can wait until its policy is live. Then a wrong file leaves nothing behind.
func (f Facts) mayTakeOnRestart(intent Intent) bool {
	found := f.Assessment
	isRefused := found.Plan.Changes() && found.Plan.Findings.HasErrors()
	isLive := !found.Plan.Changes() && found.Plan.Held == ""
	isDue := isLive || f.Node.RestartLoosening() != ""
	return intent.Kind != store.Rollback && f.Node.HasNewRestart() && isDue && !isRefused && len(found.RestartWaits) == 0
}

func (f Facts) mustAskToUndo(intent Intent) bool {
	journal := f.State.Journal
	if intent.Kind != store.Rollback || !intent.IsCommand() || journal == nil || f.begun() {
		return false
	}
	canBeDriven := f.Busy || f.Node.Live && f.Node.Installation == observe.Intact
	hasAsked := f.Change.Began.Equal(journal.Began)
	return canBeDriven && !hasAsked
}

func (f Facts) rollbackWaits(intent Intent) bool {
	found := f.Assessment
	return found.Back != nil && (len(found.Waits) > 0 || f.isBackingOff(store.TakeLock, intent))
}

func (f Facts) holderIsSuspended() bool { return f.Holder.Silent >= suspendedAfter && !f.EndedHolder }

func (f Facts) judgesDraft(intent Intent) bool {
	return intent.Draft != nil && !f.DraftInstalled && !f.State.ChangeInProgress()
}

func (f Facts) isDue(name store.Chore, intent Intent) bool {
	writesObjects := name == store.AddObjects || name == store.ChangeObjects
	hasUsedItsRounds := writesObjects && f.ObjectRounds >= mostObjectRounds
	return f.Chores[name] != "" && !f.isBackingOff(name, intent) && !hasUsedItsRounds
}

// isBackingOff lets a command, and the daemon at boot, have one try at once. So does work that has not failed yet.
func (f Facts) isBackingOff(name store.Chore, intent Intent) bool {
	setback := f.State.Setbacks[name]
	if !setback.Lasts(f.Node.Now) {
		return false
	}
	isEager := intent.IsCommand() || intent.AtBoot
	return f.Failed[name] || !isEager && setback.Work == f.Chores[name]
}

func (f Facts) asksForRetry(intent Intent) bool {
	takesNodeBack := f.State.Released() && intent.Kind == store.Apply && intent.IsCommand()
	return (intent.Retry || takesNodeBack) && !f.Retried && !f.begun()
}

func (f Facts) heldPolicyHasChanged() bool {
	held, node := f.State.Held, f.Node
	if held == nil || f.State.Released() || node.Policy == nil || f.PolicyIsOpen {
		return false
	}
	return node.PolicyDigest() != held.Policy
}

// runsUnproven reports whether RKE2 has loaded a revision that was put in place with no restart, and so with no proof.
func (f Facts) runsUnproven() bool {
	current := f.State.Current
	return f.Node.Up() && current.Unproven() && f.Node.Running() == current.Revision
}

func (f Facts) hasNewHealthyStart() bool {
	healthy := f.Node.Up() && f.Assessment.Health.Healthy()
	return healthy && (!f.Node.Verified() || f.runsUnproven())
}

func (f Facts) isProvenAnew() bool {
	health := f.Assessment.Health
	return health.Result == prove.Passed && f.Node.NeedsNewProof(health.Started)
}

func (f Facts) firstStartFails() bool {
	return f.runsUnproven() && f.Assessment.Health.MayBeOfPolicy() && f.State.Held == nil
}

// needsRehearsal takes a result to count for as long as its inputs stand. One that could not run is tried again just before the change.
func (f Facts) needsRehearsal(intent Intent) bool {
	planned, last := f.Assessment.Plan, f.State.Rehearsal
	if !planned.Restart || planned.Findings.HasErrors() {
		return false
	}
	isAboutToOpen := len(f.Assessment.Waits) == 0 && !f.isBackingOff(store.TakeLock, intent)
	isLastChance := last.Result == rehearse.Unavailable && isAboutToOpen && !f.Rehearsed
	return last.Inputs != planned.RehearsalInputs || isLastChance
}

func (f Facts) inputsStandStill() bool {
	return !gate.Among(f.Assessment.Waits, gate.Settling, gate.Writable)
}

// mayRehearseAgain reports whether it is time to find out if a rehearsal that could not run now can.
func (f Facts) mayRehearseAgain() bool {
	healthy := f.Node.Verified() && f.Assessment.Health.Healthy()
	due := f.State.Rehearsal.Result == rehearse.Unavailable && f.SinceRehearsal >= rehearsalInterval
	return due && healthy && !f.State.Released()
}

func (f Facts) mustRememberRequest(intent Intent) bool {
	return f.hasNewAcceptance(intent) || f.mustAskForTurn(intent)
}

func (f Facts) hasNewAcceptance(intent Intent) bool {
	given, stored := f.Assessment.Plan.Acceptance(), f.State.Accepted
	return intent.Accept && intent.Kind != store.Rollback && (given.Inputs != stored.Inputs || !slices.Equal(given.Codes, stored.Codes))
}

// mustAskForTurn reports whether the daemon is to ask for a command's turn. It would go on asking for a while after
// a refusal, and hold up the other nodes, so the rehearsal comes first.
func (f Facts) mustAskForTurn(intent Intent) bool {
	asking := f.State.Asking
	runsOutSoon := !asking.Lasts(f.Node.Now) || asking.Until.Sub(f.Node.Now) < store.AskingFor/2
	awaitsRehearsal := intent.Kind != store.Rollback && f.needsRehearsal(intent)
	return intent.IsCommand() && f.Status.Turn != "" && runsOutSoon && !awaitsRehearsal
}

// waitsForAnotherChange reports whether the node waits for a change that the request did not name.
func (f Facts) waitsForAnotherChange(intent Intent) bool {
	return f.Assessment != nil && f.Assessment.Plan.Changes() && !f.mayChange(intent)
}

func (f Facts) isWorthWaiting(intent Intent) bool {
	deadline := f.Node.Now.Add(f.TimeLeft)
	hopeless := slices.ContainsFunc(f.Status.Waits, func(wait gate.Verdict) bool { return wait.Person || wait.StaysClosedPast(deadline) })
	isOnItsWay := f.Status.State == status.Waiting || f.Status.State == status.Starting
	return isOnItsWay && f.TimeLeft > 0 && !hopeless && !f.waitsForAnotherChange(intent)
}
