package scenario_test

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// unusedWebhook fails closed, and judges a kind that the test never writes.
const unusedWebhook = `apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: guard}
webhooks:
- name: guard.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  clientConfig: {service: {namespace: default, name: guard}}
  rules: [{operations: [CREATE], apiGroups: [batch], apiVersions: [v1], resources: [cronjobs]}]
- name: lenient.example.test
  admissionReviewVersions: [v1]
  sideEffects: None
  failurePolicy: Ignore
  clientConfig: {service: {namespace: default, name: guard}}
`

func TestWhatARestartCosts(t *testing.T) {
	const images = "/var/lib/rancher/rke2/agent/images"
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{"/root/webhook.yaml": unusedWebhook, "/root/draft.yaml": pinned}})
	l.setUp(func(l lab) {
		l.server(1).awaitEveryComponent()
	})

	l.story("the stand-in defragments etcd, and the API server reaches the kubelet only through it", func(l lab) {
		t, n := l.t, l.server(1)
		contains(t, n.sh("journalctl -u rke2-server"), "Defragmenting etcd database")
		const health = "kubectl get --request-timeout=3s --raw /api/v1/nodes/server-1/proxy/healthz"
		n.eventually(health)
		n.sh("pkill -STOP -x rke2")
		n.exits(1, health)
		n.sh("pkill -CONT -x rke2")
	})
	l.story("a plan says what the restart costs, and names the webhooks that fail closed", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("kubectl create -f /root/webhook.yaml")
		planned := n.sh("rke2-steward plan -f /root/draft.yaml")
		contains(t, planned, "Likely cost: the cluster has no API for a few seconds", "since it reaches them through RKE2: guard.example.test;")
	})
	l.story("image archives", func(l lab) {
		t, n := l.t, l.server(1)
		l.step("the daemon leaves an outage of minutes to a person, who is told of the image cache", func() {
			// An empty archive, padded with zeros that take no space.
			n.sh("mkdir -p " + images + "; tar cf " + images + "/large.tar -T /dev/null; truncate -s 6G " + images + "/large.tar")
			invocation := n.invocation()
			contains(t, n.sh("rke2-steward init --write 2>&1"), "no API for about 2 minutes", "the restart waits for `rke2-steward apply`")
			n.save(pinned)
			n.await("waiting", `"gate": "outage"`, "about 2 minutes")
			equal(t, "RKE2's invocation", n.invocation(), invocation)
			contains(t, n.sh("rke2-steward plan"), "no API for about 2 minutes", "RKE2 imports 6.0 GiB", "touch "+images+"/.cache.json")
		})
		l.step("once RKE2 has cached an archive, it costs nothing", func() {
			n.sh("rke2-steward pause; cd " + images + "; rm large.tar; touch .cache.json")
			n.sh("cd " + images + "; ctr -a /run/k3s/containerd/containerd.sock -n k8s.io images export small.tar docker.io/rancher/mirrored-pause:3.6")
			n.sh("truncate -s +200M " + images + "/small.tar")
			contains(t, n.sh("rke2-steward apply --force"), "RKE2 imports 20", "later starts skip them", " is live.")
			contains(t, n.sh("cat "+images+"/.cache.json"), "small.tar")
			n.write("/root/draft.yaml", pinned+"admission: {enable: DenyServiceExternalIPs}\n")
			equal(t, "the causes", n.sh(`rke2-steward plan -o json -f /root/draft.yaml | grep -o '"cause": .*,' | xargs`), "cause: api-server, cause: supervisor,\n")
			n.sh("rke2-steward resume")
		})
	})
	l.story("RKE2's key bind-address needs no acceptance, and leaves the API server on every address", func(l lab) {
		t, n := l.t, l.server(1)
		n.write(operatorsDropIn, "bind-address: 192.0.2.11\n")
		contains(t, n.sh("rke2-steward apply -f /root/draft.yaml"), " is live.")
		contains(t, n.sh("pgrep -ax kube-apiserver; ss -ltn"), "--bind-address=0.0.0.0", "192.0.2.11:9345")
		equal(t, "hand edits", n.sh("rke2-steward status -o json | grep handEdits"), "  \"handEdits\": 0,\n")
	})
	// The filter gives the daemon the kernel's answer, and leaves the host's limits alone.
	for call, limit := range map[string]string{"inotify_init1:EMFILE": "max_user_instances", "inotify_add_watch:ENOSPC": "max_user_watches"} {
		l.story("a daemon that has reached fs.inotify."+limit+" says so, and still sees an edit", func(l lab) {
			n := l.server(1)
			n.write("/etc/systemd/system/rke2-steward.service.d/inotify.conf", "[Service]\nSystemCallFilter=\nSystemCallFilter=~"+call+"\n")
			n.sh("systemctl daemon-reload; systemctl restart rke2-steward")
			n.eventually("journalctl -u rke2-steward -p warning | grep inotify-unavailable | grep " + limit)
			n.save(limit + ": 1\n")
			// The daemon would find it by itself within five minutes.
			n.sh(`timeout 60 sh -c "until systemctl status rke2-steward | grep 'Status: .refused.*` + limit + `'; do sleep 1; done"`)
		})
	}
}

func TestKubeProxyOfAWorker(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 1})
	l.setUp(func(l lab) {
		worker := l.worker(1)
		worker.save("restart: {timeout: 1m, maxPerHour: 100}\n")
		worker.awaitEveryComponent()
	})
	// RKE2 cannot write the manifest while a folder has the name of its temporary file.
	const obstacle = manifests + "/.kube-proxy.yaml.tmp"

	l.story("one that does not come back is not proven", func(l lab) {
		worker := l.worker(1)
		worker.sh("mkdir " + obstacle + "; systemd-run -u restart rke2-steward restart")
		worker.await("changing", "rolling back", "the servers ask for kube-proxy, and RKE2 has not written its manifest")
		worker.eventually("[ $(journalctl -u rke2-agent | grep -c 'Failed to start kube-proxy') = 2 ]")
		worker.sh("rmdir " + obstacle + "; systemctl restart rke2-agent")
		worker.awaitEveryComponent()
	})
	l.story("one that the servers have turned off is not missed", func(l lab) {
		t := l.t
		server, worker := l.server(1), l.worker(1)
		server.write(operatorsDropIn, "disable-kube-proxy: true\n")
		server.sh("rke2-steward restart")
		contains(t, worker.sh("rke2-steward restart"), "the servers have turned kube-proxy off")
		contains(t, worker.sh("rke2-steward status --verify"), "is verified")
	})
}
