package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	pinned      = "podSecurity: {enforce: baseline}\nnamespaces: {test: {nodeSelector: env=test}}\n"
	fatalArgs   = "apiServer: {args: {runtime-config: " + fatal + "=true}}\n"
	riskyArgs   = "apiServer: {args: {anonymous-auth: 'true'}}\n"
	fatalEdit   = "node-label: [a" + fatal + "=b]\n"
	manual      = "restart: {mode: manual}\n"
	mirror      = "registries: {mirrors: {docker.io: {endpoint: 'https://cache.example.test'}}}\n"
	fatalMirror = "registries: {mirrors: {docker.io: {endpoint: 'https://cache.example.test" + fatal + "'}}}\n"
)

// withTTL is a harmless policy that needs a restart, and is another one for each number.
func withTTL(hours int) string {
	return fmt.Sprintf("%sapiServer: {args: {event-ttl: %dh}}\n", pinned, hours)
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func contains(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in: %.3000s", part, text)
		}
	}
}

// is checks the state that `status` shows, and that it has some words.
func (m *machine) is(state string, words ...string) {
	m.world.t.Helper()
	now := m.status()
	equal(m.world.t, m.name+"'s state, for the reason "+now.Reason, string(now.State), state)
	contains(m.world.t, string(encoded(now)), words...)
}

// liveOn returns a world of one server, on which a policy is live.
func liveOn(t *testing.T, policy string) (*world, *machine) {
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	m.save(policy)
	m.run(intent(store.Apply))
	w.settle()
	m.is("live")
	return w, m
}

func (w *world) selector(namespace string) string {
	return w.api.namespaces[namespace].Fields[deploy.SelectorAnnotation]
}

func TestAPolicyGoesLiveOnEveryServerWithOneRestartEach(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.saveEverywhere(pinned)
	w.settle()
	for _, m := range w.servers {
		m.is("live")
		equal(t, "restarts", m.restarts, 1)
		equal(t, "rehearsals", m.rehearsals, 1)
		contains(t, m.config(), originalConfig+"# BEGIN rke2-steward")
		contains(t, strings.Join(w.api.events, ","), m.name+" PolicyLive")
	}
	equal(t, "the selector", w.selector("test"), "env=test")
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestAFatalPolicyIsRolledBackOnOneServerAndHaltsTheOthers(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	w.saveEverywhere(pinned + fatalArgs)
	w.settle()
	restarts := 0
	for _, m := range w.servers {
		restarts += m.restarts
		equal(t, "config.yaml", m.config(), originalConfig)
		if m.restarts == 0 {
			m.is("waiting", "this policy failed on server-", fatalWords)
		} else {
			m.is("held", fatalWords)
		}
	}
	equal(t, "restarts", restarts, 2)
	equal(t, "the lock's holder", w.api.lock().Holder, "")

	w.saveEverywhere(pinned)
	w.settle()
	for _, m := range w.servers {
		m.is("live")
	}
}

func TestARetryOnAnyServerLiftsTheHalt(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	first, second := w.servers[0], w.servers[1]
	first.edit("", fatalEdit)
	first.save(pinned)
	w.settle()
	second.save(pinned)
	w.settle()
	second.is("waiting", "this policy failed on server-1")

	retry := intent(store.Apply)
	retry.Retry = true
	second.run(retry)
	w.settle()
	first.is("live")
	second.is("live")
	equal(t, "halts", len(w.api.lock().Halts), 0)
}

func TestARefusedRehearsalRestartsNothing(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(13))
	w.settle()
	m.is("refused", "13 is unlucky")
	equal(t, "restarts", m.restarts, 1)
	equal(t, "rehearsals", m.rehearsals, 2)
}

func TestARehearsalThatCannotRunIsAWarningUntilOneRuns(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.cannotRehearse = true
	m.save(withTTL(2))
	w.settle()
	m.is("live", "rehearsal-unavailable")
	contains(t, m.lastEvent().Detail, "could not run")

	m.cannotRehearse = false
	w.wait(70 * time.Minute)
	equal(t, "findings", len(m.status().Findings), 0)
}

func TestGatesHoldTheDaemonAndForceSkipsThem(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put(store.PausedFile, []byte("user test"))
	m.save(withTTL(2) + "restart: {mode: manual, maxPerHour: 1, windows: 'Wed 02:00-03:00 UTC'}\n")
	w.wait(time.Minute)
	m.is("waiting", "paused by user test", "restart.mode is manual", "the next window opens on Wed", "maxPerHour is 1")
	equal(t, "restarts", m.restarts, 1)

	forced := intent(store.Apply)
	forced.Force = true
	m.run(forced)
	m.is("live")
	contains(t, m.lastEvent().Detail, "--force skipped paused, window, limit")
}

