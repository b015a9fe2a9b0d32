package scenario_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	deliver   = "rke2-steward apply -f /root/policy.yaml --cluster"
	podLimits = "kubectl get nodes -o custom-columns=:.status.capacity.pods --no-headers | xargs"
)

func (s servers) invocations() []string {
	var all []string
	for _, n := range s {
		all = append(all, n.invocation())
	}
	return all
}

// restartedBy names the nodes on which RKE2 has started anew while something was done.
func (s servers) restartedBy(do func()) string {
	before := s.invocations()
	do()
	var names []string
	for i, now := range s.invocations() {
		if now != before[i] {
			names = append(names, s[i].Name)
		}
	}
	return strings.Join(names, " ")
}

func (n node) comesToPrint(script, text string) {
	n.t.Helper()
	n.eventually(fmt.Sprintf(`[ "$(%s)" = %q ]`, script, text))
}

func TestOnePolicyForTheWholeCluster(t *testing.T) {
	l := up(t, rig.Options{Servers: 3, Workers: 2})
	first, all := l.server(1), append(l.servers(3), l.workers(2)...)
	first.sh("kubectl create namespace test; rke2-steward status --cluster --wait")

	l.step("a kubelet value that one worker cannot run is refused before any node has the file", func() {
		const config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
		l.worker(1).write("/etc/kubelet.yaml", config)
		// No rule knows this one, and only the kubelet itself refuses it.
		l.worker(2).write("/etc/kubelet.yaml", config+"eventBurst: -1\n")
		first.write("/root/policy.yaml", "rke2: {workers: {kubelet-arg: [config=/etc/kubelet.yaml]}}\n")
		restarted := all.restartedBy(func() {
			contains(t, first.exits(1, deliver), "worker-2: refused", "eventBurst", "No node has installed")
		})
		equal(t, "the nodes that have restarted", restarted, "")
		for _, n := range all {
			n.exits(1, "test -e "+policyPath)
		}
	})
	l.step("one command changes one worker and the servers", func() {
		first.write("/root/policy.yaml", "rke2:\n  servers: {kube-scheduler-arg: [kube-api-qps=80]}\n  nodes: {worker-1: {kubelet-arg: [max-pods=60]}}\n")
		restarted := all.restartedBy(func() {
			l.servers(3).watch(t, func() { t.Log(first.sh(deliver)) })
		})
		equal(t, "the nodes that have restarted", restarted, "server-1 server-2 server-3 worker-1")
		first.comesToPrint(podLimits, "110 110 110 60 110")
		for _, n := range l.servers(3) {
			contains(t, n.sh("pgrep -a kube-scheduler"), "--kube-api-qps=80")
		}
		contains(t, l.worker(1).sh("rke2-steward status --verify"), "the kubelet was started with the policy's flags")
		first.exits(1, "kubectl -n kube-system get secret rke2-steward-delivery")
		first.exits(1, "kubectl -n kube-system get rolebinding rke2-steward-delivery")
		lacks(t, first.sh("rke2-steward status --cluster"), "servers-differ")
	})
	l.step("one more command, on another server, takes it all back", func() {
		restarted := all.restartedBy(func() { t.Log(l.server(2).sh("rke2-steward rollback --cluster")) })
		equal(t, "the nodes that have restarted", restarted, "server-1 server-2 server-3 worker-1")
		first.comesToPrint(podLimits, "110 110 110 110 110")
		for _, n := range all {
			n.exits(1, "test -e "+policyPath)
			n.exits(1, "pgrep -f kube-api-qp[s]=80")
			n.await("no-policy")
		}
	})
}

var guideStep = regexp.MustCompile("(?s)```(yaml|sh)\n(.*?)```")

// follow does all that a guide says, and returns what each block of commands has printed.
func (n node) follow(guide string) (outputs []string) {
	n.t.Helper()
	for _, block := range guideStep.FindAllStringSubmatch(readFile(n.t, "../../docs/guides/"+guide), -1) {
		switch script := "cd /root; " + block[2]; {
		case block[1] == "yaml":
			n.write("/root/policy.yaml", block[2])
		case strings.Contains(script, "# exits 1"):
			script, _, _ = strings.Cut(script, "#")
			outputs = append(outputs, n.exits(1, script))
		default:
			outputs = append(outputs, n.sh(script))
		}
	}
	n.t.Log(strings.Join(outputs, "\n"))
	return outputs
}

