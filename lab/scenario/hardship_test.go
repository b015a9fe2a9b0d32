package scenario_test

import (
	"fmt"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// fatalOf is a fatal change that is another policy for each number.
func fatalOf(number int) string {
	return fmt.Sprintf("%s%spodNodeSelector: {exempt: team-%d}\n", pinned, fatal, number)
}

// awaitRestart waits until a change has been committed, and systemd has been asked to restart RKE2.
func (n node) awaitRestart() {
	n.eventually(`grep -q '"requested": true' /var/lib/rke2-steward/state.json`)
}

func TestWayBackWithoutItsFolder(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace test")
		n.save(pinned)
		n.await("live")
	})

	l.story("another user than root is told that nothing was paused", func(l lab) {
		t, n := l.t, l.server(1)
		for _, command := range []string{"pause", "resume"} {
			contains(t, n.exits(1, "setpriv --reuid=65534 rke2-steward "+command), "run this as root")
		}
	})
	l.story("a fatal change is rolled back although the state folder is removed, and the daemon makes a new one", func(l lab) {
		t, n := l.t, l.server(1)
		config := n.sh("cat " + configPath)
		n.freezeAt("restarting", func() { n.save(fatalOf(2)) })
		n.sh("rm -r /var/lib/rke2-steward; systemctl kill -s CONT rke2-steward")
		n.await("held", fatalWords)
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		n.eventually("grep -q '\"cause\": \"failed\"' /var/lib/rke2-steward/state.json; ! test -e /run/rke2-steward/.state.json")
		n.enforcesPinned()
	})
	l.story("the daemon makes a new state folder when it is removed between changes", func(l lab) {
		t, n := l.t, l.server(1)
		n.save(pinned)
		n.awaitDaemonLive()
		invocation := n.invocation()
		// The first file that goes wakes the daemon, which may make another before the folder is gone.
		n.eventually("rm -r /var/lib/rke2-steward")
		n.eventually("grep -q '\"outcome\": \"live\"' /var/lib/rke2-steward/state.json")
		n.await("live")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
}

func TestWayBackOnAFullDiskOrAFailedUnit(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace test")
		n.sh(`systemctl stop rke2-steward; mkdir /small; mount -t tmpfs -o size=8m tmpfs /small
		cp -a /etc/rancher /var/lib/rke2-steward /small
		mount --bind /small/rancher /etc/rancher; mount --bind /small/rke2-steward /var/lib/rke2-steward
		mount --bind ` + configPath + " " + configPath + "; systemctl start rke2-steward")
	})

	l.story("a config.yaml that is a bind mount gets a drop-in", func(l lab) {
		t, n := l.t, l.server(1)
		n.save(pinned + "target: config.yaml\n")
		n.await("refused", "config.yaml is a mount point")
		n.save(pinned)
		contains(t, n.await("live").BlockFile, "config.yaml.d/")
	})
	const dropIn = "cat " + configPath + ".d/*.yaml"

	l.story("a fatal change is rolled back although the disk fills after its commit", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		block := n.sh(dropIn)
		n.save(fatalOf(1))
		n.awaitRestart()
		n.sh("systemctl kill -s STOP rke2-steward")
		// RKE2 writes its kubeconfig to the same disk before it writes the manifest.
		n.eventually("grep proxy-client-cert-file=/etc/hostname " + manifests + "/kube-apiserver.yaml")
		n.sh("cat /dev/zero >/small/filler || true; [ $(stat -fc %f /small) = 0 ]; systemctl kill -s CONT rke2-steward")
		n.await("held", fatalWords)
		equal(t, "the drop-in", n.sh(dropIn), block)
		n.eventually("rke2-steward status --cluster | grep 'The lock is free'")
		n.sh("rm /small/filler")
	})
	l.story("a change on which systemd gives up starting RKE2 is rolled back", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		block := n.sh(dropIn)
		n.write("/usr/local/bin/picky", "! grep -qs event-ttl "+configPath+".d/*.yaml\n")
		n.write("/etc/systemd/system/rke2-server.service.d/limit.conf",
			"[Unit]\nStartLimitIntervalSec=1h\nStartLimitBurst=1\n[Service]\nExecStartPre=/bin/sh /usr/local/bin/picky\n")
		n.sh("systemctl daemon-reload")
		n.save(pinned + "apiServer: {args: {event-ttl: 2h}}\n")
		n.await("held", "systemd has given up starting RKE2")
		equal(t, "the drop-in", n.sh(dropIn), block)
		n.enforcesPinned()
	})
}
