package scenario_test

import (
	"encoding/json"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	// often lets a story restart each node more often than an operator would in an hour.
	often = "restart: {maxPerHour: 100}\n"
	// withLogin needs an acceptance on the servers, and restarts the workers too.
	withLogin = "apiServer:\n  args: {oidc-issuer-url: 'https://id.example.test', oidc-client-id: kubernetes}\n" +
		"registries:\n  mirrors: {docker.io: {endpoint: ['https://cache.example.test']}}\n"
)

// clusterStates has the state of each node, as `status --cluster` shows it.
func (n node) clusterStates() map[string]string {
	var report struct {
		Nodes []struct{ Name, State string }
	}
	must(n.t, json.Unmarshal([]byte(n.sh("rke2-steward status --cluster -o json")), &report))
	states := map[string]string{}
	for _, row := range report.Nodes {
		states[row.Name] = row.State
	}
	return states
}

func (n node) awaitShown(name, state string) {
	n.t.Helper()
	n.until(func() error {
		if shown := n.clusterStates()[name]; shown != state {
			return fmt.Errorf("%s is shown as %s, not as %s", name, shown, state)
		}
		return nil
	})
}

// prepareAnsible makes the first node a control node, with the example and a login on all.
func (s servers) prepareAnsible() {
	control := s[0]
	for _, name := range []string{"steward.yml", "inventory.ini"} {
		control.write("/root/"+name, readFile(control.t, "../../examples/ansible/"+name))
	}
	key := control.sh("mkdir -p /root/.ssh; ssh-keygen -q -t ed25519 -N '' -f /root/.ssh/id_ed25519; cat /root/.ssh/id_ed25519.pub")
	for _, n := range s {
		n.sh("mkdir -p /root/.ssh; systemctl start ssh")
		n.write("/root/.ssh/authorized_keys", key)
		control.sh("ssh-keyscan " + n.Name + " >>/root/.ssh/known_hosts")
	}
}

// play has a control node roll a policy out with the example playbook, which must end with a status.
func (n node) play(policy string, wantStatus int) string {
	const command = "LC_ALL=C.UTF-8 ansible-playbook -i /root/inventory.ini /root/steward.yml " +
		"-e ansible_become=false -e steward_package=" + todaysPackage + " -e steward_policy=/root/policy.yaml </dev/null >/root/play.log 2>&1"
	n.t.Helper()
	n.write("/root/policy.yaml", policy)
	log, err := n.run("status=0; " + command + " || status=$?; cat /root/play.log; echo exit $status")
	if err != nil {
		n.t.Error(err)
	}
	contains(n.t, log, fmt.Sprintf("exit %d\n", wantStatus))
	return log
}

// fleet returns the three servers and the worker.
func (l lab) fleet() servers { return append(l.servers(3), l.worker(1)) }

