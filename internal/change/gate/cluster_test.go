package gate

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

type probes struct {
	down   string
	health etcd.Health
	stale  error
}

func (p *probes) Ready(_ context.Context, server kube.Node) error {
	if server.Name == p.down {
		return errors.New("no answer")
	}
	return nil
}
func (p *probes) Exists(_ context.Context, node string) bool { return node != "gone" }
func (p *probes) Etcd(context.Context) (etcd.Health, error)  { return p.health, nil }
func (p *probes) Answers(context.Context, string) error      { return nil }
func (p *probes) CanJoin(context.Context) error              { return p.stale }

func TestClusterGates(t *testing.T) {
	members := func(n int) func(*observe.Node, *probes) {
		return func(_ *observe.Node, p *probes) { p.health.Members = make([]etcd.Member, n) }
	}
	for name, c := range map[string]struct {
		arrange func(*observe.Node, *probes)
		want    string
	}{
		"three healthy members": {members(3), ""},
		"a single server":       {members(1), ""},
		"an external datastore": {members(0), ""},
		"two members":           {members(2), "etcd has two members"},
		"two, and a waiver": {func(n *observe.Node, p *probes) {
			members(2)(n, p)
			n.Policy = &policy.Policy{Waive: map[finding.Code]string{finding.TwoServers: "known"}}
		}, ""},
		"two, neither of them this node": {func(n *observe.Node, p *probes) { members(2)(n, p); n.Role = rke2.ControlPlane }, ""},
		"a member is down": {func(_ *observe.Node, p *probes) {
			p.health.Members = []etcd.Member{{}, {}, {Name: "c", Problem: "is out"}}
		}, "c is out"},
		"an alarm":                  {func(_ *observe.Node, p *probes) { p.health.Alarms = []string{"NOSPACE"} }, "NOSPACE"},
		"an API server is down":     {func(_ *observe.Node, p *probes) { p.down = "b" }, "b is down"},
		"etcd-only has none to ask": {func(_ *observe.Node, p *probes) { p.down = "c" }, ""},
		"an upgrade is under way":   {func(n *observe.Node, _ *probes) { n.Cluster.Servers[1].Version = "v1.35.0" }, "finish the upgrade"},
		"the lock is held":          {func(n *observe.Node, _ *probes) { n.Cluster.Lock.Holder = "b" }, "b has held"},
		"its holder's Node is gone": {func(n *observe.Node, _ *probes) { n.Cluster.Lock.Holder = "gone" }, ""},
		"and is still a member": {func(n *observe.Node, p *probes) {
			n.Cluster.Lock.Holder, p.health.Members = "gone", []etcd.Member{{}, {}, {Name: "gone", Problem: "is out"}}
		}, "gone is out"},
		"a stale server URL": {func(_ *observe.Node, p *probes) { p.stale = errors.New("does not answer") }, "may not start again"},
		"no cluster":         {func(n *observe.Node, _ *probes) { n.Cluster = nil }, "cannot be read"},
	} {
		nodes := []kube.Node{{Name: "a", UID: "1", APIServer: true}, {Name: "b", APIServer: true, Ready: true}, {Name: "c", Etcd: true, Ready: true}}
		node := &observe.Node{
			Run:  observe.Run{Machine: observe.Machine{Snapshot: &rke2.Snapshot{Role: rke2.Server}}},
			Link: observe.Link{Name: "a", Cluster: &kube.Cluster{Self: nodes[0], Servers: nodes}},
		}
		asked := &probes{}
		c.arrange(node, asked)
		gates := []Gate{{Ask: lock}, {Ask: servers, Costly: true}, {Ask: quorum, Costly: true}, {Ask: join, Costly: true}}
		waits, _ := Ask(t.Context(), gates, Situation{Node: node, Restart: true, Probes: asked}, false)
		if (len(waits) == 0) != (c.want == "") || len(waits) > 0 && !strings.Contains(waits[0].Reason, c.want) {
			t.Errorf("%s: %v, want %q", name, waits, c.want)
		}
	}
}
