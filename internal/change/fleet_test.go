package change

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	done      = store.RequestDone
	unchanged = store.RequestUnchanged
	declined  = store.RequestDeclined
	failed    = store.RequestFailed

	oftenEnough = "restart: {maxPerHour: 100}\n"
)

var (
	acceptAll   = store.Ask{Kind: store.Apply, Accept: true}
	restartAll  = store.Ask{Kind: store.Restart}
	rollAllBack = store.Ask{Kind: store.Rollback}
)

func (w *world) restarts() (all []int) {
	for _, m := range w.machines {
		all = append(all, m.restarts)
	}
	return all
}

func TestOneCommandAcceptsAChangeEverywhereAndAnotherRollsItBack(t *testing.T) {
	w := liveEverywhere(t, 3, 2, pinned+oftenEnough)
	before := w.servers[0].config()
	w.saveEverywhere(pinned + oftenEnough + riskyArgs + mirror)
	w.settle()
	w.servers[1].is("refused")

	accept := w.servers[2].beginAsking(acceptAll, time.Hour)
	equal(t, "servers down at once", w.mostDownUntil(w.servers, func() bool { return accept.ended }), 1)
	accept.gives(fleet.Succeeded, done, done, done, unchanged, unchanged)
	for _, m := range w.machines {
		m.is("live")
		contains(t, string(m.lastEvent().By), "user test on server-3 (request R1)")
	}

	back := w.servers[0].beginAsking(rollAllBack, time.Hour)
	equal(t, "nodes down at once", w.mostDownUntil(w.machines, func() bool { return back.ended }), 1)
	back.gives(fleet.Succeeded, done, done, done, done, done)
	w.settle()
	for _, m := range w.machines {
		m.is("held")
		equal(t, "the request is still on the Node", w.api.node(m).Request != nil, false)
	}
	equal(t, "config.yaml", w.servers[0].config(), before)
	if w.workers[0].began.Before(w.servers[2].began) {
		t.Error("a worker went before a server")
	}

	w.servers[0].ask(rollAllBack).gives(fleet.Succeeded, unchanged, unchanged, unchanged, unchanged, unchanged)
	w.servers[0].ask(acceptAll).gives(fleet.Failed, declined, declined, declined, declined, declined).says("held")
	w.servers[0].ask(store.Ask{Kind: store.Apply, Accept: true, Retry: true}).gives(fleet.Succeeded, done, done, done, done, done)
}

func TestARollbackToARevisionTakesEachNodeToItsOwnRenderingOfThatPolicy(t *testing.T) {
	w := liveEverywhere(t, 1, 1, pinned+mirror+oftenEnough)
	server, worker := w.servers[0], w.workers[0]
	revision, config := server.state().Current.Revision, worker.config()
	for _, host := range []string{"second", "third"} {
		w.saveEverywhere(pinned + oftenEnough + strings.Replace(mirror, "cache", host, 1))
		w.settle()
	}
	server.ask(store.Ask{Kind: store.Rollback, Revision: string(revision[:5])}).gives(fleet.Succeeded, done, done)
	equal(t, "the worker's config", worker.config(), config)
	server.ask(store.Ask{Kind: store.Rollback, Revision: deploy.NoRevision}).gives(fleet.Succeeded, done, done)
	equal(t, "the server's config", server.config(), originalConfig)
}

func TestARollbackInTheMiddleOfARolloutKeepsThePolicyFromTheOtherServers(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	before := w.servers[0].config()
	w.saveEverywhere(withTTL(2))
	w.until("a server has restarted", func() bool { return w.servers[0].restarts+w.servers[1].restarts+w.servers[2].restarts == 4 })
	back := w.servers[0].ask(rollAllBack)
	equal(t, "the ending", back.summary.Ending, fleet.Succeeded)
	w.settle()
	total := 0
	for _, m := range w.servers {
		m.is("held")
		equal(t, "config.yaml", m.config(), before)
		total += m.restarts
	}
	equal(t, "restarts", total, 3+2)
}

