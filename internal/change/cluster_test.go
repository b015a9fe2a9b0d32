package change

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

func TestAFailureHaltsTheOtherServersWhateverHappensToTheFileOnTheFirst(t *testing.T) {
	for name, fix := range map[string]func(*machine){
		"fixed":   func(m *machine) { m.save(pinned) },
		"deleted": func(m *machine) { m.disk.drop(policy.Path) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 3, 0)
			first, waiting, late := w.servers[0], w.servers[1], w.servers[2]
			first.save(pinned + fatalArgs)
			first.awaitPhase(store.Reverting)
			waiting.save(pinned + fatalArgs)
			fix(first)
			w.settle()
			waiting.is("waiting", "this policy failed on server-1")

			waiting.save(pinned)
			w.settle()
			late.save(pinned + fatalArgs)
			w.settle()
			late.is("waiting", "this policy failed on server-1")
		})
	}
}

func TestAFailureHaltsTheOtherWorkersWhateverHappensToTheFileOnTheFirst(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	first, second := w.workers[0], w.workers[1]
	first.save(fatalMirror)
	first.awaitPhase(store.Reverting)
	first.save(mirror)
	w.settle()
	second.save(fatalMirror)
	w.settle()
	first.is("live")
	second.is("waiting", "this policy failed on worker-1")
}

func TestAPolicyThatFailedIsTriedAgainOnThatServerAfterAnotherOne(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", fatalEdit)
	for _, hours := range []int{2, 3, 2} {
		m.save(withTTL(hours))
		w.settle()
	}
	m.is("live")
	equal(t, "halts", len(w.api.lock().Halts), 0)
}

func TestTheLockIsFreedAlthoughTheReportIsRefused(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.refuse(nodeWrite, errWebhook)
	w.saveEverywhere(pinned)
	w.wait(10 * time.Minute)
	for _, m := range w.servers {
		m.is("live", "object-refused", "guard.example.test")
	}
	equal(t, "the lock's holder", w.api.lock().Holder, "")

	w.fault = nil
	w.wait(store.LongestBackoff + time.Minute)
	equal(t, "findings", len(w.servers[0].status().Findings), 0)
}

