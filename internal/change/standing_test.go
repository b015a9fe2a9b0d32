package change

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// unlisted is a flag that the steward's tables lack, and that the fake RKE2 runs with.
const unlisted = "kubelet-arg: [flag-of-a-vendors-build=1]\n"

func (m *machine) runsRelease(version string) {
	m.disk.put("/var/lib/rancher/rke2/agent/pod-manifests/kube-proxy.yaml", []byte("spec: {containers: [{image: 'k:"+version+"-rke2r1', args: [--proxy-mode=iptables]}]}"))
}

// runningWith returns a server that someone else has restarted on an edit, and that has come up healthy.
func runningWith(t *testing.T, edit string) (*world, *machine) {
	w, m := liveOn(t, pinned)
	m.runsRelease("v1.34.3")
	m.edit("", edit)
	w.wait(time.Minute)
	m.startRKE2()
	w.wait(time.Minute)
	return w, m
}

func TestASettingThatRunsHealthilyHoldsUpNoChange(t *testing.T) {
	_, m := runningWith(t, unlisted)
	m.is("live", `"code":"flag-unknown","severity":"warning"`)
	m.save(withTTL(2))
	m.run(intent(store.Apply)).ends(Done)
	m.run(intent(store.Release)).ends(Done)
}

func TestASettingThatHasNotRunIsStillAnError(t *testing.T) {
	for name, edit := range map[string]func(*machine){
		"another flag": func(m *machine) { m.edit("vendors", "strangers") },
		"another release": func(m *machine) {
			m.runsRelease("v1.33.1")
		},
		"a start that is not healthy": func(m *machine) {
			m.edit("", schedulerTypo)
			m.startRKE2()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := runningWith(t, unlisted)
			edit(m)
			w.wait(time.Minute)
			contains(t, string(encoded(m.status())), `"code":"flag-unknown","severity":"error"`)
		})
	}
}

func TestAWrongValueIsNotExcusedByAnotherThatRuns(t *testing.T) {
	_, m := runningWith(t, "kubelet-arg: [kube-reserved=junk]\n")
	m.is("live", `"code":"invalid-value","severity":"warning"`)
	m.edit("junk", "cpu:100m")
	m.run(intent(store.Restart)).ends(Failed)
}

func TestAFileThatHasGoneSinceTheStartIsStillAnError(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.disk.put("/etc/token", []byte("first-token"))
	m.runsRelease("v1.34.3")
	m.edit("", "token-file: /etc/token\n")
	m.run(accepting(store.Restart)).ends(Done)
	m.disk.drop("/etc/token")
	w.settle()
	m.run(intent(store.Restart)).ends(Failed)
}

func TestAWorkerRehearsesToo(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	w.settle()
	worker := w.machines[1]
	worker.edit("", "kubelet-arg: [provider-id="+unrehearsable+"]\n")
	worker.run(intent(store.Restart)).ends(Failed)
	equal(t, "restarts", worker.restarts, 0)
}

func TestFindingsOnADraftNameTheDraftAndItsLine(t *testing.T) {
	w, m := liveOn(t, pinned)
	w.api.workloads = []kube.Workload{{Namespace: "test", Name: "Pod/plain", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{}}}}}}
	draft := intent(store.Apply)
	draft.Draft = &observe.Draft{Name: "draft.yaml", Data: []byte("namespaces:\n  test: {podSecurity: restricted}\n  later: {podSecurity: baseline}\n")}
	command := m.run(draft)
	command.ends(Failed)
	contains(t, string(encoded(command.outcome.Status.Findings)),
		`"code":"would-refuse-workloads","severity":"error","file":"draft.yaml","line":2`, `"code":"namespace-missing","severity":"info","file":"draft.yaml","line":3`)
}