func TestARollbackReachesTheWorkersThroughAPause(t *testing.T) {
	w := liveEverywhere(t, 1, 2, mirror)
	w.api.rollout = encoded(kube.Rollout{Paused: "someone"})
	w.servers[0].ask(acceptAll).says("no node was asked", "paused")
	w.servers[0].ask(rollAllBack).gives(fleet.Succeeded, done, done, done)
}

func TestARestartThatFailsOnOneNodeIsBegunOnNoOther(t *testing.T) {
	for name, c := range map[string]struct{ servers, workers int }{"server": {3, 1}, "worker": {1, 3}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, c.servers, c.workers)
			for _, m := range w.machines {
				if strings.HasPrefix(m.name, name) {
					m.edit("", fatalEdit)
				}
			}
			// The nodes stop by themselves, even if the command is gone.
			restart := w.servers[0].beginAsking(restartAll, time.Hour)
			w.until("all are asked", func() bool { return len(w.asked) == len(w.machines) })
			restart.kill()
			w.wait(20 * time.Minute)
			total := 0
			for _, m := range w.machines {
				if strings.HasPrefix(m.name, "worker") || name == "server" {
					total += m.restarts
				}
			}
			equal(t, "restarts", total, 2)
		})
	}
}

func TestTheSummaryNamesTheNodeOnWhichARequestFailed(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.servers[0].edit("", fatalEdit)
	w.servers[0].ask(restartAll).gives(fleet.Failed, failed, declined).says(fatalWords)
}

func TestARequestIsActedOnOnceWhereverTheDaemonIsKilled(t *testing.T) {
	for effects := 1; ; effects++ {
		w := liveEverywhere(t, 1, 0, pinned)
		m, count := w.servers[0], 0
		w.after = func(e effect) error {
			if e.kind != apiRead && w.running == m.daemon {
				if count++; count == effects {
					w.running.kill()
				}
			}
			return nil
		}
		restart := m.ask(restartAll).gives(fleet.Succeeded, done)
		w.after = nil
		restarts := m.restarts

		// Someone puts an old request back.
		m.ask(acceptAll)
		w.api.nodes[m.name].request = encoded(restart.request)
		m.wake()
		w.settle()
		equal(t, "changes", len(m.state().ChangesFor(restart.request)), 1)
		equal(t, "restarts", m.restarts, restarts)
		if count < effects || t.Failed() {
			return
		}
	}
}

func TestANodeDoesNotActOnARequestThatIsForgedExpiredOrForAnotherPolicy(t *testing.T) {
	for name, spoil := range map[string]func(*store.Request, *nodeObject){
		"it is not signed":     func(_ *store.Request, object *nodeObject) { object.isForged = true },
		"has expired":          func(request *store.Request, _ *nodeObject) { request.Expires = request.Made.Add(-time.Second) },
		"by this node's clock": func(request *store.Request, _ *nodeObject) { request.Made = request.Made.Add(time.Hour) },
		"is not that of":       func(request *store.Request, _ *nodeObject) { request.Policy = "another" },
		"does not know such":   func(request *store.Request, _ *nodeObject) { request.Kind = store.Uninstall },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			m.save(pinned + riskyArgs)
			request := store.Request{ID: "x", Kind: store.Apply, Accept: true, Policy: deploy.PolicyDigest(m.policyDigest()), Made: m.Now(), Expires: m.Now().Add(2 * time.Hour)}
			spoil(&request, w.api.nodes[m.name])
			w.api.nodes[m.name].request = encoded(request)
			w.settle()
			m.is("refused")
			reply := w.api.node(m).ReplyTo("x")
			equal(t, "the result", reply.Result, declined)
			contains(t, reply.Reason, name)
		})
	}
}

func TestAnAcceptanceFromAnotherNodeCoversOnlyThePolicy(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	w.saveEverywhere(pinned + riskyArgs)
	w.servers[1].edit("first-token", "second-token")
	w.servers[0].ask(acceptAll).gives(fleet.Failed, done, declined, done).says("covers only the policy", "token")
	w.settle()
	w.servers[1].is("refused")
	equal(t, "the history's last line", w.servers[1].lastEvent().Outcome, store.Declined)
}

