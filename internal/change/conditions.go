package change

import (
	"cmp"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

const (
	// suspendedAfter is how long a process may hold the node with no heartbeat.
	suspendedAfter = 30 * time.Second
	// busyGrace lets a command with no patience outwait one of the daemon's short passes.
	busyGrace = 2 * time.Second
	// longestHiccup is how long every server may fail a probe while one restarts and etcd elects a leader.
	longestHiccup = 20 * time.Second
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
// finish one that takes two steps: a namespace that moves out of its whitelist, or rules that follow a restart.
func (f Facts) mayChange(intent Intent) bool {
	if !intent.By.IsPerson() || !f.begun() {
		return true
	}
	return f.Plan.Completes
}

// awaitsOwnChange reports whether a person waits for the planned change, which has not begun.
func (f Facts) awaitsOwnChange(intent Intent) bool {
	return intent.IsCommand() && intent.Kind != store.Rollback && !f.begun() && !f.State.ChangeInProgress()
}

// mayTakeOnRestart reports whether the file's restart section is to be the one in force from now on.
// One that allows no more applies already, so it can wait until its policy is live. Then a wrong file leaves nothing behind.
func (f Facts) mayTakeOnRestart(intent Intent) bool {
	isRefused := f.Plan.Changes && f.Plan.HasErrors
	isLive := !f.Plan.Changes && !f.Plan.IsHeld
	isDue := isLive || f.LoosensRestart
	return intent.Kind != store.Rollback && f.HasNewRestart && isDue && !isRefused && len(f.RestartWaits) == 0
}

func (f Facts) mustAskToUndo(intent Intent) bool {
	journal := f.State.Journal
	if intent.Kind != store.Rollback || !intent.IsCommand() || journal == nil || f.begun() {
		return false
	}
	canBeDriven := f.Busy || f.Live && f.Installation == observe.Intact
	hasAsked := f.Change.Began.Equal(journal.Began)
	return canBeDriven && !hasAsked
}

// mustAskGatesToGoBack reports whether a rollback would take a working node away from the cluster, and so needs a turn.
func (f Facts) mustAskGatesToGoBack(intent Intent) bool {
	if f.Back == nil || f.Back.AwaitsTurn {
		return false
	}
	// One worker can always be spared, and could not get a turn while the servers' daemons are down.
	isLoneWorker := f.Role == rke2.Worker && intent.IsCommand()
	return f.Back.Restart && !isLoneWorker && !f.isDownAlready()
}

// isDownAlready reports whether a restart would take nothing away. A node that is broken may go on serving.
func (f Facts) isDownAlready() bool {
	switch {
	case !f.Up && !f.GaveUp:
		return true // The steward starts no RKE2 that is stopped.
	case f.Role == rke2.Worker:
		return f.Cluster != nil && !f.Cluster.Self.Ready
	case f.Cluster == nil && len(f.State.Peers) == 0:
		return true // There is no other server to wait for.
	}
	return f.Back.IsSilent && (f.Health.Result == prove.Failed || f.Back.SilentFor >= longestHiccup)
}

func (f Facts) rollbackAwaitsTurn() bool { return f.Back != nil && f.Back.AwaitsTurn }

func (f Facts) rollbackWaits(intent Intent) bool {
	return f.rollbackAwaitsTurn() && (len(f.Waits) > 0 || f.isBackingOff(store.TakeLock, intent))
}

// canRollBackNow reports whether a rollback has not begun, and has nothing to wait for.
func (f Facts) canRollBackNow(intent Intent) bool {
	return intent.Kind == store.Rollback && !f.begun() && !f.rollbackWaits(intent)
}

// nextChange is the change that the node is to make next.
func (f Facts) nextChange() Planned {
	if f.rollbackAwaitsTurn() {
		return f.Back.Planned
	}
	return f.Plan
}

// turn names the turn that the node has or asks for, or is "". It asks only once no other gate than the lock is closed.
func (f Facts) turn() (name string, goesBack bool) {
	waitsForMore := slices.ContainsFunc(f.Waits, func(wait gate.Verdict) bool { return wait.Gate != gate.Lock })
	switch {
	case f.State.ChangeInProgress():
		return f.State.Journal.Turn, false
	case f.Status.State == status.Waiting && f.nextChange().Restart && !waitsForMore:
		return rollout.TurnName(f.State, f.nextChange().Revision), f.rollbackAwaitsTurn()
	case f.State.Asking.Lasts(f.Now):
		return f.State.Asking.Turn, false
	}
	return "", false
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
	if !setback.Lasts(f.Now) {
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
	held := f.State.Held
	if held == nil || f.State.Released() || f.Policy == "" || f.PolicyIsOpen {
		return false
	}
	return f.Policy != held.Policy
}

// runsUnproven reports whether RKE2 has loaded a revision that was put in place with no restart, and so with no proof.
func (f Facts) runsUnproven() bool {
	current := f.State.Current
	return f.Up && current.Unproven() && f.Running == current.Revision
}

func (f Facts) hasNewHealthyStart() bool {
	healthy := f.Up && f.Health.Healthy()
	return healthy && (!f.Verified || f.runsUnproven())
}

func (f Facts) isProvenAnew() bool {
	return f.Health.Result == prove.Passed && f.NeedsNewProof
}

func (f Facts) firstStartFails() bool {
	if !f.runsUnproven() || f.State.Held != nil || f.Health.Result != prove.Failed {
		return false
	}
	hasOwnFlags := len(policy.Sections.PartsOf(f.State.Current).Flags(f.Health.About)) > 0
	return f.Health.MayBeOfPolicy() || hasOwnFlags
}

// needsRehearsal takes a result to count for as long as its inputs stand. One that could not run is tried again just before the change.
func (f Facts) needsRehearsal(intent Intent) bool {
	planned, last := f.Plan, f.State.Rehearsal
	if !planned.IsRehearsed || planned.HasFaults {
		return false
	}
	isAboutToOpen := !planned.HasErrors && len(f.Waits) == 0 && !f.isBackingOff(store.TakeLock, intent)
	isLastChance := last.Result == rehearse.Unavailable && isAboutToOpen && !f.Rehearsed
	// The workloads that a rule would refuse may have been changed since.
	isTimeToRetry := intent.IsCommand() && !f.Rehearsed || f.SinceRehearsal >= Rescan
	mayPassNow := planned.HasErrors && last.Rules.MayPassLater() && isTimeToRetry
	return last.Inputs != planned.RehearsalInputs || isLastChance || mayPassNow
}

func (f Facts) inputsStandStill() bool {
	return !gate.Among(f.Waits, gate.Settling, gate.Writable)
}

// mayRehearseAgain reports whether it is time to find out if a rehearsal that could not run now can.
func (f Facts) mayRehearseAgain() bool {
	healthy := f.Verified && f.Health.Healthy()
	due := f.State.Rehearsal.Result == rehearse.Unavailable && f.SinceRehearsal >= rehearsalInterval
	return due && healthy && !f.State.Released()
}

func (f Facts) mustRememberRequest(intent Intent) bool {
	return f.hasNewAcceptance(intent) || f.mustAskForTurn(intent)
}

func (f Facts) hasNewAcceptance(intent Intent) bool {
	given, stored := f.Plan.Acceptance, f.State.Accepted
	return intent.Accept && intent.Kind != store.Rollback && (given.Inputs != stored.Inputs || !slices.Equal(given.Codes, stored.Codes))
}

// mustAskForTurn reports whether the daemon is to ask for a command's turn. It would go on asking for a while after
// a refusal, and hold up the other nodes, so the rehearsal comes first.
func (f Facts) mustAskForTurn(intent Intent) bool {
	asking := f.State.Asking
	runsOutSoon := !asking.Lasts(f.Now) || asking.Until.Sub(f.Now) < store.AskingFor/2
	awaitsRehearsal := intent.Kind != store.Rollback && f.needsRehearsal(intent)
	turn, _ := f.turn()
	return intent.IsCommand() && turn != "" && runsOutSoon && !awaitsRehearsal
}

// waitsForAnotherChange reports whether the node waits for a change that the request did not name.
func (f Facts) waitsForAnotherChange(intent Intent) bool {
	return f.Assessed != nil && f.Plan.Changes && !f.mayChange(intent)
}

func (f Facts) isWorthWaiting(intent Intent) bool {
	deadline := f.Now.Add(f.TimeLeft)
	hopeless := slices.ContainsFunc(f.Status.Waits, func(wait gate.Verdict) bool { return wait.Person || wait.StaysClosedPast(deadline) })
	isOnItsWay := f.Status.State == status.Waiting || f.Status.State == status.Starting
	return isOnItsWay && f.TimeLeft > 0 && !hopeless && !f.waitsForAnotherChange(intent)
}

// intentIsOutdated reports whether the daemon has other work now than its intent is for.
func (f Facts) intentIsOutdated(intent Intent) bool {
	if intent.IsCommand() || intent.AtBoot {
		return false
	}
	if f.State.Probation().HasFailed() || intent.undoesFailedChange() {
		return f.State.Probation().HasFailed() != intent.undoesFailedChange()
	}
	open := f.State.OpenRequest()
	if open == nil || intent.Request == nil {
		return open != nil || intent.Request != nil
	}
	return open.ID != intent.Request.ID || open.Kind != intent.Request.Kind
}

func (f Facts) hasNewRequest(intent Intent) bool {
	isIdleDaemon := intent.By == store.Daemon && !intent.AtBoot && !intent.undoesFailedChange()
	// A request that the disk does not remember could be taken again after a reboot.
	canRemember := f.State.Unsaved == ""
	return isIdleDaemon && canRemember && !f.OptedOut && !f.PolicyIsOpen && f.IsRequested
}

func (f Facts) requestHasFailed() bool {
	open := f.State.OpenRequest()
	return open != nil && slices.ContainsFunc(f.State.ChangesFor(open.Request), isSetback)
}

// obstacleTo is why the node must not go on with a request, or "".
func (f Facts) obstacleTo(request *store.Request) string {
	if request == nil {
		return ""
	}
	switch {
	case f.OptedOut:
		return "this node takes no requests"
	case f.RefusesFiles && request.HasParcel():
		return "this node takes no files"
	case f.State.Released():
		return "this node has been released"
	case !slices.Contains([]store.Kind{store.Apply, store.Restart, store.Rollback, store.Release, store.Plan, store.Deliver}, request.Kind):
		return "this release of the steward does not know such a request"
	case !request.Lasts(f.Now):
		return "the request has expired, by this node's clock"
	}
	if f.Cluster != nil {
		if failure := rollout.FailureOf(request.ID, f.Cluster.Peers()); failure != "" {
			return failure
		}
		if !f.Cluster.Self.HasRequest(request.ID) {
			return "the request was withdrawn"
		}
	}
	if f.begun() {
		return ""
	}
	if f.Back != nil {
		return cmp.Or(f.Back.Obstacle, f.Mismatch)
	}
	return f.Mismatch
}

// requestMayGoOn reports whether the request has a change left that may yet get its turn. The daemon sees to the objects by itself.
func (f Facts) requestMayGoOn(intent Intent) bool {
	hasChangeLeft := f.nextChange().Changes || f.State.Current.IsUnfinished()
	// A node may be unwell only for as long as a server restarts. The command gives up one that stays so.
	mayRecover := f.Status.State == status.Broken && f.TimeLeft > 0
	return intent.awaitsFile() || hasChangeLeft && (mayRecover || f.isWorthWaiting(intent))
}

// mustHearRollCall reports whether there is a roll call that the daemon has not seen before it read the files.
// It lets a file that is being written be finished first.
func (f Facts) mustHearRollCall(intent Intent) bool {
	if intent.IsCommand() || f.Cluster == nil || f.PolicyIsOpen {
		return false
	}
	self := f.Cluster.Self
	isAnswered := self.Said() != nil && self.Said().RollCall == self.RollCall
	return self.RollCall != "" && self.RollCall != f.Heard && !isAnswered
}
