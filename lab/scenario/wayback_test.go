package scenario_test

import (
	"regexp"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestWayBack(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	var first, config string
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace test")
		n.save(pinned + unguarded)
		first = n.await("live").Revision
		config = n.sh("cat " + configPath)
	})
	kept := func(n node, output string) string {
		return n.sh("cat " + regexp.MustCompile(`/var/lib/rke2-steward/saved/[\w.]+`).FindString(output) + configPath)
	}

	l.story("a kubelet flag that keeps the node from coming back is rolled back, and the edit is kept", func(l lab) {
		t, n := l.t, l.server(1)
		const uid = "grep ' uid:' /var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml"
		manifest := n.sh(uid)
		n.sh("sed -i '1i kubelet-arg: [max-pods=plenty]' " + configPath)
		n.eventually("journalctl -u rke2-steward | grep 'restart pending: kubelet-arg gains max-pods=plenty'")
		output := n.exits(1, "rke2-steward restart")
		contains(t, output, "the kubelet exited", "max-pods", "was rolled back")
		contains(t, kept(n, output), "max-pods=plenty")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		equal(t, "the manifest", n.sh(uid), manifest)
		n.await("live")
	})
	l.story("a node that someone else restarted into a broken config shows the error, and rollback brings it back", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("sed -i '1i kube-apiserver-arg: [request-timeout=soon]' " + configPath + "; systemctl restart --no-block rke2-server")
		n.await("broken", `invalid argument \"soon\"`)
		contains(t, kept(n, n.sh("rke2-steward rollback")), "request-timeout=soon")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		equal(t, "the revision", n.await("live").Running, first)
	})
	l.story("the gates that ask the machine hold a change, and say why", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("rke2-steward pause")
		n.save(pinned + "admission: {enable: AlwaysPullImages}\n")
		n.eventually(`curl -s 127.0.0.1:9847/metrics | grep 'blocked{gate="paused"} 1'`)
		n.exits(3, "rke2-steward apply")

		n.sh(`cd /usr/local/bin; mv rke2 rke2.real; printf '#!/bin/sh\necho rke2 version v1.35.0+rke2r1\n' >rke2; chmod +x rke2`)
		n.await("waiting", "a restart would be an upgrade")
		n.sh("cd /usr/local/bin; mv rke2.real rke2; mount --bind -o ro /etc/rancher /etc/rancher")
		contains(t, n.exits(3, "rke2-steward apply --force"), "read-only file system")
		n.sh("umount /etc/rancher")
		contains(t, n.exits(3, "DBUS_SYSTEM_BUS_ADDRESS=unix:path=/run/none rke2-steward apply --force"), "cannot reach systemd")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)

		n.sh("systemctl stop rke2-server")
		// Its pods go on running, and nothing can vouch for them.
		n.eventually("rke2-steward status | grep 'not known which API server runs, since the container runtime does not answer'")
		n.await("waiting", "never starts it")
	})
}