func TestTheLockIsFreedAlthoughTheRestOfTheClusterCannotBeRead(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Proving)
	w.until("the change has ended", func() bool { return m.state().Journal == nil })
	w.fault = func(e effect) error {
		if e.what == "Nodes and namespaces" {
			return errNoAnswer
		}
		return nil
	}
	w.wait(time.Minute)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestTheLockIsFreedWhileARollbackWaitsForTheRestOfTheCluster(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	m := w.servers[0]
	m.save(withTTL(2))
	m.awaitPhase(store.Restarting)
	m.beginAsking(store.Ask{Kind: store.Rollback}, 10*time.Minute)
	w.until("the rollback is taken", func() bool { return m.state().Request != nil })
	w.fault = func(e effect) error {
		if e.on == m && e.what == "Nodes and namespaces" {
			return errNoAnswer
		}
		return nil
	}
	w.wait(time.Minute)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestARefusedRemovalIsTriedLessAndLessOften(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.saveEverywhere("namespaces: {test: {podSecurity: baseline}}\n")
	w.settle()
	w.fault = func(e effect) error {
		if e.kind == namespaceWrite && strings.HasPrefix(e.what, "test") {
			return errWebhook
		}
		return nil
	}
	w.saveAccepted("namespaces: {later: {podSecurity: baseline}}\n", w.machines...)
	w.wait(20 * time.Minute)
	before := w.api.leaseWrites
	w.wait(10 * time.Minute)
	const takeAndFree, triesInTenMinutes = 2, 2
	if writes := w.api.leaseWrites - before; writes == 0 || writes > len(w.servers)*takeAndFree*triesInTenMinutes {
		t.Errorf("the Lease was written %d times in ten minutes", writes)
	}
	w.servers[0].is("waiting", "namespace test", "guard.example.test")

	w.api.addNamespace("later")
	w.wait(5 * time.Second)
	equal(t, "a new namespace is labelled at once", len(w.api.namespaces["later"].Fields) > 0, true)
}

func TestStatusNamesALockThatCannotBeTaken(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.refuse(leaseWrite, errWebhook)
	m.save(withTTL(2))
	w.wait(20 * time.Minute)
	m.is("waiting", `"gate":"lock"`, "the cluster's lock cannot be taken", "guard.example.test")

	w.fault = nil
	m.run(intent(store.Apply)).ends(Done)
	equal(t, "findings", len(m.status().Findings), 0)
}

func TestForcePassesALockThatCannotBeTaken(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.refuse(leaseWrite, errWebhook)
	forced := draftOf(withTTL(2))
	forced.Force = true
	m.run(forced).ends(Done)
	contains(t, m.lastEvent().Detail, "--force skipped lock")
}

func TestARehearsalThatCannotRunIsNotTriedMoreOftenThanTheLock(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.refuse(leaseWrite, errWebhook)
	m.cannotRehearse = true
	m.save(withTTL(2))
	w.wait(10 * time.Minute)
	if m.rehearsals > 15 {
		t.Errorf("%d rehearsals", m.rehearsals)
	}
}

func TestAnUpdateThatIsAlwaysUndoneBacksOff(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	m, writes := w.servers[0], 0
	w.after = func(e effect) error {
		if e.kind == namespaceWrite {
			writes++
			w.api.addNamespace("test")
		}
		return nil
	}
	m.save("namespaces: {test: {podSecurity: baseline}}\n" + reporting)
	w.wait(10 * time.Minute)
	m.is("waiting", "then undoes it")
	if writes > 15 {
		t.Errorf("%d writes", writes)
	}
}

func TestAServerThatCannotListTheWorkersSaysSo(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.fault = func(e effect) error {
		if e.what == "workers" {
			return errWebhook
		}
		return nil
	}
	w.wait(6 * time.Minute)
	m.is("live", "the workers' turns", "guard.example.test")
}

func TestAStuckServerHaltsItsPolicyAndKeepsTheLock(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	m := w.servers[0]
	m.edit("", "# Ansible managed\n"+fatalEdit)
	m.save(pinned)
	w.wait(5 * time.Minute)
	m.is("stuck")
	_, isHalted := w.api.lock().HaltOf(m.status().Policy)
	equal(t, "the policy is halted", isHalted, true)
	equal(t, "the lock's holder", w.api.lock().Holder, m.name)
}

func TestAClusterAtRestMakesNoWrites(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	w.saveEverywhere(pinned + mirror)
	w.settle()
	before := w.lastEffect
	w.wait(time.Hour)
	equal(t, "the time of the last write", w.lastEffect, before)
}

// manyNamespaces is a policy with a whitelist for each of many namespaces.
func manyNamespaces(count int, selector string) string {
	var text strings.Builder
	text.WriteString("restart: {maxPerHour: 100}\nnamespaces:\n")
	for i := range count {
		fmt.Fprintf(&text, "  team-%d: {nodeSelector: %s, allowedSelectors: %[2]s}\n", i, selector)
	}
	return text.String()
}

func TestWhatIsStoredAndPublishedDoesNotGrowWithThePolicy(t *testing.T) {
	w := newWorld(t, 1, 2, 0)
	w.api.addNamespace("team-1")
	const waiver = "waive: {two-servers: known}\n"
	for _, selector := range []string{"pool=a-name-of-some-length", "pool=another-name-of-some-length"} {
		w.saveEverywhere(manyNamespaces(500, selector) + waiver)
		w.settle()
		equal(t, "the selector", w.selector("team-1"), selector)
	}
	for _, m := range w.servers {
		m.is("live", "and 474 more of this kind")
		if state, report := len(m.disk.text(store.StateFile)), len(w.api.nodes[m.name].report); state > 16<<10 || report > 1<<10 {
			t.Errorf("the state has %d bytes, and the report %d", state, report)
		}
	}
}
