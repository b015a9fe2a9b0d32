package scenario_test

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestServerThatStartsBeforeTheFirst(t *testing.T) {
	l := up(t, rig.Options{Servers: 2, Unstarted: []string{"server-1", "server-2"}})
	first, second := l.server(1), l.server(2)
	all := servers{first, second}
	all.save(pinned)
	first.await("staged")
	revision := second.await("staged").Revision

	l.step("for two minutes it cannot join, says why, and keeps its policy", func() {
		second.sh("systemctl start --no-block rke2-server")
		second.await("starting", "192.0.2.11:9345")
		second.eventually("[ $(systemctl show -p NRestarts --value rke2-server) -ge 24 ]") // five seconds each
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

func TestDelaysAreNoEvidence(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	n := l.server(1)
	const patient = pinned + "restart: {timeout: 100s}\n"
	n.await("no-policy")

	l.step("an import that outlasts restart.timeout is waited for", func() {
		const archive = "/var/lib/rancher/rke2/agent/images/slow.tar"
		n.sh("mkdir -p $(dirname " + archive + "); mkfifo " + archive + "; systemd-run -u slow sh -c 'exec 3<>" + archive + "; exec sleep infinity'")
		n.write("/root/draft.yaml", patient)
		contains(t, n.exits(3, "rke2-steward apply -f /root/draft.yaml"), "RKE2 is importing "+archive)
		equal(t, "the failure", n.journal().Failure, "")
		lacks(t, n.await("changing", "importing").raw, "block-out-of-place")

		n.sh("rm " + archive + "; systemctl stop slow")
		equal(t, "the outcome", n.await("live").Last.Outcome, "live")
		equal(t, "restarts", n.restarts(), 1)
	})
	l.step("so is an etcd that stalls in the middle of a change", func() {
		n.freezeAt("restarting", func() { n.save(patient + "admission: {enable: AlwaysPullImages}\n") })
		n.sh("pkill -STOP -x etcd; systemctl kill -s CONT rke2-steward")
		n.await("changing", "etcd")
		n.eventually("systemctl status rke2-steward | grep 'Status: \"changing: restarting revision.*etcd'") // the time is up
		equal(t, "the failure", n.journal().Failure, "")

		n.sh("pkill -CONT -x etcd")
		equal(t, "the outcome", n.await("live").Last.Outcome, "live")
		equal(t, "restarts", n.restarts(), 2)
	})
	l.step("a node that an upgrade job restarts by SIGTERM, time after time, is never broken", func() {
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
