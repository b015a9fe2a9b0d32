package change

import (
	"cmp"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

const (
	// Soak is how long the proof must hold without a break. A server that exits late does so within two seconds or so.
	Soak = 5 * time.Second
	// wrongGrace is how long caches and webhooks get to catch up with a new API server.
	wrongGrace = 20 * time.Second
	// clockTolerance is more than a clock drifts in a change. Time that has not passed is no evidence, so past it the deadline begins anew.
	clockTolerance = 5 * time.Second
	// mostWrites bounds the attempts at a commit that something else keeps undoing.
	mostWrites = 3
)

// unknownInvocation stands for RKE2's while systemd cannot be reached.
const unknownInvocation = "unknown"

// Observation is all that Next needs to know of the world.
type Observation struct {
	Now  time.Time
	Boot string
	// Epoch is when the machine booted, by its clock. It moves when someone sets that.
	Epoch time.Time
	// Blocked is why it is not, or no longer, our turn.
	Blocked string
	// Installed says that the record's goal is in place on the disk.
	Installed  bool
	Invocation string
	Stopped    bool // RKE2 is, by someone's choice
	GaveUp     bool // systemd has, on starting RKE2
	// Undo is a person's request for a rollback. WayBack is the deployment that it names, if it names one.
	Undo    *store.UndoRequest
	WayBack *deploy.Deployment
	// Failure is the error of the effect that was tried last.
	Failure string
	// ObjectsLeft says that a change with no restart has objects yet to write, or cannot read them.
	ObjectsLeft bool
	Proof       prove.Verdict
}

// Effect is something for the executor to do.
type Effect int

// The effects. Each can be done twice, since we may be killed between doing it and recording that.
const (
	Advance Effect = iota // nothing but the new record
	Poll                  // look again in a moment
	Suspend               // leave the journal open until the world changes
	Prepare               // expand the cluster's objects, and send the baseline pods
	Write                 // put the record's goal in place
	Restart
	Finish  // close the journal: the goal is proven
	Abandon // close the journal: nothing was committed
)

// Action is an effect, and the record to journal once it is done.
type Action struct {
	Effect Effect
	Record store.Record
}

// needsPause reports whether to wait a moment before the next look.
func (a Action) needsPause() bool {
	return a.Effect == Poll || a.Effect == Write && a.Record.Writes > 1
}

// Next is the state machine of a change. It is pure, so that it can be simulated.
//
//	preparing ──> committing ──> restarting ──> proving ──> (finish)
//	    │             │              │             │
//	    └─(abandon)───┘              └──────┬──────┘ fails, runs out of time, or is aborted
//	                                        v
//	                 reverting ──> restarting ──> proving ──> (finish, rolled back)
//	                     │             │             │
//	                     └─────────────┴─────────────┴──> stuck ──> (finish, once it is proven after all)
//
// A change with no restart begins at committing, skips restarting both ways, and is never stuck.
func Next(r store.Record, o Observation) Action {
	clockWasSet := !r.Epoch.IsZero() && r.Epoch.Sub(o.Epoch).Abs() > clockTolerance
	switch {
	case r.Phase == store.Preparing:
		return prepare(r, o)
	case r.Phase == store.Committing:
		return commit(r, o)
	case o.Undo != nil:
		return undo(r, o)
	case r.Phase == store.Stuck:
		return stuck(r, o)
	case r.Phase == store.Proving && r.NoRestart && r.Undoing():
		return awaitTakeBack(r, o)
	case r.Phase == store.Proving && r.NoRestart:
		return awaitObjects(r, o)
	case r.Phase != store.Reverting && o.Stopped:
		// Whoever stopped it gets the whole time again when they start it.
		return Action{Suspend, withoutClocks(r)}
	case r.Deadline.IsZero() || r.Boot != o.Boot || clockWasSet:
		r = withoutClocks(r)
		r.Deadline, r.Boot, r.Epoch = o.Now.Add(r.Timeout), o.Boot, o.Epoch
		return Action{Advance, r}
	case r.Phase == store.Reverting:
		return revert(r, o)
	case r.Phase == store.Restarting:
		return restart(r, o)
	}
	return await(r, o)
}

func to(phase store.Phase, r store.Record) Action {
	r.Phase, r.Writes = phase, 0
	return Action{Advance, r}
}

func withoutClocks(r store.Record) store.Record {
	r.Deadline, r.Passing, r.Wrong = time.Time{}, time.Time{}, time.Time{}
	r.Delay, r.Delayed = "", time.Time{}
	return r
}

const undoAsked = "a rollback was asked for"

// undo acts on a person's request. To a rollback that is going well, it only adds their acceptance.
func undo(r store.Record, o Observation) Action {
	r.UndoSeen = o.Undo.Made
	r.Accept = r.Accept || o.Undo.Accept
	if r.Undoing() && r.Phase != store.Stuck {
		return Action{Advance, r}
	}
	if o.WayBack != nil {
		r.From = *o.WayBack
	}
	r.Aborted = r.Aborted || !r.Undoing()
	r.Failure, r.RollbackError = cmp.Or(r.Failure, undoAsked), ""
	return to(store.Reverting, withoutClocks(r))
}

// givingUp returns why a change that is not committed yet must not go on, or "".
func givingUp(r store.Record, o Observation) string {
	switch {
	case o.Undo != nil:
		return undoAsked
	case r.Writes >= mostWrites:
		return keepsUndoing
	}
	return cmp.Or(o.Failure, o.Blocked)
}

const keepsUndoing = "something keeps undoing the steward's edit of RKE2's config"

func giveUp(r store.Record, o Observation, reason string) Action {
	r.RollbackError, r.Aborted = finding.Clip(reason, store.LongestText), o.Undo != nil
	return Action{Abandon, r}
}

func prepare(r store.Record, o Observation) Action {
	if reason := givingUp(r, o); reason != "" {
		return giveUp(r, o, reason)
	}
	r.Phase = store.Committing
	return Action{Prepare, r}
}

func commit(r store.Record, o Observation) Action {
	if o.Installed {
		return installed(r, o)
	}
	if reason := givingUp(r, o); reason != "" {
		return giveUp(r, o, reason)
	}
	r.Writes++
	return Action{Write, r}
}

// installed notes which start of RKE2 is too early to have read the files.
func installed(r store.Record, o Observation) Action {
	if r.NoRestart {
		return to(store.Proving, withoutClocks(r))
	}
	r.Invocation, r.Requested = o.Invocation, false
	return to(store.Restarting, withoutClocks(r))
}

func revert(r store.Record, o Observation) Action {
	hasTried := o.Failure != "" || r.Writes > 0
	switch {
	case o.Installed:
		return installed(r, o)
	case hasTried && r.NoRestart:
		return installed(r, o) // RKE2 runs the right revision already, and a repair sees to the files
	case hasTried && o.Now.After(r.Deadline):
		return fail(r, cmp.Or(o.Failure, keepsUndoing))
	case o.Failure != "":
		r.Delay = finding.Clip(o.Failure, store.LongestText) // a person may yet clear it
		return Action{Poll, r}
	}
	r.Writes++
	return Action{Write, r}
}

func restart(r store.Record, o Observation) Action {
	switch {
	case r.Requested && o.GaveUp:
		return to(store.Proving, r) // which fails, in RKE2's own words
	case r.Invocation == unknownInvocation && o.Invocation != unknownInvocation:
		return installed(r, o) // it may be from before the files, so it does not count
	case o.Invocation != r.Invocation && o.Invocation != "" && o.Invocation != unknownInvocation:
		return to(store.Proving, r)
	case o.Now.After(r.Deadline) && (r.Requested || o.Failure != ""):
		return fail(r, cmp.Or(o.Failure, fmt.Sprintf("systemd did not restart RKE2 within %s", r.Timeout)))
	case r.Requested || o.Failure != "":
		return Action{Poll, r}
	}
	r.Requested, r.Deadline = true, o.Now.Add(r.Timeout)
	return Action{Restart, r}
}

func await(r store.Record, o Observation) Action {
	if o.Proof.Result == prove.Delayed {
		return delayed(r, o)
	}
	if !r.Delayed.IsZero() {
		r.Deadline = r.Deadline.Add(max(o.Now.Sub(r.Delayed), 0))
		r.Delay, r.Delayed = "", time.Time{}
	}
	if o.Proof.Healthy() {
		return soak(r, o)
	}
	r.Passing = time.Time{}
	if o.Proof.Result != prove.Wrong {
		r.Wrong = time.Time{}
	} else if r.Wrong.IsZero() {
		r.Wrong = o.Now
	}
	switch {
	case o.Proof.Result == prove.Failed, o.Proof.Result == prove.Wrong && o.Now.Sub(r.Wrong) >= wrongGrace:
		r.Suspect = cmp.Or(r.Suspect, o.Proof.Suspect)
		return fail(r, o.Proof.Reason)
	case o.Now.After(r.Deadline):
		return fail(r, fmt.Sprintf("not proven within %s: %s", r.Timeout, o.Proof.Reason))
	}
	return Action{Poll, r}
}

// awaitObjects is the proof of a change with no restart. Objects cannot stop a component, so the only evidence
// against them is a pod that is newly refused, or a rule that refuses what the cluster needs.
// With any other fault the change ends unproven, and the chores go on.
func awaitObjects(r store.Record, o Observation) Action {
	isNewlyRefused := r.WritesObjects && o.Proof.Result == prove.Wrong && o.Proof.Suspect != ""
	mayCatchUp := r.WritesObjects && o.Proof.Result == prove.Wrong
	switch {
	case r.WritesObjects && o.Proof.IsOfRule:
		return fail(r, o.Proof.Reason)
	case mayCatchUp && isInGrace(&r, o.Now):
		return Action{Poll, r}
	case isNewlyRefused:
		r.Suspect = o.Proof.Suspect
		return fail(r, o.Proof.Reason)
	}
	return Action{Finish, r}
}

// awaitTakeBack is awaitObjects on the way back. The policy is cleared if the pod is still refused without its objects.
func awaitTakeBack(r store.Record, o Observation) Action {
	isStillRefused := o.Proof.HasDoubt(r.Suspect)
	mayCatchUp := isStillRefused || o.ObjectsLeft || o.Proof.Result == prove.Wrong
	switch {
	case mayCatchUp && isInGrace(&r, o.Now):
		return Action{Poll, r}
	case o.ObjectsLeft:
		r.Note("some objects could not be taken back yet")
	default:
		r.Cleared = isStillRefused
	}
	return Action{Finish, r}
}

// isInGrace notes since when something has been wrong, and reports whether caches may still catch up.
func isInGrace(r *store.Record, now time.Time) bool {
	if r.Wrong.IsZero() || r.Wrong.After(now) {
		r.Wrong = now
	}
	return now.Sub(r.Wrong) < wrongGrace
}

// delayed never fails a change, since its rollback would be held up in the same way. After
// restart.timeout it stops waiting, and leaves the journal to the daemon's next passes.
func delayed(r store.Record, o Observation) Action {
	r.Delay = finding.Clip(o.Proof.Reason, store.LongestText)
	r.Passing, r.Wrong = time.Time{}, time.Time{}
	if r.Delayed.IsZero() {
		r.Delayed = o.Now
	}
	if o.Now.Sub(r.Delayed) > r.Timeout {
		return Action{Suspend, r}
	}
	return Action{Poll, r}
}

func soak(r store.Record, o Observation) Action {
	r.Wrong = time.Time{}
	if r.Passing.IsZero() || r.Passing.After(o.Now) {
		r.Passing = o.Now
	}
	enough := Soak
	if o.Proof.Result == prove.Inconclusive {
		enough = wrongGrace // a webhook that is only catching up should not leave a doubt
	}
	if o.Now.Sub(r.Passing) < enough {
		return Action{Poll, r}
	}
	r.Cleared = r.Undoing() && o.Proof.HasDoubt(r.Suspect)
	return Action{Finish, r}
}

// stuck changes nothing more, but notices when a person has brought the node back.
func stuck(r store.Record, o Observation) Action {
	if o.Proof.Healthy() && !o.Stopped {
		return soak(r, o)
	}
	r.Passing = time.Time{}
	return Action{Suspend, r}
}

func fail(r store.Record, reason string) Action {
	r = withoutClocks(r)
	// A record with no Failure goes forward, so an empty reason would "roll back" to the revision that has failed.
	reason = finding.Clip(cmp.Or(reason, "no reason was given"), store.LongestText)
	if r.Undoing() {
		r.RollbackError = reason
		return to(store.Stuck, r)
	}
	r.Failure = reason
	return to(store.Reverting, r)
}