func TestNoNodeIsAskedToApplyAPolicyThatAServerLacks(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	w.servers[0].save(pinned + riskyArgs)
	w.servers[0].ask(acceptAll).says("no node was asked", "is not on server-2, server-3")
	equal(t, "restarts", w.restarts(), []int{1, 1, 1})
}

func TestAnAcceptanceEndsWithItsRequest(t *testing.T) {
	for name, end := range map[string]func(*clusterCommand){
		"expired":     func(c *clusterCommand) { c.kill() },
		"interrupted": func(c *clusterCommand) { c.cancel() },
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, pinned)
			w.saveEverywhere(pinned + riskyArgs)
			w.settle()
			w.servers[2].powerOff()
			accept := w.servers[0].beginAsking(acceptAll, 10*time.Minute)
			w.wait(time.Minute)
			w.servers[0].is("waiting", "server-3 is down")
			end(accept)
			w.wait(map[string]time.Duration{"expired": 10 * time.Minute, "interrupted": time.Minute}[name])
			w.servers[2].powerOn()
			w.settle()
			equal(t, "restarts", w.restarts(), []int{1, 1, 1})
		})
	}
}

func TestARequestSentFromEveryServerAtOnceIsCarriedOutOnce(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	var commands []*clusterCommand
	for _, m := range w.servers {
		commands = append(commands, m.beginAsking(restartAll, time.Hour))
	}
	refusals := ""
	for _, c := range commands {
		if c.await().err != nil {
			refusals += c.err.Error()
		}
	}
	equal(t, "refusals", strings.Count(refusals, "is under way"), 2)
	equal(t, "restarts", w.restarts(), []int{2, 2, 2})
}

func TestNodesThatCannotTakeARequestAreNamedAndNotWaitedFor(t *testing.T) {
	w := newWorld(t, 1, 3, 4)
	w.workers[0].optedOut = true
	w.workers[0].stopDaemon()
	w.workers[0].startDaemon()
	w.saveEverywhere(pinned + mirror)
	w.settle()
	w.workers[1].signOff(kube.DaemonStopped)
	w.workers[2].signOff(kube.DaemonRemoved)
	w.servers[2].stopDaemon() // It was killed, and says nothing.

	began := w.elapsed
	restart := w.servers[0].ask(restartAll)
	restart.gives(fleet.Failed, done, done, fleet.Unable, fleet.Unable, fleet.Unable, fleet.Skipped, done)
	restart.says("has not answered", "opted out", "daemon is not running", "was removed")
	if took := w.elapsed - began; took > 4*time.Minute {
		t.Errorf("it took %s", took)
	}
}

func (m *machine) signOff(daemon kube.DaemonState) {
	m.stopDaemon()
	if err := m.newEngine("sign-off").SignOff(context.Background(), daemon); err != nil {
		m.world.t.Fatal(err)
	}
}

func TestEachKindOfNodeShowsAsWhatItIs(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	m := w.servers[0]
	shows := func(state string) {
		t.Helper()
		equal(t, "the state", string(fleet.StandingOf(w.api.node(m)).State), state)
	}
	shows("no-policy")
	equal(t, "it counts as a server with a policy", w.api.node(m).Report != nil, false)
	w.saveEverywhere(pinned)
	w.settle()
	m.signOff(kube.DaemonStopped)
	m.run(intent(store.Restart))
	shows("daemon-stopped")
	m.startDaemon()
	w.settle()
	shows("live")
	m.signOff(kube.DaemonRemoved)
	shows("removed")

	// The others no longer wait for it to agree.
	w.saveAccepted(baseline, w.servers[1:]...)
	w.settle()
	equal(t, "the selector", w.selector("test"), "")
}

func (m *machine) waitEnds(ending fleet.Ending) *clusterCommand {
	m.world.t.Helper()
	wait := m.beginWaiting(10 * time.Minute).await()
	equal(m.world.t, "the ending", wait.rollout.Ending, ending)
	return wait
}