func TestWholeClusterFromOnePlace(t *testing.T) {
	l := up(t, rig.Options{Servers: 3, Workers: 1, Files: packages(t, todaysPackage)})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace test")
		l.fleet().prepareAnsible()
	})

	l.story("a node with no policy, a stopped daemon and no steward each show as what they are", func(l lab) {
		t := l.t
		first, worker := l.server(1), l.worker(1)
		first.awaitShown("server-2", "no-policy")
		first.awaitShown("worker-1", "no-policy")
		l.server(2).sh("systemctl stop rke2-steward")
		equal(t, "server-2", first.clusterStates()["server-2"], "daemon-stopped")
		worker.sh("dpkg -P rke2-steward")
		equal(t, "worker-1", first.clusterStates()["worker-1"], "no-steward")
	})
	l.story("Ansible", func(l lab) {
		t := l.t
		first, all, nodes := l.server(1), l.servers(3), l.fleet()
		l.step("Ansible installs the package, and gives no node a policy that fails the check", func() {
			contains(t, first.play("podSecurity: {enforce: basline}\n", 2), "basline")
			for _, n := range nodes {
				contains(t, n.sh("rke2-steward version; systemctl is-active rke2-steward"), "1.0.0")
				n.exits(1, "test -e "+policyPath+" -o -e /run/rke2-steward-draft.yaml")
			}
		})
		l.step("Ansible ends only when every node is live, and changes nothing the second time", func() {
			all.watch(t, func() { first.play(pinned+often, 0) })
			for _, n := range nodes {
				equal(t, "the state of "+n.Name, n.status().State, "live")
			}
			all[2].enforcesPinned()
			lacks(t, first.play(pinned+often, 0), "changed: ")
		})
	})
	l.story("requests to the cluster", func(l lab) {
		t := l.t
		first, worker := l.server(1), l.worker(1)
		all, nodes := l.servers(3), l.fleet()
		nodes.needPolicy(pinned + often)
		l.step("a change that needs acceptance stops the wait, and one command rolls it out", func() {
			nodes.save(pinned + often + withLogin)
			// The wait ends on whichever servers are the first to answer.
			first.eventually("rke2-steward status --cluster --wait 2>&1 | grep 'needs a person, on .*server-2'")
			contains(t, first.exits(1, "rke2-steward status --cluster --wait"), "needs a person, on", "--accept")
			contains(t, first.exits(1, "rke2-steward apply --cluster"), "no node was asked")
			all.watch(t, func() {
				contains(t, all[1].sh("rke2-steward apply --accept --cluster --verbose"), "oidc-issuer-url", "restarting", "proving")
			})
			first.sh("rke2-steward status --cluster --wait")
			for _, n := range all {
				contains(t, n.sh("pgrep -ax kube-apiserver"), "--oidc-client-id=kubernetes")
				contains(t, n.status().Last.By, "root on server-2 (request ")
			}
			contains(t, worker.sh("rke2-steward show"), "cache.example.test")
		})
		l.step("one command rolls it back", func() {
			all.watch(t, func() { contains(t, all[2].sh("rke2-steward rollback --cluster"), "Of 4 nodes: 4 done.") })
			for _, n := range nodes {
				last := n.await("held").Last
				equal(t, "the last change on "+n.Name, last.Kind, "rollback")
				contains(t, last.By, "root on server-3 (request ")
				lacks(t, n.sh("rke2-steward show; pgrep -a kube"), "oidc", "cache.example.test")
			}
			first.enforcesPinned()
			lacks(t, first.sh("kubectl get nodes -o yaml"), "rke2-steward/request")
		})
	})
	l.story("a wait times out while the rollout goes on, and Ansible fails when that does", func(l lab) {
		t := l.t
		l.fleet().needPolicy(pinned + often)
		first := l.server(1)
		const failing = pinned + often + fatal
		var group sync.WaitGroup
		defer group.Wait()
		group.Go(func() { contains(t, first.play(failing, 2), "needs a person", fatalWords) })
		// The nodes are idle until the play has copied the policy.
		first.patiently().eventually("rke2-steward status --cluster | grep ' changing '")
		contains(t, l.server(2).exits(3, "rke2-steward status --cluster --wait --timeout 1s"), "has not ended within 1s")
	})
	l.story("a worker's credentials make no request, by the command or by hand", func(l lab) {
		t := l.t
		l.fleet().needPolicy(pinned + often)
		first, worker := l.server(1), l.worker(1)
		contains(t, worker.exits(1, "rke2-steward restart --cluster"), "needs a server")
		request := fmt.Sprintf(`{"request":{"id":"FORGED","kind":"restart","by":"root","server":"server-1","made":%q,"expires":%q}}`,
			time.Now().Format(time.RFC3339), time.Now().Add(time.Hour).Format(time.RFC3339))
		annotate := "kubectl --kubeconfig /var/lib/rancher/rke2/agent/kubelet.kubeconfig annotate node %s 'rke2-steward/request=%s'"
		contains(t, worker.exits(1, fmt.Sprintf(annotate, "server-1", request)), "forbidden")

		invocation := worker.invocation()
		worker.sh(fmt.Sprintf(annotate, "worker-1", request))
		first.eventually("kubectl get node worker-1 -o yaml | tr -d ' \n' | grep notsignedbyanadministrator")
		equal(t, "RKE2's invocation", worker.invocation(), invocation)
	})
	l.story("a purged package leaves no report that says live", func(l lab) {
		t := l.t
		l.fleet().needPolicy(pinned + often)
		first, worker := l.server(1), l.worker(1)
		worker.await("live")
		worker.sh("dpkg -P rke2-steward")
		equal(t, "worker-1", first.clusterStates()["worker-1"], "removed")
	})
}
