package scenario_test

import (
	"slices"
	"syscall"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestKilledAtEveryStep(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace test")
	})
	kill := func(_ string, pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }
	killedAt := func(t testing.TB, got []string, want ...string) {
		for _, step := range want {
			if !slices.Contains(got, step) || !slices.Contains(got, step+":done") {
				t.Errorf("not killed before and after %s, only at %v", step, got)
			}
		}
	}

	l.story("a good change ends proven on the new revision", func(l lab) {
		t, n := l.t, l.server(1)
		stop := n.atSteps(kill)
		n.save(pinned)
		n.await("live")
		killedAt(t, stop(), "preparing", "committing", "restarting", "proving")
		n.enforcesPinned()
	})
	l.story("a bad change ends proven on the old one", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		config := n.sh("cat " + configPath)
		stop := n.atSteps(kill)
		n.save(pinned + fatal)
		n.await("held", fatalWords)
		killedAt(t, stop(), "preparing", "committing", "restarting", "proving", "back:reverting", "back:restarting", "back:proving")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		n.enforcesPinned()
		n.eventually("rke2-steward status --cluster | grep 'The lock is free'")
	})
	l.story("a bad change that the node boots into after a power cut ends proven on the old revision", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(pinned)
		config := n.sh("cat " + configPath)
		n.cutPowerAt("committing:done", func() { n.save(fatalOf(1)) })
		must(t, n.Boot(t.Context()))
		n.await("held", fatalWords)
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		n.enforcesPinned()
	})
}