func TestAWaitBelievesNoReportFromBeforeTheFilesWereSaved(t *testing.T) {
	w := liveEverywhere(t, 3, 1, pinned+oftenEnough)
	worker := w.workers[0]
	worker.save(mirror + oftenEnough)
	worker.daemon.suspend()
	wait := w.servers[0].beginWaiting(10 * time.Minute)
	w.wait(time.Minute)
	equal(t, "it has ended", wait.ended, false)
	worker.daemon.suspended = false
	equal(t, "the ending", wait.await().rollout.Ending, fleet.Succeeded)
	equal(t, "the worker's restarts", worker.restarts, 1)

	w.saveEverywhere(pinned + oftenEnough + mirror + fatalArgs)
	w.servers[1].waitEnds(fleet.Failed).says("held", "this policy failed on server-", fatalWords)
	w.saveEverywhere(withTTL(2) + oftenEnough + mirror)
	w.servers[1].waitEnds(fleet.Succeeded)
	for _, m := range w.machines {
		m.is("live")
	}
}

func TestARollCallIsAnsweredOnlyOnFilesThatWereReadAfterIt(t *testing.T) {
	w, m := liveOn(t, pinned)
	// The file is saved, and the roll is called, between the daemon's reading of the files and of the cluster.
	w.fault = func(e effect) error {
		if object := w.api.nodes[m.name]; e.what == "Lease" && object.rollCall == "" {
			m.save(pinned + riskyArgs)
			object.rollCall = "call"
		}
		return nil
	}
	m.wake()
	w.until("it is answered", func() bool { return w.api.node(m).Report.RollCall == "call" })
	equal(t, "the state", w.api.node(m).Report.State, "refused")
}

func TestAWaitEndsAsSoonAsOnlyAPersonCanHelp(t *testing.T) {
	for words, trouble := range map[string]func(*world){
		"refused":               func(w *world) { w.saveEverywhere(pinned + riskyArgs) },
		"manual":                func(w *world) { w.saveEverywhere(withTTL(2) + manual) },
		"daemon is not running": func(w *world) { w.workers[0].signOff(kube.DaemonStopped) },
		"failed on worker-":     func(w *world) { w.workers[0].save(fatalMirror); w.workers[1].save(fatalMirror) },
	} {
		t.Run(words, func(t *testing.T) {
			w := liveEverywhere(t, 1, 2, pinned)
			trouble(w)
			began := w.elapsed
			w.servers[0].waitEnds(fleet.Failed).says(words)
			if took := w.elapsed - began; took > 3*time.Minute {
				t.Errorf("it took %s", took)
			}
		})
	}
}

func TestAWaitFailsOnAServerWithNoPolicyAndOnAFailedProof(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.servers[0].waitEnds(fleet.Succeeded) // no server has one
	w.saveAccepted(pinned, w.servers[0])
	w.settle()
	w.servers[0].waitEnds(fleet.Failed).says("it has no policy, and another server has one")

	w, m := liveOn(t, pinned)
	m.admissionFile, m.podStarted = "/edited", m.Now()
	m.wake()
	w.settle()
	m.waitEnds(fleet.Failed).says("not all of the policy is in force")
}

func TestAWaitTimesOutOnWhatMayYetHappen(t *testing.T) {
	w := liveEverywhere(t, 1, 1, pinned)
	w.workers[0].powerOff()
	w.servers[0].waitEnds(fleet.TimedOut).says("worker-1", "not Ready")
	w.workers[0].powerOn()
	w.saveEverywhere(withTTL(2) + "restart: {windows: ['Sun 02:00-03:00 UTC']}\n")
	w.servers[0].waitEnds(fleet.TimedOut).says("the next window opens")
}

func TestSeveralWaitsAtOnceAllEnd(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	w.saveEverywhere(withTTL(2))
	first, second := w.servers[0].beginWaiting(time.Hour), w.servers[1].beginWaiting(time.Hour)
	equal(t, "the first", first.await().rollout.Ending, fleet.Succeeded)
	equal(t, "the second", second.await().rollout.Ending, fleet.Succeeded)
}

