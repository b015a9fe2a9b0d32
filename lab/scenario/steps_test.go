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
)

type journal struct {
	Phase, Failure, Delay string
	Requested, NoRestart  bool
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
	n.freezeAt(at, save)
	must(n.t, n.PowerOff())
}

// freezeAt saves a policy, and stops the daemon when its change reaches a step. Its watchdog ends that after a minute.
func (n node) freezeAt(at string, save func()) {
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
}
