package change

import (
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Task names one thing that the executor can do.
type Task string

// The tasks. Decide says when each is done.
const (
	AskToUndo         Task = "ask to undo"
	EndHolder         Task = "end the holder"
	ForgetRKE2        Task = "forget RKE2"
	ObserveChange     Task = "observe the change"
	Resume            Task = "resume"
	RememberRKE2      Task = "remember RKE2"
	TakeOnRestart     Task = "take on the restart section"
	DoChore           Task = "do a chore"
	Assess            Task = "assess"
	AskGatesToGoBack  Task = "ask the gates for the rollback"
	FindChores        Task = "find the cluster's chores"
	HearRollCall      Task = "hear a roll call"
	TakeRequest       Task = "take the cluster's request"
	EndRequest        Task = "end the cluster's request"
	JudgeParcel       Task = "judge the request's file"
	InstallParcel     Task = "install the request's file"
	Rehearse          Task = "rehearse"
	InstallDraft      Task = "install the draft"
	Retry             Task = "retry"
	ForgetFailure     Task = "forget the failure"
	LiftHold          Task = "lift the hold"
	RecordHealth      Task = "record a healthy start"
	RecordFiles       Task = "record loaded files"
	ProveFirstStart   Task = "prove the first start"
	FailProbation     Task = "record that the last change has failed"
	EndProbation      Task = "leave the failed change to a person"
	HoldPolicy        Task = "hold the policy"
	OpenRollback      Task = "open a rollback"
	UndoNothing       Task = "say that there is nothing to undo"
	StayBack          Task = "reply that there is nothing to undo"
	StayReleased      Task = "stay released"
	LetGo             Task = "release a node that has nothing of the steward's"
	ReleaseAsIs       Task = "release and keep what is in force"
	RehearseLiveFlags Task = "rehearse the live flags"
	RehearseStart     Task = "rehearse the next start"
	RememberRequest   Task = "remember the request"
	OpenChange        Task = "open a change"
	Refuse            Task = "refuse"
	StartOver         Task = "start over"
	Wait              Task = "wait"
	End               Task = "end"
)

// onlyLooks reports whether a task leaves the state as it is.
func (t Task) onlyLooks() bool { return t == ObserveChange || t == Assess || t == AskGatesToGoBack }

// LockUse is what a change that is being opened does about the cluster's lock.
type LockUse int

// The uses.
const (
	NoLock LockUse = iota
	NeedsLock
	// TriesLock goes on without the lock if that cannot be taken.
	TriesLock
)

// Step is a task, with what it is to be done on.
type Step struct {
	Task   Task
	Chore  store.Chore // for DoChore
	Action Action      // for Resume
	Lock   LockUse     // for OpenChange and OpenRollback
	Reason string      // for Refuse, EndRequest and EndProbation
}

func do(task Task) Step             { return Step{Task: task} }
func chore(name store.Chore) Step   { return Step{Task: DoChore, Chore: name} }
func refuse(reason string) Step     { return Step{Task: Refuse, Reason: reason} }
func endRequest(reason string) Step { return Step{Task: EndRequest, Reason: reason} }

// Decide says what to do next. The first case that holds wins. The engine does that step, saves the state and asks
// again with new facts, until the answer is Wait, End, StartOver or Refuse. Decide is pure; conditions.go defines its conditions.
//
// A chore is due when there is work for it, unless it has failed and is backing off. So a chore that keeps failing
// delays nothing below it. Seen and Assessed are nil in new facts, and are gathered only once a case needs them.
func Decide(intent Intent, facts Facts) Step {
	isCommand := intent.IsCommand()

	// One steward process at a time has the node, and Busy means that it is another. These work even then.
	switch {
	case facts.mustAskToUndo(intent):
		// `rollback` during a change leaves a request for whichever process drives that change.
		return do(AskToUndo)
	case facts.Busy && facts.holderIsSuspended():
		// A process that has been stopped for 30 s, as by Ctrl-Z, is killed. This pass then ends as busy, and the next takes over.
		return do(EndHolder)
	case facts.Busy && isCommand && facts.TimeLeft > -busyGrace:
		// A command waits for the node until its timeout, and a moment longer.
		return do(Wait)
	case facts.Busy:
		return do(End)
	}

	installed := facts.Installation == observe.Intact
	changing := facts.State.ChangeInProgress()
	// A change is parked for the rest of a pass once it is stuck, or RKE2 is stopped or held up.
	drivesChange := changing && installed && !facts.ChangeIsParked
	// Files for RKE2's first start need no running node, so a tree and the pass at boot can finish their change.
	needsLiveNode := changing && !facts.State.Journal.Staged
	// A draft stands in for the policy until it is installed, and nothing else is done on its word.
	judgesDraft := facts.judgesDraft(intent)
	keepsHouse := installed && !changing && !judgesDraft
	// A rollback that is yet to begin comes before all upkeep, unless it waits. A command leaves even a repair to the daemon.
	rollsBack := intent.Kind == store.Rollback && !facts.begun()
	skipsRepair := rollsBack && isCommand

	// These go by the node's own files, and come first since the API server may be down.
	switch {
	case facts.Installation == observe.Gone:
		return do(ForgetRKE2)
	case facts.intentIsOutdated(intent):
		// The daemon has taken or ended a request of the cluster's, or a probation has failed or ended.
		return do(StartOver)
	case facts.requestHasFailed():
		// This comes before the report and the freeing of the lock, so that the next node sees it.
		return endRequest("")
	case facts.GivenUp != "" && intent.Request != nil:
		return endRequest(facts.GivenUp)
	case facts.GivenUp != "":
		return refuse(facts.GivenUp)
	case !installed && isCommand:
		return refuse(facts.Missing + ", so nothing was changed; see `rke2-steward status`")
	case intent.AtBoot && (needsLiveNode || !installed):
		// AtBoot is one extra pass as the daemon starts, which RKE2 waits for. Its first ordinary pass follows.
		return do(End)
	case needsLiveNode && !facts.Live:
		return refuse("this tree is of a node in the middle of a change, which only the node itself can finish")
	case drivesChange && facts.Seen == nil:
		return do(ObserveChange)
	case drivesChange && facts.clusterChore(intent) != "":
		// A change with no restart writes its objects before its proof, with the chores and their back-off.
		return chore(facts.clusterChore(intent))
	case drivesChange:
		// A change in progress is always finished first, whoever opened it and whatever the policy says now.
		// Next takes it one phase on: commit, restart, prove, or else roll back.
		return Step{Task: Resume, Action: Next(*facts.State.Journal, *facts.Seen)}
	case keepsHouse && facts.SeesRKE2First:
		// From now on, a node without RKE2 is one from which it was uninstalled.
		return do(RememberRKE2)
	case keepsHouse && !skipsRepair && facts.isDue(store.RepairBlock, intent):
		// A block that was lost or edited is put back, with no restart.
		return chore(store.RepairBlock)
	case intent.AtBoot && !facts.BeforeFirstStart:
		return do(End)
	case keepsHouse && facts.isDue(store.NoteHandEdits, intent):
		return chore(store.NoteHandEdits)
	case facts.Assessed == nil:
		// Assess reads the cluster, checks the node's health, plans the policy and asks the gates.
		return do(Assess)
	case facts.mustAskGatesToGoBack(intent):
		// A rollback waits only for its turn, and only on a node that still serves.
		return do(AskGatesToGoBack)
	case !facts.HasAllChores:
		return do(FindChores)
	case facts.mustHearRollCall(intent):
		// The files may have been read before the roll call was made. They are read again, and then the report answers it.
		return do(HearRollCall)
	case changing && facts.isDue(store.PublishReport, intent):
		return chore(store.PublishReport)
	case changing && facts.isDue(store.SettleLock, intent):
		// A change that is stuck halts its policy on the other servers, and keeps the lock.
		return chore(store.SettleLock)
	case changing || !installed:
		// Only a person, or RKE2 itself, can get this any further.
		return do(End)
	}

	planned := facts.Plan

	if judgesDraft {
		switch {
		case facts.Policy != "" && facts.needsRehearsal(intent):
			return do(Rehearse)
		case planned.HasErrors:
			return do(End)
		case facts.Policy == "":
			return refuse(intent.Draft.Name + " is empty, so it was not installed")
		}
		return do(InstallDraft)
	}

	// A component has exited soon after a change was proven. The daemon's next intent is to undo that change.
	if !isCommand && facts.failsProbation() {
		return do(FailProbation)
	}
	if !isCommand && facts.hasOutlivedFailure() {
		return Step{Task: EndProbation, Reason: "the node is healthy again"}
	}

	// A request of the cluster's is taken once, and is judged again at every pass until it has ended.
	if facts.hasNewRequest(intent) {
		return do(TakeRequest)
	}
	if obstacle := facts.obstacleTo(intent.Request); obstacle != "" {
		return endRequest(obstacle)
	}
	if facts.HasNothingToLoad {
		return endRequest("")
	}

	// These bring the steward's memory up to date, and start the way back.
	switch {
	case facts.asksForRetry(intent):
		// `apply --retry`, or `apply` on a released node, ends the hold here and the policy's halts everywhere.
		return do(Retry)
	case facts.RetryAsked:
		// Someone has done that on another node, for the policy that failed here.
		return do(ForgetFailure)
	case facts.heldPolicyHasChanged():
		// The hold ends. The failure stays on record, and so the halt on the other servers does too.
		return do(LiftHold)
	case facts.hasNewHealthyStart():
		// Whoever caused this start, its files are now what a rollback goes back to.
		return do(RecordHealth)
	case facts.isProvenAnew():
		// A proof has passed where the last one was inconclusive, or was of an API server that the kubelet has since replaced.
		return do(RecordHealth)
	case facts.HasLoadedFiles:
		// A file that a component has loaded with no restart of RKE2 is no longer pending, and is what a rollback goes back to.
		return do(RecordFiles)
	case facts.firstStartFails():
		// A policy that was in place before RKE2 ever ran gets a journal, which proves it or rolls it back.
		return do(ProveFirstStart)
	case facts.changeVanished():
		// The change that a rollback meant to undo was given up by itself. All that is left is to keep it from coming back.
		return do(HoldPolicy)
	case facts.canRollBackNow(intent):
		return decideRollback(intent, facts)
	case intent.Kind == store.Release && !facts.begun() && (intent.Keep || !planned.Changes):
		return decideRelease(intent, facts)
	case facts.mayTakeOnRestart(intent):
		// The restart section in force decides when another takes its place. It goes on applying if the file is deleted.
		return do(TakeOnRestart)
	}

	// These bring the cluster up to date with this node.
	switch {
	case facts.clusterChore(intent) != "":
		return chore(facts.clusterChore(intent))
	case intent.awaitsFile() && facts.Cluster != nil:
		// This comes after the report, which tells the command that the request has been taken.
		return decideDelivery(intent)
	case facts.isDue(store.TidyUp, intent):
		// Files of old revisions are deleted.
		return chore(store.TidyUp)
	case !intent.By.IsPerson() && facts.mayRehearseAgain():
		// A rehearsal that could not run is tried once an hour, to end the warning about it.
		return do(RehearseLiveFlags)
	}

	// These make the planned change. A plan changes nothing if the policy is live, held or missing.
	gatesAreOpen := len(facts.Waits) == 0
	switch {
	case rollsBack && facts.mustAskForTurn(intent):
		return do(RememberRequest)
	case rollsBack:
		// The rollback waits for its turn.
	case planned.HasErrors && facts.mayChange(intent) && facts.needsRehearsal(intent):
		// A change that only lacks an acceptance is rehearsed too, so that a person sees all that they would accept.
		return do(Rehearse)
	case !planned.Changes || planned.HasErrors || !facts.mayChange(intent):
		// There is nothing to do; or the plan has errors, a failed rehearsal among them; or a command has had its one change.
	case facts.mustRememberRequest(intent):
		// The daemon honours a person's acceptance, and asks for the turn that their command waits for.
		return do(RememberRequest)
	case facts.needsRehearsal(intent) && facts.inputsStandStill():
		// A change is rehearsed while it waits, so that a fault shows long before the window opens.
		return do(Rehearse)
	case !gatesAreOpen:
		// The change waits: for files that are still being written, a pause, a halt, restart.mode, a window, or another server.
	case !planned.Restart:
		return do(OpenChange)
	case !facts.isBackingOff(store.TakeLock, intent):
		return Step{Task: OpenChange, Lock: NeedsLock}
	}

	// A command waits for a gate that may open in time. The daemon always ends its pass, and is woken for the next.
	if isCommand && facts.isWorthWaiting(intent) {
		return do(Wait)
	}
	// A request of the cluster's stays open for as long as a command would wait.
	if intent.Request != nil && !facts.requestMayGoOn(intent) {
		return endRequest("")
	}
	// With nothing else to do, the daemon finds out whether the pending edits would get through a reboot.
	if !intent.By.IsPerson() && facts.HasUntriedStart {
		return do(RehearseStart)
	}
	return do(End)
}

func decideDelivery(intent Intent) Step {
	if intent.Request.Kind == store.Plan {
		return do(JudgeParcel)
	}
	return do(InstallParcel)
}

// decideRollback is for a rollback that has nothing to wait for.
func decideRollback(intent Intent, facts Facts) Step {
	back := facts.Back
	isLockFree := facts.Cluster != nil && facts.Cluster.Lock.Holder == ""
	switch {
	case back.Obstacle != "" && intent.undoesFailedChange():
		return Step{Task: EndProbation, Reason: back.Obstacle}
	case back.Obstacle != "":
		return refuse(back.Obstacle)
	case !back.Changes && intent.Request != nil:
		return do(StayBack)
	case !back.Changes && !back.RestoresFiles:
		return do(UndoNothing)
	case back.AwaitsTurn:
		return Step{Task: OpenRollback, Lock: NeedsLock}
	case back.Restart && isLockFree:
		// The node is down already. The lock only keeps the others from restarting meanwhile.
		return Step{Task: OpenRollback, Lock: TriesLock}
	}
	return do(OpenRollback)
}

// decideRelease is for a release that leaves what RKE2 runs as it is.
func decideRelease(intent Intent, facts Facts) Step {
	switch {
	case facts.State.Released():
		return do(StayReleased)
	case intent.Keep:
		return do(ReleaseAsIs)
	}
	return do(LetGo)
}

// clusterChore is the first chore that is due to bring the cluster up to date with this node, or "".
func (f Facts) clusterChore(intent Intent) store.Chore {
	switch {
	case f.isDue(store.PublishReport, intent):
		// The report on the Node goes first, so that the next holder of the lock sees it. If it is refused, the lock is freed all the same.
		return store.PublishReport
	case f.isDue(store.SettleLock, intent):
		// One update of the Lease frees the lock, if this node holds it, and halts a policy that has failed here.
		return store.SettleLock
	case f.isDue(store.ServeWorkers, intent):
		// A server hands out the workers' turns.
		return store.ServeWorkers
	case f.isDue(store.AddObjects, intent):
		return store.AddObjects
	case f.isDue(store.ChangeObjects, intent) && f.Cluster.Lock.Holder == "":
		// Labels and other objects are changed or removed once every server runs this policy. The chore takes the free lock for that.
		return store.ChangeObjects
	}
	return ""
}