func TestAReportThatSaysNothingOfItsDaemonIsNotBelieved(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	old := w.servers[2]
	old.stopDaemon()
	said := w.api.node(old).Report
	bare := &kube.Report{Policy: said.Policy, Live: said.Live, Revision: said.Revision, State: said.State}
	w.api.nodes[old.name].report = encoded(bare)

	w.servers[0].waitEnds(fleet.TimedOut).says("server-3", "has not confirmed")
	w.servers[0].ask(restartAll).gives(fleet.Failed, done, done, fleet.Unable)
}

func TestANodeThatStaysBrokenIsGivenUp(t *testing.T) {
	w := liveEverywhere(t, 1, 2, pinned)
	w.workers[0].edit("", fatalEdit)
	w.workers[0].startRKE2()
	w.wait(10 * time.Minute)
	w.workers[0].is("broken")
	w.servers[0].ask(restartAll).gives(fleet.Failed, done, fleet.Unable, done)
}

func TestUnwellWorkersRollBackInTurns(t *testing.T) {
	w := liveEverywhere(t, 1, 3, mirror)
	for _, m := range w.workers {
		m.schedulerIsDown = true
	}
	w.after = func(e effect) error {
		if e.kind == unitRestart {
			e.on.schedulerIsDown = false
		}
		return nil
	}
	back := w.servers[0].beginAsking(rollAllBack, time.Hour)
	equal(t, "nodes down at once", w.mostDownUntil(w.machines, func() bool { return back.ended }), 1)
	back.gives(fleet.Succeeded, done, done, done, done)
}

func TestAnAcceptanceCoversOnlyTheRisksThatWereShown(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	w.saveEverywhere(pinned + riskyArgs)
	w.settle()
	other := w.servers[1]
	request := store.Request{ID: "x", Kind: store.Apply, Accept: true, Policy: deploy.PolicyDigest(other.policyDigest()), Made: other.Now(), Expires: other.Now().Add(time.Hour)}
	w.api.nodes[other.name].request = encoded(request)
	other.wake()
	w.settle()
	contains(t, w.api.node(other).ReplyTo("x").Reason, "auth-flag-changed, which was not shown")

	// What was accepted on the server that asks is shown again.
	here := intent(store.Apply)
	here.Accept = true
	w.servers[0].run(here).ends(Done)
	w.servers[0].ask(acceptAll).gives(fleet.Succeeded, unchanged, done, done)
}

func TestARestartOfTheClusterLoadsNoRiskyEditUnseen(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.servers[1].edit("", "kube-apiserver-arg: [authorization-mode=AlwaysAllow]\n")
	w.servers[0].ask(restartAll).gives(fleet.Failed, done, declined, done).says("authorization-mode")
}

func TestANodeThatIsNotAsAskedDoesNotSayUnchanged(t *testing.T) {
	t.Run("it never ran that policy", func(t *testing.T) {
		w := newWorld(t, 1, 1, 1)
		server := w.servers[0]
		server.save(mirror + oftenEnough)
		w.workers[0].save(strings.Replace(mirror, "cache", "other", 1))
		w.settle()
		revision := server.state().Current.Revision
		server.ask(store.Ask{Kind: store.Rollback, Revision: deploy.NoRevision}).gives(fleet.Succeeded, done, done)
		server.ask(store.Ask{Kind: store.Rollback, Revision: string(revision)}).gives(fleet.Failed, done, declined)
	})
	t.Run("it is broken", func(t *testing.T) {
		w := liveEverywhere(t, 3, 0, pinned)
		w.servers[1].edit("", fatalEdit)
		w.servers[1].startRKE2()
		w.wait(10 * time.Minute)
		inForce := store.Ask{Kind: store.Rollback, Revision: string(w.servers[0].state().Current.Revision)}
		w.servers[0].ask(inForce).gives(fleet.Failed, unchanged, declined, unchanged).says(fatalWords)
	})
	t.Run("its file is gone", func(t *testing.T) {
		w := liveEverywhere(t, 1, 1, mirror)
		w.servers[0].save(withTTL(2) + mirror)
		w.workers[0].save("")
		w.settle()
		w.servers[0].ask(store.Ask{Kind: store.Apply}).gives(fleet.Failed, unchanged, declined)
	})
}

