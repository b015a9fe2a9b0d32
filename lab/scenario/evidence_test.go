package scenario_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestServerThatStartsBeforeTheFirst(t *testing.T) {
	l := up(t, rig.Options{Servers: 2, Unstarted: []string{"server-1", "server-2"}})
	all := l.servers(2)
	first, second := all[0], all[1]
	all.save(pinned)
	first.await("staged")
	revision := second.await("staged").Revision

	l.step("it cannot join, start after start, says why, and keeps its policy", func() {
		second.sh("systemctl start --no-block rke2-server")
		second.await("starting", "192.0.2.11:9345")
		second.eventually("[ $(systemctl show -p NRestarts --value rke2-server) -ge 6 ]") // five seconds each
		equal(t, "the revision in RKE2's config", second.await("starting").Revision, revision)
	})
	l.step("it joins with the policy live, and halts nobody", func() {
		first.sh("systemctl start --no-block rke2-server")
		must(t, second.AwaitJoined(t.Context()))
		first.sh("kubectl create namespace test")
		for _, n := range all {
			n.await("live", "first start")
			n.eventually("kubectl get namespace test -o yaml | grep 'node-selector: env=test'")
			n.enforcesPinned()
			equal(t, "restarts of "+n.Name, n.restarts(), 0)
		}
		lacks(t, first.sh("rke2-steward status --cluster; kubectl get leases -n kube-system -o yaml"), "halt", "failed")
	})
}

func TestFatalPolicyAtFirstStart(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Unstarted: []string{"server-1"}})
	n := l.server(1)
	original := n.sh("cat " + configPath)
	n.save(pinned + fatal)
	n.await("staged")

	l.step("an API server that exits on it is evidence, so it is rolled back", func() {
		n.sh("systemctl start --no-block rke2-server")
		equal(t, "the outcome", n.await("held", fatalWords).Last.Outcome, "rolled-back")
		equal(t, "config.yaml", n.sh("cat "+configPath), original)
	})
}

// awaitDelay waits until the change's deadline stands still, for a cause.
func (n node) awaitDelay(cause string) {
	n.t.Helper()
	n.until(func() error {
		if found := n.journal(); !strings.Contains(found.Delay, cause) {
			return fmt.Errorf("the journal has no delay by %q: %+v", cause, found)
		}
		return nil
	})
}

func TestDelaysAreNoEvidence(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		l.server(1).await("no-policy")
	})

	l.story("an import is a delay, and is waited for", func(l lab) {
		t, n := l.t, l.server(1)
		const archive = "/var/lib/rancher/rke2/agent/images/slow.tar"
		n.sh("mkdir -p $(dirname " + archive + "); mkfifo " + archive + "; systemd-run -u slow sh -c 'exec 3<>" + archive + "; exec sleep infinity'")
		n.save(pinned)
		n.awaitDelay("RKE2 is importing " + archive)
		equal(t, "the failure", n.journal().Failure, "")
		lacks(t, n.await("changing", "importing").raw, "block-out-of-place")

		n.sh("rm " + archive + "; systemctl stop slow")
		equal(t, "the outcome", n.await("live").Last.Outcome, "live")
		equal(t, "restarts", n.restarts(), 1)
	})
	l.story("an etcd that stalls in the middle of a change is a delay, and is waited for", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		n.freezeAt("restarting", func() { n.save(pinned + "admission: {enable: AlwaysPullImages}\n") })
		n.sh("pkill -STOP -x etcd; systemctl kill -s CONT rke2-steward")
		n.awaitDelay("etcd")
		equal(t, "the failure", n.journal().Failure, "")

		n.sh("pkill -CONT -x etcd")
		equal(t, "the outcome", n.await("live").Last.Outcome, "live")
		equal(t, "restarts", n.restarts(), 2)
	})
	l.story("a node that an upgrade job restarts by SIGTERM, time after time, is never broken", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		for range 3 {
			const mainPID = "systemctl show -p MainPID --value rke2-server"
			before := strings.TrimSpace(n.sh(mainPID))
			n.sh("kill " + before)
			n.eventually(mainPID + " | grep -vx " + before)
			equal(t, "the state between two starts", n.status().State, "starting")
			n.await("live")
		}
	})
}
