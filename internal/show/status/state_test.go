package status

import (
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func TestWhenANodeIsBroken(t *testing.T) {
	now := time.Unix(1e9, 0)
	longAgo := now.Add(-time.Hour)
	for name, c := range map[string]struct {
		service systemd.Unit
		health  prove.Result
		broken  bool
	}{
		"unwell after a healthy start": {systemd.Unit{State: "active", PID: 1, Invocation: "proven", Started: now}, prove.Pending, true},
		"between two starts":           {systemd.Unit{State: "activating", Invocation: "proven", Started: longAgo}, prove.Pending, false},
		"a start that takes too long":  {systemd.Unit{State: "activating", PID: 1, Started: longAgo}, prove.Pending, true},
		"a long import":                {systemd.Unit{State: "activating", PID: 1, Started: longAgo}, prove.Delayed, false},
		"exits at every start":         {systemd.Unit{State: "activating", Started: now}, prove.Failed, true},
	} {
		node := &observe.Node{Run: observe.Run{Machine: observe.Machine{Live: true, Now: now, Service: c.service}, State: &store.State{Inputs: store.Inputs{Invocation: "proven"}}}}
		if got := (&Assessment{Node: node, Health: prove.Verdict{Result: c.health}}).broken(); got != c.broken {
			t.Errorf("%s: broken is %t", name, got)
		}
	}
}