func TestARiskyPolicyNeedsAcceptance(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + riskyArgs)
	w.settle()
	m.is("refused", "auth-flag-changed")

	accept := intent(store.Apply)
	accept.Accept = true
	m.run(accept)
	m.is("live")
	contains(t, m.loaded, "anonymous-auth=true")
}

func TestAnEditThatFailsIsSetAsideAndThePolicyIsNotBlamed(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.edit("", fatalEdit)
	m.is("live", "restart pending")
	m.run(intent(store.Restart))
	m.is("live", "rolled-back")
	equal(t, "config.yaml", m.config(), config)
	equal(t, "the edit is kept", m.disk.has(store.Dir+"/saved", fatalEdit), true)

	_, rest, _ := strings.Cut(strings.Join(w.log, "\n"), "roll back: ")
	step, _, _ := strings.Cut(rest, "\n")
	contains(t, step, "to policy", "are kept in")
	equal(t, "the rollback is said to load the edit", strings.Contains(step, "loads your own edits"), false)
}

func TestRollbackGoesToThePolicyBeforeAndHoldsTheLastOne(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.save(withTTL(2))
	w.settle()
	m.run(intent(store.Rollback))
	w.settle()
	m.is("held", "rolled back on request")
	equal(t, "config.yaml", m.config(), config)
}

func TestEachRollbackGoesFurtherBack(t *testing.T) {
	w, m := liveOn(t, pinned+"restart: {maxPerHour: 100}\n")
	configs := []string{originalConfig}
	for ttl := 2; ttl <= 3; ttl++ {
		configs = append(configs, m.config())
		m.save(withTTL(ttl) + "restart: {maxPerHour: 100}\n")
		w.settle()
	}
	newest, newestConfig := m.status().Revision, m.config()
	for _, config := range slices.Backward(configs) {
		m.run(intent(store.Rollback)).ends(Done)
		w.settle()
		m.is("held")
		equal(t, "config.yaml", m.config(), config)
	}
	restarts := m.restarts
	contains(t, fmt.Sprint(m.run(intent(store.Rollback)).err), "nothing further to go back to")
	equal(t, "restarts", m.restarts, restarts)

	// A revision that is named may lie ahead, and what is left for it stays a way back.
	forward := intent(store.Rollback)
	forward.Revision = newest.Name()
	m.run(forward).ends(Done)
	equal(t, "config.yaml", m.config(), newestConfig)
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "config.yaml", m.config(), originalConfig)
}

func TestRollbackBringsBackANodeThatSomeoneElseBroke(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", fatalEdit)
	m.startRKE2()
	w.wait(time.Minute)
	m.is("broken", fatalWords)
	m.run(intent(store.Rollback))
	m.is("live")
}

func TestARollbackThatFailsTooKeepsTheLockUntilTheNodeIsHealthy(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", "# Ansible managed\n"+fatalEdit)
	m.run(intent(store.Restart))
	m.is("stuck", "since Ansible manages it")
	equal(t, "the lock's holder", w.api.lock().Holder, m.name)

	m.edit(fatalEdit, "")
	m.startRKE2()
	w.settle()
	m.is("live")
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestALostBlockIsPutBackWithNoRestart(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put(configPath, []byte(originalConfig))
	w.settle()
	m.is("live", dropInPath)
	equal(t, "restarts", m.restarts, 1)
}

func TestAHandEditOfTheManifestIsKeptAndHoldsAChange(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put(manifestPath, []byte(strings.Replace(m.disk.text(manifestPath), `["`, `["--v=7","`, 1)))
	m.save(withTTL(2))
	w.settle()
	m.is("refused", "hand-edit-would-be-lost")
	equal(t, "the edit is kept", m.disk.has(store.Dir+"/saved", "--v=7"), true)
}

func TestAStoppedRKE2IsNeverStarted(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Proving)
	m.unitState = "inactive"
	w.wait(time.Hour)
	m.is("changing", "never starts it")
	equal(t, "restarts", m.restarts, 2)

	m.startRKE2()
	w.settle()
	m.is("live")
}

func TestAPowerCutAtAnyStepOfAFatalChangeEndsOnTheOldRevision(t *testing.T) {
	for _, phase := range []store.Phase{store.Preparing, store.Committing, store.Restarting, store.Proving, store.Reverting} {
		w, m := liveOn(t, pinned)
		config := m.config()
		m.save(pinned + fatalArgs)
		m.awaitPhase(phase)
		m.powerOff()
		w.wait(time.Hour)
		m.powerOn()
		w.settle()
		m.is("held", fatalWords)
		equal(t, "config.yaml after a cut in "+string(phase), m.config(), config)
	}
}

