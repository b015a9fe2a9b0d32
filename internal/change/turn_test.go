package change

import (
	"slices"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// liveEverywhere returns a world in which every node runs a policy.
func liveEverywhere(t *testing.T, servers, workers int, policy string) *world {
	w := newWorld(t, 1, servers, workers)
	w.saveEverywhere(policy)
	w.settle()
	return w
}

func backToNone() Intent {
	back := intent(store.Rollback)
	back.Revision = deploy.NoRevision
	return back
}

// mostDownUntil runs the world until a condition holds, and returns the most of the machines that were down at once.
func (w *world) mostDownUntil(machines []*machine, holds func() bool) (most int) {
	w.t.Helper()
	w.until("the end", func() bool {
		down := 0
		for _, m := range machines {
			if !m.hasStarted() {
				down++
			}
		}
		most = max(most, down)
		return holds()
	})
	return most
}

func TestRollbacksOnAllServersAtOnceTakeOneDownAtATime(t *testing.T) {
	for name, ailment := range map[string]string{"healthy": "", "broken, and still serving": kubeletIsDown} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, pinned)
			var commands []*command
			for _, m := range w.servers {
				m.ailment = ailment
				commands = append(commands, m.begin(backToNone()))
			}
			w.after = func(e effect) error {
				if e.kind == unitRestart {
					e.on.ailment = ""
				}
				return nil
			}
			allEnded := func() bool { return commands[0].ended && commands[1].ended && commands[2].ended }
			equal(t, "servers down at once", w.mostDownUntil(w.servers, allEnded), 1)
			for _, c := range commands {
				c.ends(Done)
				equal(t, "config.yaml", c.on.config(), originalConfig)
			}
		})
	}
}

func TestARollbackWaitsForAServerThatIsDownUnlessItIsForced(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	m := w.servers[0]
	w.servers[2].powerOff()
	back := backToNone()
	back.Patience = time.Minute
	waited := m.run(back)
	waited.ends(StillWaiting)
	contains(t, waited.outcome.Status.Reason, "the rollback waits for its turn", "server-3 is down")
	equal(t, "restarts", m.restarts, 1)

	back.Force = true
	m.run(back).ends(Done)
	contains(t, m.lastEvent().Detail, "--force skipped servers")
}

func TestAServerThatIsDownRollsBackOutOfTurn(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	holder, m := w.servers[0], w.servers[1]
	holder.save(withTTL(2))
	holder.awaitPhase(store.Proving)
	holder.powerOff()
	m.edit("", fatalEdit)
	m.startRKE2()
	w.wait(time.Minute)
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "it is healthy", m.isHealthy(), true)
	equal(t, "the lock's holder", w.api.lock().Holder, holder.name)
}

func TestAHiccupDuringAnotherServersRollbackIsNoReasonToSkipTheTurn(t *testing.T) {
	for name, hiccup := range map[string]func(w *world, waiting []*machine){
		"the Lease cannot be read": func(w *world, _ []*machine) {
			w.fault = func(e effect) error {
				if e.kind == apiRead && e.what == "Lease" && e.on.restarts == 1 {
					return errNoAnswer
				}
				return nil
			}
			w.wait(time.Minute)
			w.fault = nil
		},
		"etcd elects a leader": func(w *world, waiting []*machine) {
			waiting[0].ailment, waiting[1].ailment = "etcd failed", "etcd failed"
			w.wait(5 * time.Second)
			waiting[0].ailment, waiting[1].ailment = "", ""
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, pinned)
			var commands []*command
			for _, m := range w.servers {
				commands = append(commands, m.begin(backToNone()))
			}
			w.until("one restarts", func() bool { return slices.Contains(w.restarts(), 2) })
			hiccup(w, slices.DeleteFunc(slices.Clone(w.servers), func(m *machine) bool { return m.restarts == 2 }))
			equal(t, "restarts", slices.Sorted(slices.Values(w.restarts())), []int{1, 1, 2})
			allEnded := func() bool { return commands[0].ended && commands[1].ended && commands[2].ended }
			equal(t, "servers down at once", w.mostDownUntil(w.servers, allEnded), 1)
			equal(t, "restarts", w.restarts(), []int{2, 2, 2})
		})
	}
}

func TestAServerThatGoesOnNotAnsweringRollsBackOutOfTurn(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	w.servers[2].powerOff()
	m := w.servers[0]
	m.ailment = "etcd failed"
	m.begin(backToNone())
	w.wait(time.Minute)
	equal(t, "restarts", m.restarts, 2)
}

func TestACommandThatWaitsDoesNotKeepWritingItsReport(t *testing.T) {
	for name, holdsLock := range map[string]bool{"for a server that is down": false, "for the lock": true} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, pinned)
			if holdsLock {
				w.servers[2].save(withTTL(2))
				w.servers[2].awaitPhase(store.Proving)
			}
			w.servers[2].powerOff()
			w.wait(time.Minute)
			before := w.api.nodeWrites
			w.servers[0].run(backToNone()).ends(StillWaiting)
			if writes := w.api.nodeWrites - before; writes > 5 {
				t.Errorf("%d writes", writes)
			}
		})
	}
}

func TestARestartThatItsRehearsalRefusesKeepsNoTurn(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.settle()
	for _, m := range []*machine{w.servers[0], w.workers[0]} {
		m.edit("", "kubelet-arg: [provider-id="+unrehearsable+"]\n")
		m.run(intent(store.Restart)).ends(Failed)
		equal(t, "rehearsals", m.rehearsals, 1)
		equal(t, "the turn that "+m.name+" asks for", w.api.node(m).Asks(), "")
		w.wait(5 * time.Second)
		equal(t, "the workers with a turn", len(w.api.lock().Workers), 0)
	}
}

func TestAServerWaitsForAWorkerWhoseTurnCouldOutlastItsPatience(t *testing.T) {
	const patience = 3 * time.Minute
	withRestartingWorker := func(t *testing.T) *world {
		w := newWorld(t, 1, 1, 1)
		w.settle()
		w.workers[0].begin(intent(store.Restart))
		w.workers[0].awaitPhase(store.Proving)
		return w
	}
	t.Run("with a command", func(t *testing.T) {
		w := withRestartingWorker(t)
		restart := intent(store.Restart)
		restart.Patience = patience
		w.servers[0].run(restart).ends(Done)
		equal(t, "restarts", w.restarts(), []int{1, 1})
	})
	t.Run("with a request of the cluster's", func(t *testing.T) {
		w := withRestartingWorker(t)
		w.servers[0].beginAsking(restartAll, patience).await()
		equal(t, "restarts", w.restarts(), []int{1, 2})
	})
}
