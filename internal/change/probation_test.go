package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	lateArgs = "apiServer: {args: {runtime-config: " + lateFault + "=true}}\n"
	lateEdit = "kube-controller-manager-arg: [master=" + lateFault + "]\n"
)

func (m *machine) hasLateFault() bool { return strings.Contains(m.loaded+m.config(), lateFault) }

func TestAPolicyThatFailsInItsProbationIsRolledBackAndHeld(t *testing.T) {
	w, m := liveOn(t, pinned)
	good := m.revision
	m.save(pinned + lateArgs)
	m.run(intent(store.Apply)).ends(Done)
	m.is("live", "probationEnds")

	w.settle()
	m.is("held", "after the proof, "+lateWords)
	equal(t, "the revision", m.revision, good)
	equal(t, "restarts", m.restarts, 3)
	equal(t, "the last event", m.lastEvent().Outcome, store.RolledBack)
	equal(t, "the lock's holder", w.api.lock().Holder, "")

	// The bad start is no way back.
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the revision", m.revision, "")
}

func TestAnEditThatFailsInItsProbationIsSetAsideAndThePolicyIsNotBlamed(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", lateEdit)
	m.run(intent(store.Restart)).ends(Done)
	w.settle()
	m.is("live", lateWords)
	equal(t, "the edit is there", m.hasLateFault(), false)
	equal(t, "a copy is kept", m.disk.has(store.Dir+"/saved/", lateEdit), true)
	equal(t, "the halts", len(w.api.lock().Halts), 0)
}

func TestAFailureInProbationHaltsThePolicyWhileItsRollbackWaitsForItsTurn(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.saveEverywhere(pinned + manual + lateArgs)
	first := w.servers[0]
	first.run(intent(store.Apply)).ends(Done)
	w.servers[2].powerOff()
	w.wait(10 * time.Minute)
	equal(t, "restarts", first.restarts, 1)
	contains(t, fmt.Sprint(w.api.lock().Halts), lateWords)
	contains(t, w.api.node(first).Report.Reason, "the rollback waits for its turn")

	w.servers[2].powerOn()
	w.settle()
	first.is("held", lateWords)
	w.servers[1].is("waiting", "halted")
}

func TestServersThatAllFailInProbationGoBackOneAtATime(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned+oftenEnough)
	w.lateAfter = 3 * time.Minute
	w.saveEverywhere(pinned + oftenEnough + lateArgs)
	w.settle()
	for _, m := range w.servers {
		m.is("held", lateWords)
		equal(t, "restarts", m.restarts, 3)
	}
}

func TestAFailureInProbationStopsARestartOfTheCluster(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.lateAfter = 12 * time.Second
	for _, m := range w.servers {
		m.edit("", lateEdit)
	}
	w.servers[0].ask(restartAll).gives(fleet.Failed, declined, done, failed).says(lateWords)
	w.settle()
	for _, m := range w.servers {
		equal(t, m.name+" runs the fault", strings.Contains(m.loaded, lateFault), false)
	}
}

func TestProbationOutlastsAChangeThatIsRolledBack(t *testing.T) {
	w, m := liveOn(t, pinned+oftenEnough)
	m.edit("", lateEdit)
	m.run(intent(store.Restart)).ends(Done)
	m.save(pinned + oftenEnough + fatalArgs)
	w.settle()
	equal(t, "the edit is there", m.hasLateFault(), false)
}

func TestTheDaemonUndoesNothingWhereAPersonShouldDecide(t *testing.T) {
	const ofRancher = configPath + ".d/50-rancher.yaml"
	policyAndEdit := func(m *machine) {
		m.edit("", lateEdit)
		m.save(withTTL(2))
	}
	for name, c := range map[string]struct{ before, after func(*machine) }{
		"the probation is over": {policyAndEdit, func(m *machine) { m.world.lateAfter = store.ProbationLength + time.Minute }},
		"the config was edited": {policyAndEdit, func(m *machine) { m.edit("", "debug: true\n") }},
		"the node is paused":    {policyAndEdit, func(m *machine) { m.disk.put(store.PausedFile, []byte("user test")) }},
		"the edit cannot be restored": {func(m *machine) {
			m.disk.put(ofRancher, []byte(`{"node-label": ["a=b"]}`))
			policyAndEdit(m)
		}, func(*machine) {}},
		"the policy has nothing for that component": {
			func(m *machine) { m.save(withTTL(2)) },
			func(m *machine) { m.loaded += lateEdit },
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			c.before(m)
			m.run(intent(store.Apply)).ends(Done)
			c.after(m)
			w.wait(10 * time.Minute)
			m.is("broken", lateWords)
			equal(t, "restarts", m.restarts, 2)
		})
	}
}

