package change

import (
	corev1 "k8s.io/api/core/v1"

	"syscall"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// inFatalChange returns a server whose fatal change has just been committed, and its config from before.
func inFatalChange(t *testing.T) (w *world, m *machine, config string) {
	w, m = liveOn(t, pinned)
	config = m.config()
	m.save(pinned + fatalArgs)
	m.awaitPhase(store.Restarting)
	return w, m, config
}

func TestASuspendedCommandsFatalChangeIsRolledBackWithinTwoMinutes(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	config := m.config()
	apply := m.begin(draftOf(pinned + manual + fatalArgs))
	m.awaitPhase(store.Proving)
	apply.suspend()
	w.wait(2 * time.Minute)
	m.is("held", fatalWords)
	equal(t, "config.yaml", m.config(), config)
}

func TestRollbackTakesOverFromASuspendedProcess(t *testing.T) {
	_, m := liveOn(t, pinned)
	config := m.config()
	m.stopDaemon()
	apply := m.begin(draftOf(pinned + fatalArgs))
	m.awaitPhase(store.Proving)
	apply.suspend()
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "config.yaml", m.config(), config)
}

func TestTheWayBackNeedsNoStateFolder(t *testing.T) {
	for _, killed := range []bool{false, true} {
		w, m, config := inFatalChange(t)
		m.disk.drop(store.Dir)
		if killed {
			m.stopDaemon()
			m.startDaemon()
		}
		w.settle()
		m.is("held", fatalWords)
		equal(t, "config.yaml", m.config(), config)
		contains(t, m.disk.text(store.StateFile), fatalWords)
		equal(t, "a copy is left in memory", m.disk.has(store.RuntimeDir, fatalWords), false)
	}
}

func TestWithNoMemoryAtAllRollbackTakesTheFatalBlockOut(t *testing.T) {
	w, m, _ := inFatalChange(t)
	m.powerOff()
	m.disk.drop(store.Dir)
	m.powerOn()
	w.wait(time.Minute)
	m.is("broken", fatalWords)
	m.run(intent(store.Rollback)).ends(Done)
	w.settle()
	m.is("held")
	equal(t, "config.yaml", m.config(), originalConfig)
}

func TestTheWayBackNeedsNoFreeSpace(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.edit("", "debug: true\n")
	m.save(pinned + fatalArgs)
	m.awaitPhase(store.Restarting)
	equal(t, "space is set aside", m.disk.Stat(store.Dir+"/reserve").Err, nil)
	m.disk.full = true
	m.awaitPhase(store.Reverting)
	m.awaitPhase(store.Restarting)
	equal(t, "RKE2 gets that space", m.disk.Stat(store.Dir+"/reserve").Missing(), true)
	w.wait(2 * time.Minute)
	m.is("held", fatalWords, "state-not-saved", "no space left on device")
	equal(t, "config.yaml", m.config(), config)
	equal(t, "the lock's holder", w.api.lock().Holder, "")

	m.save(withTTL(2))
	w.wait(time.Minute)
	m.is("waiting", "no space left on device")
	m.disk.full = false
	w.settle()
	m.is("live")
	equal(t, "the displaced edit is on the disk", m.disk.has(store.Dir+"/saved", "debug: true"), true)
}

func TestRollbackOnRequestNeedsNoFreeSpace(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", fatalEdit)
	m.startRKE2()
	w.wait(time.Minute)
	m.disk.full = true
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "RKE2 is healthy", m.isHealthy(), true)
}

func TestAWayBackThatCannotBeWrittenSaysWhy(t *testing.T) {
	w, m, _ := inFatalChange(t)
	w.fault = func(e effect) error {
		if e.what == configPath {
			return syscall.EROFS
		}
		return nil
	}
	w.wait(time.Minute)
	m.is("changing", "read-only file system")
	w.wait(15 * time.Minute)
	m.is("stuck", "read-only file system")
}

