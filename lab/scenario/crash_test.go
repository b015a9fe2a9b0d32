package scenario_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

type journal struct {
	Phase, Failure string
	Requested      bool
}

// journal reads the change under way straight from the node's disk, so also while the node is off.
func (n node) journal() journal {
	var state struct{ Journal journal }
	data, _ := os.ReadFile(n.Disk("/var/lib/rke2-steward/state.json"))
	_ = json.Unmarshal(data, &state) // a new node has none
	return state.Journal
}

// atSteps calls strike whenever the daemon is held at a step of its journal that it has not been held at before:
// once as it reads the step, and once when it has acted and is about to record that. The result lists the steps.
func (n node) atSteps(strike func(step string, pid int)) (stop func() []string) {
	var mutex sync.Mutex
	seen := map[string]bool{}
	end, err := n.Intercept("/var/lib/rke2-steward", func(pid int, name string) {
		journal := n.journal()
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		if journal.Phase == "" || !strings.Contains(string(args), "\x00run\x00") || !strings.Contains(name, "state.json") {
			return
		}
		step := journal.Phase
		if journal.Requested && step == "restarting" {
			step = "restarted"
		}
		if journal.Failure != "" {
			step = "back:" + step
		}
		if name != "state.json" {
			step += ":done"
		}
		mutex.Lock()
		defer mutex.Unlock()
		if !seen[step] {
			seen[step] = true
			strike(step, pid)
		}
	})
	must(n.t, err)
	n.t.Cleanup(end)
	return func() []string {
		end()
		return slices.Sorted(maps.Keys(seen))
	}
}

// cutPowerAt saves a policy, and cuts the node's power when its change reaches a step.
func (n node) cutPowerAt(at string, save func()) {
	reached := make(chan struct{})
	stop := n.atSteps(func(step string, pid int) {
		if step == at {
			_ = syscall.Kill(pid, syscall.SIGSTOP)
			close(reached)
		}
	})
	save()
	n.until(func() error {
		select {
		case <-reached:
			return nil
		default:
			return fmt.Errorf("the change has not reached %s", at)
		}
	})
	stop()
	must(n.t, n.PowerOff())
}

func TestKilledAtEveryStep(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	n := l.server(1)
	n.sh("kubectl create namespace test")
	kill := func(_ string, pid int) { _ = syscall.Kill(pid, syscall.SIGKILL) }
	killedAt := func(got []string, want ...string) {
		for _, step := range want {
			if !slices.Contains(got, step) || !slices.Contains(got, step+":done") {
				t.Errorf("not killed before and after %s, only at %v", step, got)
			}
		}
	}

	l.step("a good change ends proven on the new revision", func() {
		stop := n.atSteps(kill)
		n.save(pinned)
		n.await("live")
		killedAt(stop(), "preparing", "committing", "restarting", "proving")
		n.enforcesPinned()
	})
	config := n.sh("cat " + configPath)
	l.step("a bad change ends proven on the old one", func() {
		stop := n.atSteps(kill)
		n.save(pinned + fatal)
		n.await("held", fatalWords)
		killedAt(stop(), "preparing", "committing", "restarting", "proving", "back:reverting", "back:restarting", "back:proving")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		n.enforcesPinned()
		n.eventually("rke2-steward status --cluster | grep 'The lock is free'")
	})
}

func TestPowerCutAfterTheCommit(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	n := l.server(1)
	n.sh("kubectl create namespace test")

	l.step("a good change ends proven on the new revision", func() {
		n.cutPowerAt("restarting", func() { n.save(pinned) })
		must(t, n.Boot(t.Context()))
		n.await("live")
		n.enforcesPinned()
	})
	config := n.sh("cat " + configPath)
	l.step("a bad change, which the node boots into, ends proven on the old one", func() {
		n.cutPowerAt("committing:done", func() { n.save(pinned + fatal) })
		must(t, n.Boot(t.Context()))
		n.await("held", fatalWords)
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
		n.enforcesPinned()
	})
}
