package scenario_test

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestRehearsalOnCISNode(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Config: "profile: cis\nsecrets-encryption: true\n", Files: map[string]string{
		"/etc/rancher/rke2/audit-policy.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [create]}]\n",
		"/etc/hooks/kubeconfig": "apiVersion: v1\nkind: Config\nusers:\n- name: '*'\n  user: {tokenFile: token, " +
			"client-certificate: /usr/local/share/rke2-lab/service.crt, client-key: /usr/local/share/rke2-lab/service.key}\n",
		"/etc/hooks/token": "planted-secret",
	}})

	l.story("a value that no table knows is stopped, and no request fails", func(l lab) {
		t, n := l.t, l.server(1)
		invocation := n.invocation()
		contains(t, n.sh("rke2-steward check --strict"), "0 errors, 0 warnings")
		const written = "find /etc/rancher /var/lib/rancher/rke2/server/tls /var/lib/rancher/rke2/server/cred -type f ! -name steward.yaml | sort | xargs stat -c '%n %z'"
		before := n.sh(written)
		requests := meanwhile(func() {
			if err := n.api.Get("/api/v1/namespaces/default"); err != nil {
				t.Error(err)
			}
		}, func() {
			n.save("apiServer:\n  args: {goaway-chance: 0.5}\n")
			equal(t, "the rehearsal", n.await("refused", "goaway-chance can not be less than 0 or greater than").Rehearsal.Result, "failed")
			contains(t, n.exits(1, "rke2-steward plan"), "rehearsal-failed")
		})
		if requests == 0 {
			t.Error("no request was made")
		}
		equal(t, "RKE2's invocation", n.invocation(), invocation)
		equal(t, "the node's files", n.sh(written), before)
		n.eventually(`[ -z "$(ls /run/rke2-steward; systemctl list-units --all --plain --no-legend '*rehearsal*')" ]`)
	})
	l.story("plugins and their files", func(l lab) {
		t, n := l.t, l.server(1)
		l.step("plugins are configured over the CIS default, and their files reach the pod", func() {
			n.save(`admission:
  enable: AlwaysPullImages
  configure:
    EventRateLimit: {limits: [{type: Server, qps: 50, burst: 100}]}
    ValidatingAdmissionWebhook: {kubeConfigFile: /etc/hooks/kubeconfig}
    ResourceQuota: {limitedResources: [{resource: services, matchContains: [services.loadbalancers]}]}
    PodTolerationRestriction: {default: [{key: pool, operator: Exists}]}
`)
			live := n.await("live")
			equal(t, "the rehearsal", live.Rehearsal.Result, "passed")
			contains(t, n.exits(1, "kubectl run web --image=web"), `violates PodSecurity "restricted:latest"`)
			contains(t, n.sh("cat /proc/$(pgrep -x kube-apiserver)/root/etc/rancher/rke2/steward/*/mounted/*tokenfile"), "planted-secret")

			n.sh("rke2-steward pause; echo rotated >/etc/hooks/token")
			contains(t, n.sh("rke2-steward plan"), "RKE2 would restart")
			lacks(t, n.sh("rke2-steward plan; rke2-steward explain; rke2-steward history; journalctl -u rke2-steward"), "planted-secret", "rotated", "lab-join-token")
		})
		l.step("a rehearsal that the live flags fail too is unavailable, and no refusal", func() {
			n.sh("cd /var/lib/rancher/rke2/server/cred; cp encryption-config.json /root/; echo broken >encryption-config.json")
			contains(t, n.sh("rke2-steward plan"), "Rehearsal unavailable: the flags that it runs with now fail it too", "RKE2 would restart", "(rehearsal-unavailable)")
			contains(t, n.exits(1, "rke2-steward check --strict"), "(rehearsal-unavailable)", "encryption-config.json")
			n.sh("echo again >/etc/hooks/token")
			n.await("waiting", `"code": "rehearsal-unavailable"`, `"cause": "live-flags-fail"`)
			n.eventually(`curl -s 127.0.0.1:9847/metrics | grep 'rehearsal_unavailable_info{cause="live-flags-fail"} 1'`)
		})
	})
}

// badValues pass every rule, so that only the component itself can refuse them. Each is on line 3 of its drop-in.
var badValues = []struct{ component, items, words string }{
	{"kubelet", "kubelet-arg+:\n- max-pods=99\n- pods-per-core=-1\n", "must not be a negative number"},
	{"kube-proxy", "kube-proxy-arg+:\n- v=1\n- iptables-sync-period=0s\n", "must be greater than 0"},
	{"kube-controller-manager", "kube-controller-manager-arg+:\n- v=1\n- controllers=*,-tidying\n", "is not in the list of known controllers"},
	{"kube-scheduler", "kube-scheduler-arg+:\n- v=1\n- kube-api-burst=-5\n", "burst is required to be greater than 0"},
	{"kube-apiserver", "kube-apiserver-arg+:\n- v=1\n- goaway-chance=0.5\n", "goaway-chance can not be less than 0 or greater than"},
	{"etcd", "etcd-arg+:\n- snapshot-count=5000\n- logger=stdout\n", "unknown logger option"},
}

