package change

import (
	"fmt"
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

func TestTheDaemonUndoesNothingWhereTheCauseIsInDoubt(t *testing.T) {
	for name, doubt := range map[string]func(*world, *machine){
		"the probation is over": func(w *world, _ *machine) { w.lateAfter = store.ProbationLength + time.Minute },
		"the config was edited": func(_ *world, m *machine) { m.edit("", "debug: true\n") },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			m.save(pinned + lateArgs)
			m.run(intent(store.Apply)).ends(Done)
			doubt(w, m)
			w.wait(time.Hour)
			m.is("broken", lateWords)
			equal(t, "restarts", m.restarts, 2)
		})
	}
}

func TestAnEditWhileTheRollbackWaitsLeavesTheNodeToAPerson(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	m := w.servers[0]
	m.edit("", lateEdit)
	m.run(intent(store.Restart)).ends(Done)
	w.servers[2].powerOff()
	w.wait(10 * time.Minute)
	m.edit(lateEdit, "debug: true\n")
	w.servers[2].powerOn()
	w.wait(time.Hour)
	m.is("broken", lateWords)
	contains(t, m.config(), "debug: true")
	equal(t, "restarts", m.restarts, 2)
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
			w.wait(time.Hour)
			before(w, m)
			w.wait(time.Hour)
			m.is("broken", lateWords)

			m.run(intent(store.Rollback)).ends(Done)
			w.wait(time.Hour)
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
