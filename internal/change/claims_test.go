package change

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

const webhookRefuses = `webhook "rules.example.test" refuses the test pod`

func TestAnInconclusiveProofFreesTheLockAndClaimsNothingUntilItPasses(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.podsRefusedBy = webhookRefuses
	m.is("live", "but not proven", "proof-inconclusive")

	m.save(withTTL(2))
	w.settle()
	m.is("live", "but not proven", `"inconclusive":true`)
	equal(t, "the time of the proof", m.status().Proven.IsZero(), true)
	equal(t, "the lock's holder", w.api.lock().Holder, "")
	contains(t, w.api.node(m).Report.Reason, "but not proven")

	w.podsRefusedBy = ""
	w.wait(10 * time.Minute)
	equal(t, "the proof", *m.status().Proof, status.Proof{Result: status.ProofPassed})
	equal(t, "the time of the proof", m.status().Proven.IsZero(), false)
	equal(t, "restarts", m.restarts, 2)
}

func TestARefusalThatTheOldRevisionMeetsTooIsNotBlamedOnThePolicy(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(withTTL(2) + manual)
	apply := m.begin(intent(store.Apply))
	m.awaitPhase(store.Restarting)
	w.podsRefusedBy = webhookRefuses
	apply.await()
	w.settle()
	contains(t, m.state().History[1].Detail, "the policy is not to blame")
	equal(t, "a hold or a failure", m.state().Held != nil || m.state().Failure != nil, false)
	equal(t, "the lock and its halts", fmt.Sprint(w.api.lock().Holder, w.api.lock().Halts), "[]")
}

func TestANamespaceThatDiffersFromThePolicyQualifiesLiveAndFailsTheProof(t *testing.T) {
	w, m := liveOn(t, pinned)
	namespace := w.api.namespaces["test"]
	namespace.Fields, namespace.Owned = deploy.Fields{deploy.SelectorAnnotation: "env=other"}, deploy.Fields{}
	w.api.namespaces["test"] = namespace
	m.is("live", "but not all of the policy is in force: namespace test has", `"verdict":"failed"`)
}

func TestAnAuxiliaryComponentThatIsDownStopsTheDaemonAndNotAPerson(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.schedulerIsDown = true
	m.save(withTTL(2))
	w.wait(time.Minute)
	m.is("broken", "the scheduler is not running")
	equal(t, "restarts", m.restarts, 1)
	m.run(intent(store.Apply)).ends(Done) // the restart cures it
}

func TestARehearsalIsShownOnlyForItsOwnInputs(t *testing.T) {
	_, m := liveWithFile(t, "audit-policy-file", auditPolicy, manual)
	equal(t, "the rehearsal", m.status().Rehearsal.Result, "passed")
	equal(t, "a refused draft has one", m.run(draftOf(pinned+"admission: {enable: [Nonsense]}\n")).outcome.Status.Rehearsal != nil, false)
	m.disk.put(namedPath, []byte(auditPolicy+"omitManagedFields: true\n"))
	equal(t, "an edited file has one", m.status().Rehearsal != nil, false)
}

func TestAFileThatThePolicyNamesIsRehearsedAgainOnceItIsEdited(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.disk.put(namedPath, []byte(auditPolicy))
	m.save(pinned + "apiServer: {args: {audit-policy-file: " + namedPath + "}}\n" + manual)
	w.settle()
	rehearsals := m.rehearsals
	m.disk.put(namedPath, []byte(auditPolicy+"omitManagedFields: true\n"))
	w.settle()
	equal(t, "further rehearsals", m.rehearsals-rehearsals, 1)
}

func TestTheDaemonLoadsNoRiskyEditUnattended(t *testing.T) {
	for edit, code := range map[string]string{
		"kube-apiserver-arg: [authorization-mode=AlwaysAllow]":                 "auth-flag-changed",
		"kube-apiserver-arg: [authorization_mode=AlwaysAllow]":                 "auth-flag-changed",
		"kube-apiserver-arg: ['disable_admission_plugins=\"ServiceAccount\"']": "cluster-at-risk",
		"kubelet-arg: [anonymous-auth=true]":                                   "auth-flag-changed",
		"kube-apiserver-arg: [disable-admission-plugins=ServiceAccount]":       "cluster-at-risk",
		"kube-apiserver-arg: [runtime-config=coordination.k8s.io/v1=false]":    "cluster-at-risk",
		"kube-apiserver-arg: [bind-address=192.0.2.1]":                         "cluster-at-risk",
	} {
		t.Run(edit, func(t *testing.T) {
			w, m := liveOn(t, pinned)
			m.edit("", edit+"\n")
			m.save(withTTL(2))
			w.settle()
			m.is("refused", code, "your edit")
			m.run(intent(store.Apply)).ends(Failed)
			equal(t, "restarts", m.restarts, 1)
			m.run(accepting(store.Restart)).ends(Done)
			equal(t, "restarts", m.restarts, 2)
		})
	}
}

func TestVerifyClaimsNothingDuringAChange(t *testing.T) {
	_, m := liveOn(t, pinned)
	m.save(withTTL(2))
	m.awaitPhase(store.Committing)
	engine := m.newEngine("status")
	node, err := engine.Observer.Files(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	verdict := engine.Verify(t.Context(), node)
	equal(t, "it is verified", verdict.Result == prove.Passed || !strings.Contains(verdict.Reason, "in progress"), false)
}

func TestAnAPIServerThatTheKubeletHasReplacedIsProvenAgain(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.wait(time.Minute)
	file := m.admissionFile
	m.admissionFile, m.podStarted = "/edited", m.Now()
	m.is("live", "but not all of the policy is in force", `"verdict":"failed"`)

	m.admissionFile = file
	w.wait(10 * time.Minute)
	equal(t, "it was proven since", m.status().Proven.Before(m.podStarted), false)
}

func TestFilesUnderWhichAComponentIsDownNeverBecomeTheWayBack(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.edit("", schedulerTypo)
	m.startRKE2()
	w.wait(time.Hour)
	m.save(withTTL(2))
	m.run(intent(store.Apply))
	contains(t, m.loaded, "event-ttl=2h")
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the typo is loaded", strings.Contains(m.loaded, schedulerTypo), false)
}