func TestTheDaemonUndoesNothingOnAReleasedNode(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	m.edit("", lateEdit)
	m.run(intent(store.Restart)).ends(Done)
	m.run(intent(store.Release)).ends(Done)
	w.wait(10 * time.Minute)
	equal(t, "restarts", m.restarts, 1)
}

func TestARollbackThatStillWaitsIsCalledOff(t *testing.T) {
	for name, do := range map[string]func(*world, *machine){
		"by an edit":         func(_ *world, m *machine) { m.edit(lateEdit, lateEdit+"debug: true\n") },
		"by a healthy start": func(w *world, m *machine) { w.lateAfter = time.Hour; m.startRKE2() },
		"by a retry": func(_ *world, m *machine) {
			retry := intent(store.Apply)
			retry.Retry = true
			m.run(retry)
		},
		"by a recovery that lasts": func(w *world, _ *machine) { w.lateAfter = time.Hour; w.wait(10 * time.Minute) },
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, pinned)
			m := w.servers[0]
			m.edit("", lateEdit)
			m.run(intent(store.Restart)).ends(Done)
			w.servers[2].powerOff()
			w.until("it has failed", func() bool { return m.state().Probation().HasFailed() })
			do(w, m)
			w.wait(30 * time.Second)
			w.servers[2].powerOn()
			w.wait(20 * time.Minute)
			contains(t, m.config(), lateEdit)
			equal(t, "restarts", m.restarts, 2)
		})
	}
}

func TestWorkersThatFailInProbationTakeTurns(t *testing.T) {
	w := liveEverywhere(t, 1, 3, pinned)
	w.lateAfter = 3 * time.Minute
	for _, worker := range w.workers {
		worker.edit("", lateEdit)
		worker.run(intent(store.Restart)).ends(Done)
	}
	w.lateAfter = 0
	for _, worker := range w.workers {
		worker.wake()
	}
	areAllBack := func() bool { return !slices.ContainsFunc(w.workers, (*machine).hasLateFault) }
	equal(t, "the most that were down at once", w.mostDownUntil(w.workers, areAllBack), 1)
}

func TestARollbackNeverRestartsIntoWhatRuns(t *testing.T) {
	for name, before := range map[string]func(*world, *machine){
		"at once":                 func(*world, *machine) {},
		"after a restart by hand": func(w *world, m *machine) { w.lateAfter = 0; m.startRKE2() },
		"after a rollback of an edit": func(w *world, m *machine) {
			m.edit("", "debug: true\n")
			m.run(intent(store.Rollback)).ends(Done)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			good := m.revision
			m.edit("", lateEdit)
			w.wait(time.Second)
			m.startRKE2() // so that there is no probation
			w.wait(10 * time.Minute)
			before(w, m)
			w.wait(10 * time.Minute)
			m.is("broken", lateWords)

			m.run(intent(store.Rollback)).ends(Done)
			w.wait(10 * time.Minute)
			m.is("live")
			equal(t, "the edit is there", m.hasLateFault(), false)
			equal(t, "the revision", m.revision, good)
		})
	}
}

func TestARollbackWithNothingToUndoRestartsNothing(t *testing.T) {
	m := newWorld(t, 1, 1, 0).servers[0]
	m.schedulerIsDown = true
	rollback := m.run(intent(store.Rollback))
	contains(t, fmt.Sprint(rollback.err), "nothing to go back to", "rke2-steward restart")
	equal(t, "restarts", m.restarts, 0)
}

func TestTheRollbackAfterAProbationSurvivesAKillAtAnyPoint(t *testing.T) {
	for n := 1; ; n++ {
		w, m := liveOn(t, pinned)
		m.save(pinned + lateArgs)
		m.run(intent(store.Apply)).ends(Done)
		wasKilled := w.killAt(n)
		w.settle()
		if !*wasKilled {
			break
		}
		m.startDaemon()
		w.settle()
		m.is("held", lateWords)
		equal(t, "the fault is there", m.hasLateFault(), false)
	}
}
