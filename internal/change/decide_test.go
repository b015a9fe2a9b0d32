package change

import (
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// A question is what Decide is asked. A given changes one thing about it.
type (
	question struct {
		Intent Intent
		Facts
	}
	given = func(*question)
)

// atRest is the daemon on a healthy server, whose policy is live.
func atRest() question {
	now := time.Unix(1e9, 0)
	return question{Routine(), Facts{
		State: &store.State{Current: deploy.Deployment{Policy: "live", Revision: "r1", Proven: now}},
		Now:   now, Live: true, Installation: observe.Intact, HasAllChores: true,
		Chores:  map[store.Chore]string{},
		Cluster: &kube.Cluster{},
		Assessed: &Assessed{
			Up: true, Verified: true, Running: "r1", Policy: "live",
			Health: prove.Verdict{Result: prove.Passed},
			Status: &status.Status{State: status.Live},
		},
	}}
}

func typed(kind store.Kind) given {
	return func(q *question) { q.Intent, q.TimeLeft = intent(kind), time.Minute }
}

func requested(kind store.Kind) given {
	return func(q *question) {
		typed(kind)(q)
		q.Intent.Request = &store.Request{ID: "a", Kind: kind, Made: q.Now, Expires: q.Now.Add(time.Hour)}
		q.State.Take(*q.Intent.Request, "")
		q.Cluster.Self.Request = q.Intent.Request
	}
}

func hasWork(name store.Chore) given { return func(q *question) { q.Chores[name] = sameWork } }

func backsOff(name store.Chore) given {
	return func(q *question) {
		q.Chores[name] = sameWork
		q.State.Setbacks = map[store.Chore]store.Backoff{name: {Work: sameWork, Until: q.Now.Add(time.Minute)}}
	}
}

func waitsFor(name gate.Name) given {
	return func(q *question) {
		q.Waits = append(q.Waits, gate.Verdict{Gate: name})
		q.Status = &status.Status{State: status.Waiting, Waits: q.Waits}
	}
}

func TestDecide(t *testing.T) {
	var (
		apply, rollback, release = typed(store.Apply), typed(store.Rollback), typed(store.Release)

		busy        = func(q *question) { q.Busy = true }
		tree        = func(q *question) { q.Live = false }
		atBoot      = func(q *question) { q.Intent.AtBoot = true }
		missing     = func(q *question) { q.Installation = observe.Missing }
		unassessed  = func(q *question) { q.Assessed = nil }
		changing    = func(q *question) { q.State.Journal = &store.Record{Phase: store.Preparing, Began: q.Now} }
		staged      = func(q *question) { q.State.Journal.Staged = true }
		seen        = func(q *question) { q.Seen = &Observation{} }
		parked      = func(q *question) { q.ChangeIsParked = true }
		givenUp     = func(q *question) { q.GivenUp = "no space" }
		draft       = func(q *question) { q.Intent.Draft = &observe.Draft{} }
		newObjects  = func(q *question) { q.Plan.Changes = true }
		newRevision = func(q *question) { q.Plan.Changes, q.Plan.Restart, q.Plan.IsRehearsed = true, true, true }
		unrehearsed = func(q *question) { q.Plan.RehearsalInputs = "new" }
		hasErrors   = func(q *question) { q.Plan.HasErrors, q.Plan.HasFaults = true, true }
		unaccepted  = func(q *question) { q.Plan.HasErrors = true }
		lockIsTaken = func(q *question) { q.Cluster.Lock.Holder = "other" }
		exited      = func(q *question) { q.Health.Result = prove.Failed }
		unhealthy   = func(q *question) { q.Health.Result = prove.Pending }
		worker      = func(q *question) { q.Role = rke2.Worker }
		wayBack     = func(q *question) { q.Back = &WayBack{Planned: Planned{Changes: true, Restart: true}} }
		nothingBack = func(q *question) { q.Back = &WayBack{} }
		silent      = func(q *question) { q.Back.IsSilent = true }
		awaitsTurn  = func(q *question) { q.Back.AwaitsTurn = true }
		asking      = func(q *question) { q.State.Asking.Until = q.Now.Add(store.AskingFor) }
	)
	row := func(want Step, givens ...given) func() (Step, Step) {
		return func() (Step, Step) {
			q := atRest()
			for _, change := range givens {
				change(&q)
			}
			return Decide(q.Intent, q.Facts), want
		}
	}
	for name, decide := range map[string]func() (got, want Step){
		"at rest": row(do(End)),

		"a rollback reaches a busy node":  row(do(AskToUndo), rollback, changing, busy),
		"a suspended holder":              row(do(EndHolder), busy, func(q *question) { q.Holder.Silent = suspendedAfter }),
		"a command waits for a busy node": row(do(Wait), apply, busy),
		"the daemon does not":             row(do(End), busy),

		"RKE2 is gone":        row(do(ForgetRKE2), changing, func(q *question) { q.Installation = observe.Gone }),
		"a request was taken": row(do(StartOver), func(q *question) { q.State.Take(store.Request{ID: "a"}, "") }),
		"a failed request ends before the lock is freed": row(do(EndRequest), requested(store.Apply), hasWork(store.SettleLock), func(q *question) {
			q.State.Log(store.Event{By: q.Intent.Request.Actor(), Outcome: store.RolledBack})
		}),
		"a request was given up":                    row(do(EndRequest), requested(store.Rollback), givenUp),
		"a command was given up":                    row(do(Refuse), rollback, givenUp),
		"a command with no RKE2":                    row(do(Refuse), apply, missing),
		"boot waits for no change":                  row(do(End), atBoot, changing),
		"but for one that is staged":                row(do(ObserveChange), atBoot, changing, staged),
		"a tree in mid-change":                      row(do(Refuse), apply, tree, changing),
		"a tree finishes a staged change":           row(do(ObserveChange), apply, tree, changing, staged),
		"a change is observed":                      row(do(ObserveChange), changing, unassessed),
		"its objects go first":                      row(chore(store.AddObjects), changing, seen, hasWork(store.AddObjects)),
		"unless they are refused":                   row(do(Resume), changing, seen, backsOff(store.AddObjects)),
		"it comes before a repair and a new policy": row(do(Resume), changing, seen, hasWork(store.RepairBlock), newRevision),
		"RKE2 is first seen":                        row(do(RememberRKE2), func(q *question) { q.SeesRKE2First = true }),
		"a repair needs no cluster":                 row(chore(store.RepairBlock), atBoot, unassessed, hasWork(store.RepairBlock)),
		"a rollback skips it":                       row(do(Assess), rollback, unassessed, hasWork(store.RepairBlock)),
		"boot assesses nothing":                     row(do(End), atBoot, unassessed),
		"but before a first start":                  row(do(Assess), atBoot, unassessed, func(q *question) { q.BeforeFirstStart = true }),
		"hand edits":                                row(chore(store.NoteHandEdits), unassessed, hasWork(store.NoteHandEdits)),
		"chores are found":                          row(do(FindChores), func(q *question) { q.HasAllChores = false }),
		"a stuck change reports":                    row(chore(store.PublishReport), changing, parked, hasWork(store.PublishReport), hasWork(store.SettleLock)),
		"and halts its policy":                      row(chore(store.SettleLock), changing, parked, hasWork(store.SettleLock)),
		"and does no more":                          row(do(End), changing, parked, newRevision),
		"a roll call":                               row(do(HearRollCall), func(q *question) { q.Cluster.Self.RollCall = "a" }),

		"a draft with errors": row(do(End), apply, draft, hasErrors),
		"an empty draft":      row(do(Refuse), apply, draft, func(q *question) { q.Policy = "" }),
		"a draft that lacks an acceptance is rehearsed": row(do(Rehearse), apply, draft, newRevision, unrehearsed, unaccepted),
		"a draft is rehearsed":                          row(do(Rehearse), apply, draft, newRevision, unrehearsed),
		"and then installed":                            row(do(InstallDraft), apply, draft, newRevision),

		"a new request":        row(do(TakeRequest), newRevision, func(q *question) { q.IsRequested = true }),
		"of another policy":    row(do(EndRequest), requested(store.Apply), newRevision, func(q *question) { q.Mismatch = "another" }),
		"a request waits":      row(do(End), requested(store.Apply), newRevision, waitsFor(gate.Lock)),
		"and has nothing left": row(do(EndRequest), requested(store.Apply)),

		"a retry":               row(do(Retry), apply, func(q *question) { q.Intent.Retry = true }),
		"a retry elsewhere":     row(do(ForgetFailure), func(q *question) { q.RetryAsked = true }),
		"a held policy changes": row(do(LiftHold), func(q *question) { q.State.HoldBack("old") }),
		"a new start":           row(do(RecordHealth), newRevision, func(q *question) { q.Verified = false }),
		"a new proof":           row(do(RecordHealth), func(q *question) { q.NeedsNewProof = true }),
		"a reloaded file":       row(do(RecordFiles), func(q *question) { q.HasLoadedFiles = true }),
		"a first start fails":   row(do(ProveFirstStart), exited, func(q *question) { q.State.Current.Proven = time.Time{} }),
		"a change has vanished": row(do(HoldPolicy), rollback, func(q *question) { q.Stage = Undoing }),
		"a new restart section": row(do(TakeOnRestart), func(q *question) { q.HasNewRestart = true }),

		"a rollback needs a turn":        row(do(AskGatesToGoBack), rollback, wayBack),
		"also if broken and serving":     row(do(AskGatesToGoBack), rollback, wayBack, exited),
		"and in a hiccup":                row(do(AskGatesToGoBack), rollback, wayBack, unhealthy, silent),
		"but not after it":               row(Step{Task: OpenRollback, Lock: TriesLock}, rollback, wayBack, unhealthy, silent, func(q *question) { q.Back.SilentFor = longestHiccup }),
		"nor if the API server exited":   row(do(OpenRollback), rollback, wayBack, exited, silent, lockIsTaken),
		"nor if RKE2 is stopped":         row(do(OpenRollback), rollback, wayBack, lockIsTaken, func(q *question) { q.Up = false }),
		"nor with no other server":       row(do(OpenRollback), rollback, wayBack, func(q *question) { q.Cluster = nil }),
		"nor on a lone worker":           row(do(OpenRollback), rollback, wayBack, worker, lockIsTaken),
		"a worker of many needs a turn":  row(do(AskGatesToGoBack), requested(store.Rollback), wayBack, worker, func(q *question) { q.Cluster.Self.Ready = true }),
		"a rollback comes before chores": row(Step{Task: OpenRollback, Lock: NeedsLock}, rollback, wayBack, awaitsTurn, hasWork(store.PublishReport)),
		"it asks for its turn":           row(do(RememberRequest), rollback, wayBack, awaitsTurn, waitsFor(gate.Lock)),
		"and waits for it":               row(do(Wait), rollback, wayBack, awaitsTurn, waitsFor(gate.Lock), asking),
		"there is no way back":           row(do(Refuse), rollback, nothingBack, func(q *question) { q.Back.Obstacle = "none" }),
		"there is nothing to undo":       row(do(UndoNothing), rollback, nothingBack),
		"nor for the cluster":            row(do(StayBack), requested(store.Rollback), nothingBack),
		"only an edit is undone":         row(do(OpenRollback), rollback, nothingBack, func(q *question) { q.Back.RestoresFiles = true }),

		"a release of nothing": row(do(LetGo), release),
		"a release as is":      row(do(ReleaseAsIs), release, newRevision, func(q *question) { q.Intent.Keep = true }),
		"a second release":     row(do(StayReleased), release, func(q *question) { q.State.Release() }),

		"the report goes before the lock": row(chore(store.PublishReport), hasWork(store.PublishReport), hasWork(store.SettleLock)),
		"unless it is refused":            row(chore(store.SettleLock), backsOff(store.PublishReport), hasWork(store.SettleLock), newRevision),
		"workers are served":              row(chore(store.ServeWorkers), hasWork(store.ServeWorkers)),
		"additions need no lock":          row(chore(store.AddObjects), hasWork(store.AddObjects), lockIsTaken),
		"other changes take it":           row(chore(store.ChangeObjects), hasWork(store.ChangeObjects)),
		"if it is free":                   row(chore(store.TidyUp), hasWork(store.ChangeObjects), lockIsTaken, hasWork(store.TidyUp)),
		"the rehearsal is tried again": row(do(RehearseLiveFlags), func(q *question) {
			q.State.Rehearsal.Result, q.SinceRehearsal = rehearse.Unavailable, rehearsalInterval
		}),

		"a plan with errors":           row(do(End), newRevision, unrehearsed, hasErrors),
		"one that lacks an acceptance": row(do(Rehearse), newRevision, unrehearsed, unaccepted),
		"which then goes no further":   row(do(End), newRevision, unaccepted),
		"a command has had its change": row(do(End), apply, newRevision, func(q *question) { q.Stage = Begun }),
		"an acceptance is remembered":  row(do(RememberRequest), apply, newRevision, func(q *question) { q.Intent.Accept, q.Plan.Acceptance.Inputs = true, "new" }),
		"a rehearsal before the turn":  row(do(Rehearse), apply, newRevision, unrehearsed, waitsFor(gate.Lock)),
		"not of files being written":   row(do(End), newRevision, unrehearsed, waitsFor(gate.Settling)),
		"a command asks for its turn":  row(do(RememberRequest), apply, newRevision, waitsFor(gate.Lock)),
		"not before its window":        row(do(Wait), apply, newRevision, waitsFor(gate.Lock), waitsFor("window")),
		"objects need no lock":         row(do(OpenChange), newObjects, backsOff(store.TakeLock)),
		"a restart does":               row(Step{Task: OpenChange, Lock: NeedsLock}, newRevision),
		"and backs off for it":         row(do(End), newRevision, backsOff(store.TakeLock)),
	} {
		t.Run(name, func(t *testing.T) {
			got, want := decide()
			equal(t, "the task", got.Task, want.Task)
			equal(t, "the chore", got.Chore, want.Chore)
			equal(t, "the use of the lock", got.Lock, want.Lock)
		})
	}
}
