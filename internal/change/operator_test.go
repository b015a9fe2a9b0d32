package change

import (
	"context"
	"encoding/base64"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// importing is a machine on which an import holds up the start.
type importing struct{ *machine }

func (m importing) Prove(context.Context, prove.Subject) prove.Verdict {
	return prove.Verdict{Result: prove.Delayed, Reason: "RKE2 is importing slow.tar"}
}

func TestAnApplyLeavesADelayThatOutlastsTheTimeoutToTheDaemon(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.stopDaemon()
	m.save(withTTL(2))
	apply := &command{intent: intent(store.Apply)}
	apply.process = w.spawn(m, "apply", func(ctx context.Context) {
		engine := m.newEngine("apply")
		engine.Prober = importing{m}
		apply.outcome, apply.err = engine.Run(ctx, apply.intent)
	})
	w.sawCommand(m, apply)
	began := w.elapsed
	apply.await().ends(StillWaiting)
	equal(t, "it has waited for restart.timeout", w.elapsed-began > 10*time.Minute, true)
	m.is("changing", "RKE2 is importing slow.tar")

	m.startDaemon()
	w.settle()
	m.is("live")
	equal(t, "the outcome", string(m.lastEvent().Outcome), "live")
	equal(t, "restarts", m.restarts, 2)
}

func TestATokenThatWasRestartedByHandOutlivesARollback(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.save(withTTL(2))
	w.settle()

	m.edit("first-token", "rotated-token")
	linesBefore := len(w.log)
	forced := intent(store.Restart)
	forced.Force = true
	refused := m.run(forced)
	refused.ends(Failed)
	contains(t, string(encoded(refused.outcome.Status)), "identity-key-changed")
	m.startRKE2()
	w.settle()
	equal(t, "a restart is pending", m.status().RestartPending, false)

	m.disk.put(store.PausedFile, []byte("user test"))
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "config.yaml", m.config(), strings.Replace(config, "first-token", "rotated-token", 1))
	said := string(encoded(m.state().History)) + strings.Join(w.log[linesBefore:], "\n")
	equal(t, "the token is shown", strings.Contains(said, "rotated-token"), false)

	m.disk.drop(store.PausedFile)
	m.stopDaemon()
	m.save(withTTL(2) + "restart: {onConfigChange: true}\n")
	m.startDaemon()
	w.settle()
	m.is("held", "rolled back on request")
	equal(t, "restarts", m.restarts, 3)
}

func TestAWorkersPasswordGoesWithTheLastRevisionThatNeedsIt(t *testing.T) {
	const password = "planted-password"
	w := newWorld(t, 1, 1, 1)
	worker := w.workers[0]
	hasPassword := func() bool {
		// The state has files in base64, which has three spellings of a text, by its offset.
		spellings := []string{password}
		for offset := range 3 {
			spellings = append(spellings, base64.StdEncoding.EncodeToString([]byte(password[offset:offset+12])))
		}
		return slices.ContainsFunc(spellings, func(spelling string) bool { return worker.disk.has("/", spelling) })
	}
	worker.save("registries: {configs: {a.test: {auth: {username: u, password: " + password + "}}}}\n")
	w.settle()
	equal(t, "a revision has the password", worker.disk.has(deploy.RevisionsDir+"/", password), true)

	w.saveAccepted(mirror, worker)
	w.settle()
	worker.run(intent(store.Restart)).ends(Done)
	w.settle()
	worker.is("live")
	equal(t, "any file has the password", hasPassword(), false)
}

func TestApplyNamesHowANamespaceDiffersFromThePolicy(t *testing.T) {
	for key, edit := range map[string]struct{ value, words string }{
		enforceLabel:              {"privileged", `enforce="privileged" where the policy says "restricted"`},
		deploy.SelectorAnnotation: {"env=b", `node-selector="env=b" where the policy says "env=test"`},
	} {
		w, m := liveOn(t, baseline+"namespaces: {test: {podSecurity: restricted, nodeSelector: env=test}}\n")
		w.api.editNamespace("test", "kubectl", key, &edit.value)
		applied := m.run(intent(store.Apply))
		applied.ends(Failed)
		contains(t, applied.outcome.Status.Reason, "not all of the policy is in force", edit.words)
	}
}

func TestAPolicyThatOthersMayWriteIsRefused(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.disk.alter(policy.Path, func(file *hostfs.File) { file.Mode = 0o602 })
	w.settle()
	m.is("refused", "policy-writable-by-others")
	equal(t, "restarts", m.restarts, 1)
}

func TestBothRollbacksNameWhatTheyTakeAway(t *testing.T) {
	w, m := liveOn(t, pinned)
	config := m.config()
	m.edit("", "kube-scheduler-arg: [v=1]\n")
	m.run(intent(store.Restart)).ends(Done)

	node, planned, err := m.newEngine("rollback").PlanRollback(t.Context(), intent(store.Rollback))
	if err != nil {
		t.Fatal(err)
	}
	contains(t, strings.Join(planned.Effects(node.Snapshot), "\n"), "takes Pod Security's enforce from baseline", "test (env=test)")

	m.run(undoLast()).ends(Done)
	contains(t, strings.Join(w.log, "\n"), "restores "+configPath+": kube-scheduler-arg loses v=1")
	equal(t, "config.yaml", m.config(), config)
}

func TestAFileThatBreaksOffBeforeItsManualModeSaysSo(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(pinned)
	w.settle()
	m.is("waiting", "ends restart.mode: manual")
}
