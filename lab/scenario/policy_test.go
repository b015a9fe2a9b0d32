package scenario_test

import (
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestPolicyHolds(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	n := l.server(1)
	original := n.sh("cat " + configPath)
	policyHolds(l, "/var/lib/rancher/rke2")
	l.step("a default selector leaves the system alone, and what the policy drops is pruned", func() {
		n.saveAccepted("podNodeSelector: {default: env=general}\n")
		n.await("live")
		n.gives("default", `{"env":"general"}`)
		n.gives("test", `{"env":"general"}`)
		n.gives("kube-system", "")
		n.saveAccepted("version: 1\n")
		n.await("live")
		lacks(t, n.sh("kubectl get namespaces -o yaml --show-managed-fields"), "node-selector", "rke2-steward")
		equal(t, "config.yaml", n.sh("cat "+configPath), original)
	})
}

func TestPolicyHoldsOnOldestReleaseWithOwnDataDir(t *testing.T) {
	policyHolds(up(t, rig.Options{Servers: 1, Kubernetes: "1.25", Config: "data-dir: /srv/rke2\n"}), "/srv/rke2")
}

func policyHolds(l lab, dataDir string) {
	t, n := l.t, l.server(1)
	hasGuards := strings.Contains(n.sh("kubectl api-resources --api-group admissionregistration.k8s.io"), "ValidatingAdmissionPolicy")
	const rke2Files = "cd /etc/rancher/rke2; stat -c '%n %y' rke2-pss.yaml; cat rke2-pss.yaml"
	original, generated := n.sh("cat "+configPath), n.sh(rke2Files)

	l.step("with no policy, the daemon runs in its sandbox and changes nothing", func() {
		n.await("no-policy")
		equal(t, "the folder", n.sh("ls /etc/rancher/rke2 | xargs"), "config.yaml rke2-pss.yaml rke2.yaml\n")
		equal(t, "starts of RKE2", n.sh("journalctl -u rke2-server | grep -c 'up and running'"), "1\n")
		score, err := strconv.ParseFloat(regexp.MustCompile(`service: ([\d.]+)`).FindStringSubmatch(n.sh("systemd-analyze security rke2-steward | tail -1"))[1], 64)
		if err != nil || score > 3 {
			t.Errorf("exposure is %v (%v)", score, err)
		}
		// The sandbox is also what keeps it from writing a manifest.
		contains(t, n.exits(1, "nsenter -m -t $(systemctl show -p MainPID --value rke2-steward) touch "+dataDir+"/agent/pod-manifests/x"), "Read-only")
	})
	l.step("saving the policy makes it live, and a late namespace gets its setting", func() {
		n.save(pinned)
		n.await("live", "namespace-missing")
		n.sh("kubectl create namespace test")
		n.eventually("kubectl get namespace test -o yaml | grep 'node-selector: env=test'")
		if hasGuards {
			// The mark follows the setting, and pods are held until it is there.
			n.eventually("kubectl get namespace test --show-labels | grep " + readyLabel)
		}
		n.enforcesPinned()
		if config := n.sh("cat " + configPath); !strings.HasPrefix(config, original+"# BEGIN rke2-steward") {
			t.Errorf("config.yaml is:\n%s", config)
		}
		contains(t, n.sh("kubectl get events --field-selector involvedObject.kind=Node"), "PolicyLive")
		n.awaitDaemonLive()
		contains(t, n.sh("curl -sf 127.0.0.1:9847/metrics 127.0.0.1:9847/healthz"), `rke2_steward_state{state="live"} 1`, `rke2_steward_restarts_total{outcome="live"} 1`, "\nok\n")
	})
	l.step("it survives a restart of RKE2 and a reboot", func() {
		n.sh("systemctl restart rke2-server")
		n.await("live")
		n.enforcesPinned()
		must(t, n.Reboot(t.Context()))
		n.await("live")
		n.enforcesPinned()
		equal(t, "rke2-pss.yaml", n.sh(rke2Files), generated)
		equal(t, "restarts", n.restarts(), 1)
	})

	config, invocation := n.sh("cat "+configPath), n.invocation()
	l.step("comments and order restart nothing, also in a folder that was replaced", func() {
		n.sh("cd /etc/rancher; systemctl kill -s STOP rke2-steward; cp -a rke2 new; mv rke2 old; mv new rke2; systemctl kill -s CONT rke2-steward")
		n.save("# reviewed\nnamespaces:\n  later: {nodeSelector: a=b}\n  test:\n    nodeSelector: env=test\npodSecurity: {enforce: baseline}\n")
		n.eventually("journalctl -u rke2-steward | grep 'namespace later does not exist'")
		n.await("live")
		n.save("namespaces: # again\n  test:\n    nodeSelector: env=test\npodSecurity: {enforce: baseline}\n")
		n.await("live")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.step("default: all is refused with its line", func() {
		n.save(pinned + "podNodeSelector:\n  default: all\n")
		n.eventually("journalctl -u rke2-steward | grep 'refused: " + policyPath + ":6: error'")
		contains(t, n.exits(1, "rke2-steward status"), policyPath+`:6: error: "all" is not a node selector`)
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
		n.enforcesPinned()
	})
	l.step("a change that kills the API server is rolled back, and not tried again", func() {
		n.save(strings.Replace(pinned, "test: {", "default: {nodeSelector: a=b}\n  test: {", 1) + fatal)
		equal(t, "the rehearsal", n.await("held", fatalWords).Rehearsal.Result, "failed")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		// Four so far, the bad one, and the rollback's.
		equal(t, "starts of RKE2", n.sh("journalctl -u rke2-server | grep -c 'Starting rke2-server'"), "6\n")
		n.eventuallyLacks("kubectl get namespace default -o yaml", "node-selector")
		n.enforcesPinned()

		invocation = n.invocation()
		n.sh("echo '# please' >>" + policyPath + "; systemctl restart rke2-steward")
		contains(t, n.exits(1, "rke2-steward apply"), "held", fatalWords)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
}

func TestFirstStartOnOldestRelease(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Kubernetes: "1.25", Config: "data-dir: /srv/rke2\n", Unstarted: []string{"server-1"}})
	n := l.server(1)
	const policy = pinned + "podNodeSelector: {default: env=general}\n"

	l.step("the files are in place for the first start, and proven after it", func() {
		n.save(policy)
		n.await("staged")
		n.exits(3, "systemctl is-active rke2-server")
		n.sh("systemctl stop rke2-steward; systemctl start --no-block rke2-server")
		must(t, n.AwaitJoined(t.Context()))
		// The CNI of a new cluster may come before the steward can annotate its namespace.
		n.sh("kubectl create namespace test; kubectl create deployment cni -n kube-system --image=cni")
		n.eventually("kubectl get pods -n kube-system -l app=cni -o jsonpath='{.items[*].spec.nodeSelector}' | grep general")
		n.sh("systemctl start rke2-steward")
		n.await("live", "first start")
		n.eventually(`[ "$(kubectl get pods -n kube-system -l app=cni -o jsonpath='{.items[*].spec.nodeSelector}{.items[*].spec.nodeName}')" = server-1 ]`)
		n.enforcesPinned()
		equal(t, "restarts", n.restarts(), 0)
	})
}
