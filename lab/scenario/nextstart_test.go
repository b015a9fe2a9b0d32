package scenario_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// fatalDropIn passes every check, and only a twin finds that the API server exits on it.
const fatalDropIn = "kube-apiserver-arg+: [proxy-client-cert-file=/etc/hostname, proxy-client-key-file=/etc/hostname]\n"

func (n node) rehearsals() int {
	return strings.Count(n.sh("journalctl -u rke2-steward"), "step=rehearse")
}

func TestTheNextStart(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 1, Files: monitoringFiles(t)})
	const dropIn = configPath + ".d/50-mine.yaml"
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("systemd-run prometheus --config.file=/root/prometheus.yaml --storage.tsdb.path=/root/tsdb --web.listen-address=127.0.0.1:9090")
		n.finds(`rke2_steward_next_start{result="works"} == 1`)
	})

	l.story("an edit that would kill the API server raises its alert with no command run", func(l lab) {
		t, n := l.t, l.server(1)
		before, rehearsals := n.invocation(), n.rehearsals()
		n.write(dropIn, fatalDropIn)
		n.patiently().finds(`ALERTS{alertname="RKE2StewardNextStartFails", alertstate="firing"}`)
		n.finds(`rke2_steward_findings{severity="error"} == 1`)
		equal(t, "rehearsals in those minutes", n.rehearsals()-rehearsals, 1)
		contains(t, n.exits(1, "rke2-steward status"), "fails: "+dropIn+":1", fatalWords)

		n.sh("rm " + dropIn)
		n.finds(`rke2_steward_next_start{result="works"} == 1`)
		equal(t, "RKE2's invocation", n.invocation(), before)
	})

	l.story("a server sees that a worker would not start", func(l lab) {
		n, worker := l.server(1), l.worker(1)
		worker.write(dropIn, "kubelet-arg+: [max-pod=200]\n")
		n.eventually("rke2-steward status --cluster | grep 'next start on worker-1 would fail.*max-pod'")
		worker.sh("rm " + dropIn)
		n.eventually("rke2-steward status --cluster | grep -E '^worker-1 .* works '")
	})

	l.story("plan and a dry run show the operator's own edits with no policy", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("kubectl create namespace legacy")
		n.eventually("kubectl -n legacy run root --image=web --privileged")
		n.write("/etc/rancher/rke2/own-pss.yaml", `apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - name: PodSecurity
    configuration:
      apiVersion: pod-security.admission.config.k8s.io/v1
      kind: PodSecurityConfiguration
      defaults: {enforce: baseline}
      exemptions: {namespaces: [kube-system]}
`)
		n.write(dropIn, "etcd-expose-metrics: true\npod-security-admission-config-file: /etc/rancher/rke2/own-pss.yaml\n")
		n.await("no-policy", `"result": "harms"`, "namespace legacy")
		for command, exit := range map[string]int{"plan": 0, "restart --dry-run": 1} {
			output := n.exits(exit, "rke2-steward "+command)
			contains(t, output, "etcd-expose-metrics: unset -> true", dropIn+":2: error: namespace legacy", "etcd, kube-apiserver", "Rehearsal passed")
			lacks(t, output, "restart pending")
		}
		n.sh("rm " + dropIn + " /etc/rancher/rke2/own-pss.yaml; kubectl delete namespace legacy --wait=false")
	})

	l.story("an edit of containerd's config holds a restart", func(l lab) {
		t, n := l.t, l.server(1)
		const config = dataDir + "agent/etc/containerd/config.toml"
		n.sh("cp -p " + config + " /root/config.toml")
		n.sh(`printf '[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.gvisor]\n' >>` + config)
		n.finds(`rke2_steward_next_start{result="harms"} == 1`)
		contains(t, n.exits(1, "rke2-steward restart"), `has the runtime "gvisor"`, "hand-edit-would-be-lost", "config-v3.toml.tmpl")
		n.sh("cp -p /root/config.toml " + config)
	})

	l.story("snapshots that have stopped are found", func(l lab) {
		n := l.server(1)
		const folder = dataDir + "server/db/snapshots/"
		snapshot := func(age time.Duration) string {
			return fmt.Sprint(folder, "etcd-snapshot-server-1-", time.Now().Add(-age).Unix())
		}
		n.sh("mkdir -p " + folder + "; touch -d '-30 days' " + dataDir + "server/db/etcd/name " + snapshot(3*day) + "; touch " + configPath)
		n.finds(`rke2_steward_etcd_snapshot_overdue == 1 and time() - rke2_steward_etcd_snapshot_timestamp_seconds > 86400`)
		n.sh("touch " + snapshot(0) + " " + configPath)
		n.finds(`rke2_steward_etcd_snapshot_overdue == 0`)
		n.finds(`rke2_steward_etcd_database_bytes < rke2_steward_etcd_quota_bytes`)
	})
}
