package change

import (
	"errors"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	goodEdit = "kube-apiserver-arg: [event-ttl=2h]\n"
	badEdit  = "kube-apiserver-arg: [" + unrehearsable + "]\n"
)

// answers checks the node's own answer, and the one in its report.
func (m *machine) answers(result kube.StartResult, words ...string) {
	m.world.t.Helper()
	start := m.status().NextStart
	equal(m.world.t, "the answer, for the cause "+start.Cause, start.Result, result)
	contains(m.world.t, start.Cause, words...)
	equal(m.world.t, "the answer in the report", m.world.api.node(m).Said().NextStart.Result, result)
}

func TestTheDaemonRehearsesAPendingEditOnceAndKeepsTheAnswer(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	w.wait(time.Hour)
	m.answers(kube.StartWorks)
	equal(t, "rehearsals with nothing pending", m.rehearsals, 0)

	m.edit("", badEdit)
	equal(t, "the answer before the rehearsal", m.status().NextStart.Result, kube.StartUnknown)
	w.wait(time.Minute)
	m.answers(kube.StartFails, "13 is unlucky")
	m.is("no-policy", "rehearsal-failed")
	m.stopDaemon()
	m.startDaemon()
	m.save(manual)
	w.wait(3 * time.Hour)
	equal(t, "rehearsals", m.rehearsals, 1)

	m.edit(badEdit, goodEdit)
	w.wait(time.Minute)
	m.answers(kube.StartWorks, "pass the checks and a rehearsal")
	m.run(intent(store.Restart)).ends(Done)
	equal(t, "rehearsals, since the restart has used the daemon's", m.rehearsals, 2)
	equal(t, "restarts", m.restarts, 1)
}

func TestAnEditIsNotRehearsedWhileItIsBeingSavedAgainAndAgain(t *testing.T) {
	w, m := liveOn(t, pinned)
	before := m.rehearsals
	for range 10 {
		m.edit("", "kubelet-arg+: [v=2]\n")
		w.wait(time.Second)
	}
	equal(t, "rehearsals", m.rehearsals, before)
	w.wait(10 * time.Second)
	equal(t, "rehearsals", m.rehearsals, before+1)
}

func TestAFaultThatTheChecksFindNeedsNoRehearsal(t *testing.T) {
	w, m := liveOn(t, pinned)
	before := m.rehearsals
	m.edit("", "cluster-reset: true\n")
	w.wait(time.Minute)
	m.answers(kube.StartFails, "config.yaml:1: cluster-reset is on")
	equal(t, "rehearsals", m.rehearsals, before)
}

func TestTheAnswerIsOfTheFilesAndNotOfAPolicyThatWaits(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(pinned + manual + withTTL(13))
	w.wait(time.Minute)
	m.is("refused")
	m.answers(kube.StartWorks)

	// The policy would outrank the edit, and a reboot would load the edit alone.
	m.save(pinned + manual + withTTL(2))
	m.edit("", badEdit)
	w.wait(time.Minute)
	m.answers(kube.StartFails, "13 is unlucky")
}

func TestHarmOnTheTwinAndARehearsalThatCannotRunAreNoGoodAnswer(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.cannotRehearse = true
	m.edit("", goodEdit)
	w.wait(30 * time.Minute)
	m.answers(kube.StartUnknown, "systemd cannot start it")

	m.cannotRehearse, m.twinShows = false, []store.Effect{{What: "no pod is scheduled"}}
	w.wait(time.Hour)
	m.answers(kube.StartHarms, "no pod is scheduled")
}

func TestAStaleServerURLIsFoundWhileTheNodeRuns(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	worker := w.workers[0]
	w.wait(time.Minute)
	worker.joinErr = errors.New("the server URL does not answer")
	w.wait(Rescan + time.Minute)
	equal(t, "the report after one failure", w.api.node(worker).Said().NextStart.Result, kube.StartWorks)
	w.wait(Rescan)
	worker.answers(kube.StartFails, "does not answer")
}

func TestAnEditThatWouldRefuseWorkloadsOrLoseProtectionHarms(t *testing.T) {
	const ownFile = "/etc/rancher/rke2/own-pss.yaml"
	const restricted = `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: restricted}
      exemptions: {namespaces: [kube-system]}
`
	for edit, cause := range map[string]string{
		"pod-security-admission-config-file: " + ownFile + "\n":                "namespace test",
		"kube-apiserver-arg: [disable-admission-plugins=NamespaceLifecycle]\n": "NamespaceLifecycle",
	} {
		w := newWorld(t, 1, 1, 0)
		m := w.servers[0]
		w.api.workloads = []kube.Workload{{Namespace: "test", Name: "Pod/plain", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}}}
		m.disk.put(ownFile, []byte(restricted))
		m.edit("", edit)
		w.wait(time.Minute)
		m.answers(kube.StartHarms, cause)
	}
}
