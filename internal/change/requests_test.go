package change

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func accepting(kind store.Kind) Intent {
	asked := intent(kind)
	asked.Accept = true
	return asked
}

func rollbackTo(revision string) Intent {
	asked := intent(store.Rollback)
	asked.Revision = revision
	return asked
}

func draftOf(text string) Intent {
	asked := intent(store.Apply)
	asked.Draft = &observe.Draft{Name: "draft.yaml", Data: []byte(text)}
	return asked
}

func TestARollbackDoesNotGoOnToARefusedPolicy(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + riskyArgs)
	w.settle()
	back := rollbackTo(m.state().Current.Revision.Name())
	back.Accept = true
	m.run(back).ends(Done)
	w.settle()
	m.is("refused", "auth-flag-changed")
	equal(t, "restarts", m.restarts, 1)
}

func TestARollbackDoesNotGoOnToAPolicyThatWaitsForAPerson(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2) + manual)
	m.edit("", fatalEdit)
	m.startRKE2()
	w.wait(time.Minute)
	m.run(intent(store.Rollback)).ends(Done)
	w.settle()
	m.is("waiting", "restart.mode is manual")
	equal(t, "restarts", m.restarts, 2)
}

func TestAnApplyEndsWithItsOwnChange(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(withTTL(2) + manual)
	apply := m.begin(intent(store.Apply))
	m.awaitPhase(store.Proving)
	m.save(withTTL(3) + manual)
	apply.await().ends(Done)
	w.settle()
	contains(t, m.loaded, "event-ttl=2h")
}

func TestAnAcceptanceCoversOnlyTheContentThatItWasGivenFor(t *testing.T) {
	for name, meanwhile := range map[string]func(*machine){
		"another policy":       func(m *machine) { m.save(pinned + "apiServer: {args: {authorization-mode: AlwaysAllow}}\n") },
		"an edit of the token": func(m *machine) { m.edit("first-token", "second-token") },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			m.ailment = "etcd is slow"
			m.save(pinned + riskyArgs)
			apply := m.begin(accepting(store.Apply))
			w.wait(time.Second)
			meanwhile(m)
			m.ailment = ""
			apply.await().ends(Failed)
			contains(t, fmt.Sprint(apply.outcome.Status.Findings), "has changed since --accept was given")
			w.settle()
			equal(t, "restarts", m.restarts, 1)
		})
	}
}

func TestTheDaemonHonoursAnAcceptanceWhenTheWindowOpens(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + riskyArgs + "restart: {windows: 'Mon 12:40-13:00 UTC'}\n")
	m.run(accepting(store.Apply)).ends(StillWaiting)
	w.wait(time.Hour)
	m.is("live")
}

func TestTheLastPolicysRestartSettingsOutliveItsFile(t *testing.T) {
	for name, spoil := range map[string]func(*machine){
		"deleted":    func(m *machine) { m.disk.drop(policy.Path) },
		"emptied":    func(m *machine) { m.save("# nothing\n") },
		"made wrong": func(m *machine) { m.save("podSecurity: [") },
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			m.save(pinned + "restart: {mode: manual, windows: 'Wed 02:00-03:00 UTC'}\n")
			w.settle()
			m.stopDaemon()
			m.disk.put(configPath, []byte(originalConfig))
			m.startRKE2() // without the block, so that a restart is due
			spoil(m)
			w.wait(time.Minute)
			m.startDaemon()
			w.settle()
			equal(t, "restarts", m.restarts, 1)
			if name != "made wrong" {
				m.is("waiting", "restart.mode is manual", "the next window opens on Wed")
			}
		})
	}
}

func TestADraftIsInstalledOnlyIfItPasses(t *testing.T) {
	_, m := liveOn(t, pinned)
	refused := m.run(draftOf(withTTL(13)))
	refused.ends(Failed)
	equal(t, "the draft is installed", refused.outcome.DraftInstalled, false)
	m.run(draftOf("# nothing\n")).fails("draft.yaml is empty")
	equal(t, "the policy", m.disk.text(policy.Path), pinned)

	applied := m.run(draftOf(withTTL(2)))
	applied.ends(Done)
	equal(t, "installed and changed", applied.outcome.DraftInstalled && applied.outcome.Changed, true)
}