func TestANamespaceMovesOutOfItsWhitelistInTwoRestarts(t *testing.T) {
	w, m := liveOn(t, "namespaces: {test: {nodeSelector: env=a, allowedSelectors: env=a}}\n"+manual)
	m.save("namespaces: {test: {nodeSelector: env=b, allowedSelectors: env=b}}\n" + manual)
	m.run(intent(store.Apply))
	m.is("live")
	equal(t, "restarts", m.restarts, 3)
	equal(t, "the selector", w.selector("test"), "env=b")
}

func TestWorkersTakeTurnsAfterTheServers(t *testing.T) {
	w := newWorld(t, 1, 1, 3)
	w.saveEverywhere(mirror)
	w.until("all have restarted", func() bool {
		down, done := 0, 0
		for _, m := range w.machines {
			done += m.restarts
			if !m.isHealthy() {
				down++
			}
		}
		equal(t, "more than one is down", down > 1, false)
		return done == len(w.machines)
	})
	w.settle()
	for _, m := range w.machines {
		m.is("live")
	}
}

func TestAWorkerThatFailsHaltsTheOtherWorkers(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	first, second := w.workers[0], w.workers[1]
	first.save(fatalMirror)
	w.settle()
	second.save(fatalMirror)
	w.settle()
	first.is("held")
	second.is("waiting", "this policy failed on worker-1")
}

func TestReleaseTakesEverythingAwayUntilTheNextApply(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.run(intent(store.Release))
	w.settle()
	m.is("released")
	equal(t, "config.yaml", m.config(), originalConfig)
	equal(t, "the selector", w.selector("test"), "")
	equal(t, "the Node has a report", w.api.node(m).Report != nil, false)

	m.run(intent(store.Apply))
	m.is("live")
}

func TestReleaseCanKeepWhatIsInForceWithNoRestart(t *testing.T) {
	w, m := liveOn(t, pinned)
	keep := intent(store.Release)
	keep.Keep = true
	m.run(keep)
	w.settle()
	m.is("released")
	contains(t, m.config(), "/etc/rancher/rke2/policy-")
	equal(t, "restarts", m.restarts, 1)
	equal(t, "the selector", w.selector("test"), "env=test")
}

func TestAPolicyThatWasInPlaceForTheFirstStartIsProvenOrRolledBack(t *testing.T) {
	for policy, state := range map[string]string{pinned: "live", pinned + fatalArgs: "held"} {
		w := newWorld(t, 1, 1, 0)
		m := w.servers[0]
		m.powerOff()
		m.disk.drop("/var")
		m.starts = 0
		m.save(policy)
		m.powerOn()
		contains(t, m.loaded, "BEGIN rke2-steward")
		w.settle()
		m.is(state, "first start")
	}
}

func TestARollbackMovesANamespaceBackWithoutRefusingItsPods(t *testing.T) {
	w, m := liveOn(t, "namespaces: {test: {nodeSelector: env=a, allowedSelectors: env=a}}\n"+manual)
	first := m.status().Revision
	m.save("namespaces: {test: {nodeSelector: env=b}}\n" + manual)
	m.run(accepting(store.Apply))
	equal(t, "the selector", w.selector("test"), "env=b")

	back := m.begin(intent(store.Rollback))
	w.until("the rollback has ended", func() bool {
		whitelisted := strings.Contains(m.disk.text(m.admissionFile), "test: env=a")
		equal(t, "pods in test are refused", whitelisted && w.selector("test") != "env=a", false)
		return back.ended
	})
	back.ends(Done)
	m.is("held")
	equal(t, "what runs", m.status().Running, first)
	equal(t, "the selector", w.selector("test"), "env=a")
}

func TestAnAdmissionChangeRestartsNoWorker(t *testing.T) {
	w := newWorld(t, 1, 1, 3)
	for _, policy := range []string{mirror, mirror + pinned} {
		w.saveEverywhere(policy)
		w.settle()
	}
	equal(t, "the server's restarts", w.servers[0].restarts, 2)
	for _, worker := range w.workers {
		worker.is("live")
		equal(t, "a worker's restarts", worker.restarts, 1)
	}
}

func TestWithOnConfigChangeTheDaemonLoadsAnEdit(t *testing.T) {
	w, m := liveOn(t, pinned+"restart: {onConfigChange: true}\n")
	m.edit("", "debug: true\n")
	w.settle()
	m.is("live", `"kind":"restart","by":"daemon"`)
	contains(t, m.loaded, "debug: true")
}

func TestNoFindingPointsIntoAPolicyFileThatIsGone(t *testing.T) {
	w, m := liveOn(t, "namespaces: {later: {podSecurity: restricted}}\n")
	m.disk.drop(policy.Path)
	w.settle()
	files := map[finding.Code]string{}
	for _, found := range m.status().Findings {
		files[found.Code] = found.File
	}
	equal(t, "the findings' files", files, map[finding.Code]string{finding.PolicyMissing: policy.Path, finding.NamespaceMissing: ""})
}