func TestARequestThatExpiresIsUnfinished(t *testing.T) {
	w := liveEverywhere(t, 3, 3, pinned+oftenEnough)
	restart := w.servers[0].beginAsking(restartAll, 25*time.Second).await()
	equal(t, "the ending", restart.summary.Ending, fleet.TimedOut)
}

func TestARollbackBringsBackTheExceptionsWithTheDefault(t *testing.T) {
	w := liveEverywhere(t, 3, 0, "podSecurity: {enforce: restricted}\nnamespaces: {test: {podSecurity: privileged}}\n"+oftenEnough)
	w.saveEverywhere(withTTL(2) + oftenEnough)
	w.servers[0].ask(acceptAll)
	w.settle()
	equal(t, "the label", w.levelOfTest(), "")
	w.servers[0].run(intent(store.Rollback))
	w.settle()
	equal(t, "the label", w.levelOfTest(), "privileged")
}

func TestAClockThatIsSetBackDoesNotKeepTheProofRunning(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.podStarted = m.Now().Add(time.Hour)
	m.stopDaemon()
	m.run(intent(store.Apply)).ends(Done)
	equal(t, "restarts", w.restarts(), []int{1})
}

func TestARestartGivesAServerWithNoPolicyNoSayInTheObjects(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.servers[0].save(pinned + oftenEnough)
	w.settle()
	w.servers[0].ask(restartAll).gives(fleet.Succeeded, done, done, done)
	w.settle()
	w.servers[1].is("no-policy")
}

func TestARollbackToAPolicyWithNoFilesOnThisServerLeavesAWorkerItsFiles(t *testing.T) {
	const forWorkers = oftenEnough + "rke2: {workers: {kubelet-arg: [max-pods=60]}}\n"
	w := liveEverywhere(t, 1, 1, forWorkers)
	server, worker := w.servers[0], w.workers[0]
	first, config := server.state().Current, worker.config()
	equal(t, "the server's revision", first.Revision, "")
	w.saveEverywhere(strings.Replace(forWorkers, "60", "70", 1))
	w.settle()

	server.ask(store.Ask{Kind: store.Rollback, Revision: string(first.Policy[:5])}).gives(fleet.Succeeded, done, done)
	equal(t, "the worker's config", worker.config(), config)
}

func TestARolloutSaysOnlyEachResultAndWhatHoldsItUp(t *testing.T) {
	w := liveEverywhere(t, 3, 1, pinned+oftenEnough)
	asked := w.servers[0].ask(restartAll).gives(fleet.Succeeded, done, done, done, done)
	equal(t, "the steps of a good rollout", len(asked.steps), 4)

	w.servers[2].powerOff()
	asked = w.servers[0].beginAsking(restartAll, 10*time.Minute).await()
	contains(t, strings.Join(asked.steps, "\n"), "server-1 waiting: ", "server-3")
}

func TestAWorkerDiffersAfterTheServersRollbackOnlyIfThePolicyHasChangedIt(t *testing.T) {
	const forServers = "rke2: {servers: {kube-scheduler-arg: [v=2]}}\n"
	const maxPods = "rke2: {workers: {kubelet-arg: [max-pods=60]}}\n"
	const both = "rke2: {servers: {kube-scheduler-arg: [v=2]}, workers: {kubelet-arg: [max-pods=60]}}\n"
	for _, c := range []struct {
		before, after string
		findings      int
	}{{"", forServers, 0}, {maxPods, both, 0}, {"", both, 1}, {maxPods, forServers, 1}} {
		w := liveEverywhere(t, 1, 1, oftenEnough+c.before)
		w.saveEverywhere(oftenEnough + c.after)
		w.settle()
		w.servers[0].beginAskingOf(fleet.Scope{Only: []string{"servers"}}, rollAllBack, time.Hour, nil).await().gives(fleet.Succeeded, done)
		w.settle()
		view := w.servers[0].beginWaiting(time.Minute).await().rollout.View
		equal(t, "the findings after "+c.before+c.after, len(rollout.Differences(view.Nodes)), c.findings)
	}
}