func TestADraftThatTimesOutBehindAnotherChangeIsNotInstalled(t *testing.T) {
	_, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Proving)
	m.ailment = "etcd is slow"
	hasty := draftOf(withTTL(3))
	hasty.Patience = 5 * time.Second
	apply := m.run(hasty)
	apply.ends(StillWaiting)
	equal(t, "the draft is installed", apply.outcome.DraftInstalled, false)
	equal(t, "the policy", m.disk.text(policy.Path), withTTL(2))
}

func TestRollbackDuringAChangeDoesTheSameWhoeverHasTheNode(t *testing.T) {
	for _, daemonRuns := range []bool{true, false} {
		for _, revision := range []string{"", deploy.NoRevision, "typo"} {
			t.Run(fmt.Sprint("daemon ", daemonRuns, " to ", revision), func(t *testing.T) {
				w, m := liveOn(t, pinned)
				want := map[string]string{"": m.config(), deploy.NoRevision: originalConfig}[revision]
				m.save(withTTL(2))
				m.awaitPhase(store.Restarting)
				if !daemonRuns {
					m.stopDaemon()
				}
				back := m.run(rollbackTo(revision))
				if revision == "typo" {
					back.fails("not one of the last ten")
					equal(t, "the change is being undone", m.state().Journal.Undoing(), false)
					return
				}
				back.ends(Done)
				w.settle()
				m.is("held", "rolled back on request")
				equal(t, "config.yaml", m.config(), want)
			})
		}
	}
}

func TestARollbackBeforeTheCommitRestartsNothing(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Preparing)
	m.stopDaemon()
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "restarts", m.restarts, 1)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestARollbackThatComesTooLateForItsChangeStillGoesBack(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.save(withTTL(2))
	var back *command
	// The daemon has seen the proof, and is about to save that.
	w.fault = func(e effect) error {
		if strings.HasPrefix(e.what, store.Dir) && len(w.api.events) == 2 && back == nil {
			m.daemon.suspend()
			w.pause(0)
		}
		return nil
	}
	w.until("the change is proven", func() bool { return m.daemon.suspended })
	back = m.begin(intent(store.Rollback))
	w.wait(5 * time.Second)
	m.daemon.suspended = false
	back.await().ends(Done)
	equal(t, "config.yaml", m.config(), config)
	equal(t, "what the rollback was", m.lastEvent().Kind, store.Rollback)
}

func TestAStuckChangeTakesAnotherWayBack(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", "# Ansible managed\n"+fatalEdit)
	m.run(intent(store.Restart)).ends(Failed)
	m.edit(fatalEdit, "")
	m.run(rollbackTo(deploy.NoRevision)).ends(Done)
	equal(t, "what runs", m.status().Running, "")
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestPlanRehearsesAndWritesNothing(t *testing.T) {
	w, m := liveOn(t, pinned)
	before := w.lastEffect
	found, err := m.newEngine("plan").Plan(t.Context(), "user test", draftOf(withTTL(13)).Draft)
	if err != nil {
		t.Fatal(err)
	}
	contains(t, fmt.Sprint(found.Plan.Findings), "13 is unlucky")
	equal(t, "the time of the last write", w.lastEffect, before)
}

func TestARollbackWhoseSecondRestartIsPutOffGoesBackOnlyOnce(t *testing.T) {
	w, m := liveOn(t, "namespaces: {test: {nodeSelector: env=a, allowedSelectors: env=a}}\n"+manual)
	m.save("namespaces: {test: {nodeSelector: env=b, allowedSelectors: env=b}}\n" + manual)
	m.run(intent(store.Apply))
	back := m.begin(intent(store.Rollback))
	m.awaitPhase(store.Preparing)
	m.ailment = "etcd is slow"
	w.until("that is given up", func() bool { return m.state().Journal == nil })
	m.ailment = ""
	back.await().ends(Done)
	equal(t, "the selector", w.selector("test"), "env=a")
	m.is("held")
}

func TestARollbackHoldsAChangeThatWasGivenUpBeforeItSawTheRequest(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Preparing)
	w.fault = func(e effect) error {
		if e.kind != apiRead {
			return nil
		}
		w.fault = nil
		m.daemon.suspend() // in its second look, which then fails
		w.pause(0)
		return errNoAnswer
	}
	w.until("the daemon looks", func() bool { return m.daemon.suspended })
	back := m.begin(intent(store.Rollback))
	w.wait(5 * time.Second)
	m.daemon.suspended = false
	back.await().ends(Done)
	w.settle()
	m.is("held", "rolled back on request")
	contains(t, m.config(), string(m.state().Current.Revision))
	equal(t, "the second policy runs", strings.Contains(m.loaded, "event-ttl"), false)
}