func TestRKE2sOwnKeys(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Workers: 1})
	l.setUp(func(l lab) { l.server(1).sh("rke2-steward status --cluster --wait") })

	l.story("the guide to kubelet settings", func(l lab) {
		outputs := l.server(1).follow("kubelet.md")
		contains(l.t, outputs[0], "worker-1: RKE2 would restart", "max-pods=60", "max-pods=200", "Nothing was changed")
		contains(l.t, strings.Join(strings.Fields(outputs[2]), " "), "server-1 200 worker-1 60", "max-pods=200 "+policyPath)
		l.server(1).comesToPrint(podLimits, "110 110")
	})
	l.story("the guide to the components' metrics", func(l lab) {
		l.server(1).follow("component-metrics.md")
		l.server(1).exits(7, `set -- $(hostname -I); curl -s "http://$1:2381/metrics"`)
	})
	l.story("a policy that stops etcd is rolled back, and one that does not is proven", func(l lab) {
		t, server := l.t, l.server(1)
		server.write("/root/policy.yaml", "rke2: {servers: {etcd-arg: ['listen-client-urls=https://127.0.0.1:12379']}}\nrestart: {timeout: 60s}\n")
		contains(t, server.exits(1, deliver+" --accept"), "failed", "rollback --cluster")
		server.await("held")
		server.sh("rke2-steward rollback --cluster; kubectl wait --for=condition=Ready nodes --all --timeout=2m")

		server.write("/root/policy.yaml", "rke2: {servers: {etcd-arg: [heartbeat-interval=400], tls-san: [api.example.test]}}\n")
		server.sh(deliver)
		contains(t, server.sh("rke2-steward status --verify"), "etcd was started with the policy's settings", "certificate has the policy's names")
	})
	l.story("a hand edit of the scheduler is adopted", func(l lab) {
		t, server := l.t, l.server(1)
		server.sh(`sed -i 's/^\( *\)- --secure-port=10259/&\n\1- --kube-api-qps=70/' /var/lib/rancher/rke2/agent/pod-manifests/kube-scheduler.yaml`)
		server.eventually("rke2-steward check | grep kube-api-qps=70")
		contains(t, server.sh("rke2-steward adopt >/root/policy.yaml; cat /root/policy.yaml"), "kube-scheduler-arg: [kube-api-qps=70]")
		server.sh(deliver)
		contains(t, server.sh("rke2-steward status --verify"), "the scheduler was started with the policy's flags")
	})
	l.story("the guide to the CIS profile, and a release", func(l lab) {
		t, server, worker := l.t, l.server(1), l.worker(1)
		server.sh("kubectl create deployment web --image=registry.example.test/web --replicas=0")
		server.write("/root/policy.yaml", "rke2: {all: {profile: cis}}\n")
		contains(t, server.exits(1, "userdel etcd; "+deliver+" --accept"), "needs an etcd user")
		server.sh("useradd -r -M -U -s /sbin/nologin etcd")

		outputs := server.follow("cis.md")
		contains(t, outputs[0], "Deployment/web", "NetworkPolicies", "service account default", "need `apply --accept`")
		var evidence struct {
			Profile string
			CIS     struct{ Controls, Untested int }
		}
		must(t, json.Unmarshal([]byte(server.sh("cat /root/evidence.json")), &evidence))
		equal(t, "the profile", evidence.Profile, "cis")
		equal(t, "some controls are tested, and most are not", evidence.CIS.Untested > 120 && evidence.CIS.Untested < evidence.CIS.Controls, true)

		t.Log(server.sh("rke2-steward release --cluster"))
		for _, n := range []node{server, worker} {
			n.await("released")
			n.exits(1, "grep -r BEGIN /etc/rancher/rke2/config.yaml*")
		}
	})
}