// goodValues change something in every component.
const goodValues = `kubelet-arg+: [max-pods=99, log-file-max-size=10]
kube-proxy-arg+: [iptables-sync-period=20s, metrics-bind-address=0.0.0.0]
kube-controller-manager-arg+: [terminated-pod-gc-threshold=10]
kube-scheduler-arg+: [v=1]
etcd-arg+: [snapshot-count=5000]
kube-apiserver-arg+: [event-ttl=2h]
`

const operatorsDropIn = configPath + ".d/50-site.yaml"

// refuses shows that a file is stopped before the restart, in some words.
func (n node) refuses(path, content string, words ...string) {
	const processes = "pgrep -o -x kubelet; pgrep -o -x kube-proxy; cat /var/lib/rancher/rke2/agent/pod-manifests/*"
	n.t.Helper()
	invocation, before := n.invocation(), n.sh(processes)
	n.write(path, content)
	contains(n.t, n.exits(1, "rke2-steward check"), words...)
	contains(n.t, n.exits(1, "rke2-steward restart"), words...)
	n.sh("rm " + path)
	equal(n.t, "RKE2's invocation", n.invocation(), invocation)
	equal(n.t, "what runs", n.sh(processes), before)
}

func (n node) awaitEveryComponent() {
	n.eventually("rke2-steward status --verify | grep 'kube-proxy is healthy'")
	n.eventually("grep -q invocation /var/lib/rke2-steward/state.json")
}

func (l lab) badValuesAreRefused(n node) {
	l.step("a bad value of each component is refused in its own words, and no request fails", func() {
		requests := meanwhile(func() {
			if err := n.api.Get(namespacePath); err != nil {
				l.t.Error(err)
			}
		}, func() {
			for _, bad := range badValues {
				n.refuses(operatorsDropIn, bad.items, operatorsDropIn+":3: error: the node's own "+bad.component+" refuses", bad.words)
			}
		})
		if requests == 0 {
			l.t.Error("no request was made")
		}
	})
}

func (l lab) goodValuesRun(n node) {
	l.step("good values pass in all of them, and then run", func() {
		n.write(operatorsDropIn, goodValues)
		lacks(l.t, n.sh("rke2-steward check"), "rehearsal-", "not checked: some values")
		contains(l.t, n.sh("rke2-steward restart"), "kubelet, etcd, kube-apiserver, kube-controller-manager, kube-scheduler, kube-proxy of v1.", "the node is healthy")
		contains(l.t, n.sh("rke2-steward check --strict"), "0 errors, 0 warnings")
		n.eventually(`[ -z "$(ls /run/rke2-steward; systemctl list-units --all --plain --no-legend '*rehearsal*')" ]`)
	})
}

func TestEveryComponentIsRehearsed(t *testing.T) {
	const kubeletDropIn = "/var/lib/rancher/rke2/agent/etc/kubelet.conf.d/50-site.conf"
	l := up(t, rig.Options{Servers: 1, Workers: 1})
	l.setUp(func(l lab) {
		l.server(1).awaitEveryComponent()
		l.worker(1).awaitEveryComponent()
	})

	l.story("bad values", func(l lab) { l.badValuesAreRefused(l.server(1)) })
	l.story("bad values are refused on a worker, and in a drop-in of the kubelet's", func(l lab) {
		worker := l.worker(1)
		for _, bad := range badValues[:2] {
			worker.refuses(operatorsDropIn, bad.items, operatorsDropIn+":3: error: the node's own "+bad.component+" refuses", bad.words)
		}
		worker.refuses(kubeletDropIn, "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nmaxPods: 99\nnodeLeaseDurationSeconds: -5\n",
			kubeletDropIn+":4: error", "nodeLeaseDurationSeconds")
	})
	l.story("check finds the same where no daemon has ever seen the node", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("systemctl stop rke2-steward; mv /var/lib/rke2-steward /root/state")
		for _, bad := range badValues {
			n.write(operatorsDropIn, bad.items)
			contains(t, n.exits(1, "rke2-steward check"), operatorsDropIn+":3: error", bad.words)
		}
		n.sh("rm " + operatorsDropIn + "; mv /root/state /var/lib/rke2-steward; systemctl start rke2-steward")
	})
	l.story("good values", func(l lab) { l.goodValuesRun(l.server(1)) })
}
