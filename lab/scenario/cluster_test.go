package scenario_test

import (
	"errors"
	"os"
	"sync"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

type servers []node

// servers returns the lab's first servers.
func (l lab) servers(count int) (first servers) {
	for i := range count {
		first = append(first, l.server(i+1))
	}
	return first
}

// workers returns the lab's first workers.
func (l lab) workers(count int) (first servers) {
	for i := range count {
		first = append(first, l.worker(i+1))
	}
	return first
}

func (s servers) save(policy string) {
	var group sync.WaitGroup
	for _, n := range s {
		group.Go(func() { n.save(policy) })
	}
	group.Wait()
}

func (s servers) awaitLive() {
	for range 2 { // one that is live with wider whitelists has another turn to come
		for _, n := range s {
			n.await("live")
		}
	}
}

// watch checks, while do runs, that two servers are always ready, that a client that fails over
// loses no request, and that no ready server refuses a valid pod or gives a system pod a selector.
func (s servers) watch(t testing.TB, do func()) {
	samples := meanwhile(func() {
		ready, served := 0, false
		for _, n := range s {
			if n.api.Get("/readyz") != nil {
				continue
			}
			ready++
			served = served || n.api.Get("/api/v1/namespaces/default") == nil
			for _, namespace := range []string{"kube-system", "test"} {
				selector, err := offer(n.api, namespace, false)
				// A server that is being stopped may answer anything at the last; it is then no longer ready.
				if errors.Is(err, errRefused) && n.api.Get("/readyz") == nil {
					t.Errorf("%s, in %s: %v", n.Name, namespace, err)
				} else if namespace == "kube-system" && selector != "" {
					t.Errorf("%s gives a pod in kube-system %s", n.Name, selector)
				}
			}
		}
		if ready < len(s)-1 || !served {
			t.Errorf("%d servers are ready, and the request was served: %t", ready, served)
		}
	}, do)
	t.Logf("  %d samples", samples)
}

func TestClusterFaults(t *testing.T) {
	l := up(t, rig.Options{Servers: 4, Unstarted: []string{"server-4"}})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace test")
	})

	l.story("with one server down nobody restarts, and a holder whose power is cut finishes when it is back", func(l lab) {
		t := l.t
		all := l.servers(3)
		all[0].sh("rke2-steward pause --cluster")
		all.save(pinned)
		all[2].await("waiting", "the cluster was paused")
		must(t, all[2].PowerOff())
		before := all[0].invocation() + all[1].invocation()
		all[0].sh("rke2-steward resume --cluster")
		all[0].await("waiting", "server-3 is down")
		all[1].await("waiting", "server-3 is down")
		equal(t, "RKE2's invocations", all[0].invocation()+all[1].invocation(), before)

		// So that server-2 is the first to hold the lock.
		all[0].sh("rke2-steward pause")
		must(t, os.WriteFile(all[2].Disk("/var/lib/rke2-steward/paused"), []byte("the test"), 0o600))
		all[1].cutPowerAt("proving", func() { must(t, all[2].Boot(t.Context())) })
		all[0].sh("rke2-steward resume")
		all[2].sh("rke2-steward resume")
		all[0].await("waiting", "server-2 has held the cluster's lock")
		contains(t, all[0].sh("rke2-steward status --cluster"), "server-2 has held the lock")

		must(t, all[1].Boot(t.Context()))
		all.awaitLive()
		all[0].eventually("rke2-steward status --cluster | grep 'The lock is free'")
		all[1].enforcesPinned()
	})
	l.story("a server that joins with the policy on its disk enforces it from its first request", func(l lab) {
		t := l.t
		l.servers(3).needPolicy(pinned)
		late := l.server(4)
		late.sh("systemctl stop rke2-steward")
		late.save(pinned)
		must(t, late.PowerOff())
		meanwhile(func() {
			if _, err := offer(late.api, "test", true); err == nil {
				t.Error("server-4 admitted a privileged pod")
			}
		}, func() {
			must(t, late.Boot(t.Context()))
			late.await("live", "first start")
		})
		late.gives("test", `{"env":"test"}`)
		equal(t, "starts of RKE2", late.sh("journalctl -u rke2-server | grep -c 'up and running'"), "1\n")
	})
	l.story("the servers label a new namespace once, and restore it once", namespacesAreNotFoughtOver)
}

func TestSplitRoles(t *testing.T) {
	l := up(t, rig.Options{Servers: 3, ConfigOf: map[string]string{"server-2": "disable-etcd: true\n", "server-3": "disable-apiserver: true\n"}})

	l.story("a member of a two-member etcd needs a waiver, and a node with no API server never restarts", func(l lab) {
		t := l.t
		all := l.servers(3)
		full, controlPlane, etcdOnly := all[0], all[1], all[2]
		full.sh("kubectl create namespace test")
		all.save(pinned)
		controlPlane.await("live")
		full.await("waiting", "etcd has two members")
		all.save(pinned + "waive: {two-servers: we know}\n")
		all.awaitLive()
		controlPlane.enforcesPinned()
		full.enforcesPinned()
		equal(t, "restarts of the etcd-only server", etcdOnly.restarts(), 0)
		contains(t, etcdOnly.sh("rke2-steward status --cluster"), " server ", " control-plane ", " etcd ")
	})
	l.story("a stale server URL, which would fail the change and its rollback, is found before the restart", func(l lab) {
		t := l.t
		controlPlane := l.server(2)
		invocation := controlPlane.invocation()
		controlPlane.sh("sed -i s/:9345/:9346/ " + configPath)
		contains(t, controlPlane.exits(3, "rke2-steward restart --accept --timeout 5s"), "192.0.2.11:9346", "does not answer")
		equal(t, "RKE2's invocation", controlPlane.invocation(), invocation)
		controlPlane.sh("sed -i s/:9346/:9345/ " + configPath)
	})
}