func TestAUnitThatSystemdHasGivenUpOnIsRolledBack(t *testing.T) {
	w, m, config := inFatalChange(t)
	m.awaitPhase(store.Proving)
	m.unitState = "failed"
	w.settle()
	m.is("held", "systemd has given up")
	equal(t, "config.yaml", m.config(), config)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestARollbackLosesNothingOfAFileWhoseMarksAreDamaged(t *testing.T) {
	w, m := liveOn(t, pinned+"target: config.yaml\n")
	m.save(withTTL(2) + "target: config.yaml\n")
	w.settle()
	m.edit("# END rke2-steward\n", "")
	m.edit("first-token", "second-token")
	damaged := m.config()
	m.run(intent(store.Rollback)).fails("a BEGIN mark with no END mark", "`rollback --accept` would")
	equal(t, "config.yaml", m.config(), damaged)

	m.run(accepting(store.Rollback)).ends(Done)
	contains(t, m.config(), originalConfig)
	equal(t, "the edit is kept", m.disk.has(store.Dir+"/saved", "second-token"), true)
}

func TestMarksThatAreDamagedInMidChangeAreLeftAlone(t *testing.T) {
	w, m, _ := inFatalChange(t)
	m.awaitPhase(store.Proving)
	m.edit("# END rke2-steward\n", "")
	m.edit("first-token", "second-token")
	damaged := m.config()
	w.wait(15 * time.Minute)
	m.is("stuck", "a BEGIN mark with no END mark")
	equal(t, "config.yaml", m.config(), damaged)
}

func TestAConfigFileThatIsAMountPointGetsADropIn(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	m.disk.mountPoint = configPath
	m.save(pinned + "target: config.yaml\n")
	w.settle()
	m.is("refused", "config.yaml is a mount point")
	m.save(pinned)
	w.settle()
	m.is("live", dropInPath)
}

func TestAWriteThatIsAlwaysUndoneIsGivenUp(t *testing.T) {
	for phase, state := range map[store.Phase]string{store.Committing: "waiting", store.Reverting: "stuck"} {
		w, m := liveOn(t, pinned)
		m.save(pinned + fatalArgs)
		m.awaitPhase(phase)
		config, writes := m.config(), 0
		w.after = func(e effect) error {
			if e.what == configPath {
				writes++
				m.disk.put(configPath, []byte(config))
			}
			return nil
		}
		w.wait(15 * time.Minute)
		m.is(state, keepsUndoing)
		if most := int(15 * time.Minute / pollInterval); writes > most {
			t.Errorf("%d writes in %s", writes, phase)
		}
	}
}

func TestSettingTheClockIsNoEvidenceAndNoReprieve(t *testing.T) {
	for _, by := range []time.Duration{24 * time.Hour, -24 * time.Hour} {
		w, m := liveOn(t, pinned)
		m.save(withTTL(2))
		m.awaitPhase(store.Proving)
		m.ailment = "etcd is slow"
		w.wait(time.Minute)
		m.setClock(by)
		w.wait(time.Minute)
		equal(t, "the change is being undone", m.state().Journal.Undoing(), false)
		w.wait(10 * time.Minute)
		equal(t, "the change is being undone after its time", m.state().Journal.Undoing(), true)
	}
}

func TestAStateThatTheDiskMissedNeverComesBackOverALaterOne(t *testing.T) {
	w, m, _ := inFatalChange(t)
	m.disk.full = true
	m.awaitPhase(store.Reverting)
	first := m.daemon
	first.suspend()
	m.lockHolder, m.disk.full = nil, false // as between two passes
	m.run(intent(store.Apply)).ends(Failed)
	m.stopDaemon()
	m.startDaemon()
	w.settle()
	m.is("held", fatalWords)
	equal(t, "restarts", m.restarts, 3)
}

func TestTheSecondLookSeesWhatHasGoneWrongSinceTheFirst(t *testing.T) {
	for words, happen := range map[string]func(*world, *machine){
		"the node is not healthy: etcd is slow": func(_ *world, m *machine) { m.ailment = "etcd is slow" },
		"workloads cannot be listed": func(w *world, _ *machine) {
			w.fault = func(e effect) error {
				if e.what == "workloads" {
					return errWebhook
				}
				return nil
			}
		},
		"Pod/root would be refused": func(w *world, _ *machine) {
			w.api.workloads = []kube.Workload{{Namespace: "test", Name: "Pod/root", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true}}}}
		},
	} {
		w := newWorld(t, 1, 1, 0)
		m := w.servers[0]
		m.save(pinned)
		m.awaitPhase(store.Preparing)
		m.stopDaemon()
		happen(w, m)
		m.startDaemon()
		w.wait(time.Minute)
		contains(t, m.state().Backoff.Reason, words)
		equal(t, "restarts", m.restarts, 0)
	}
}

func TestAUnitThatSystemdHasGivenUpOnIsBrokenAndRollbackStartsIt(t *testing.T) {
	_, m := liveOn(t, pinned)
	m.unitState = "failed"
	m.is("broken", "systemd has given up")
	m.run(intent(store.Rollback)).ends(Done)
	m.is("live")
}

func TestAConfigThatWasReadWhileItWasRewrittenIsNotTakenForOverwritten(t *testing.T) {
	w := liveEverywhere(t, 1, 0, pinned)
	m := w.servers[0]
	config := m.disk.text(configPath)
	m.disk.put(configPath, []byte{})
	m.disk.finishWrite = func() { m.disk.put(configPath, []byte(config)) }
	w.settle()
	equal(t, "config.yaml", m.disk.text(configPath), config)
	equal(t, "the drop-in", m.disk.text(dropInPath), "")
}
