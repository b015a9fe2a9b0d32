package change

import (
	"context"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (c connection) Nodes(context.Context) ([]kube.Node, error) {
	return read(c, "all Nodes", c.world.nodes)
}

// mark changes a Node from outside, which wakes its daemon.
func (c connection) mark(node kube.Node, what string, change func(*nodeObject)) error {
	return c.call(nodeWrite, node.Name+" "+what, func() error {
		object := c.nodes[node.Name]
		if node.ResourceVersion != "" && node.ResourceVersion != object.version {
			return errConflict
		}
		c.world.note("%s: %s %s", c.from.name, node.Name, what)
		change(object)
		object.version = c.changed()
		c.nodeWrites++
		c.world.named(node.Name).wake()
		return nil
	})
}

func (c connection) CallRoll(_ context.Context, node string, call kube.RollCall) error {
	return c.mark(kube.Node{Name: node}, "is called", func(object *nodeObject) { object.rollCall = call })
}

func (c connection) Ask(_ context.Context, node kube.Node, request store.Request) error {
	return c.mark(node, "is asked", func(object *nodeObject) {
		object.request = encoded(request)
		c.traffic.add(object.request)
		c.world.sawRequest(c.world.named(node.Name), request)
	})
}

func (connection) IsSigned(node kube.Node) bool { return node.Distrust == "" }

func (c connection) Withdraw(_ context.Context, node kube.Node) error {
	return c.mark(node, "is no longer asked", func(object *nodeObject) { object.request = nil })
}

// A clusterCommand is one with --cluster, and how it ended.
type clusterCommand struct {
	*process
	request store.Request
	summary fleet.Summary
	rollout fleet.Rollout
	survey  fleet.Survey
	steps   []string // those that are no detail
	err     error
	cancel  context.CancelFunc
}

func (m *machine) beginOnCluster(name string, body func(context.Context, *clusterCommand, *fleet.Fleet)) *clusterCommand {
	w, c := m.world, &clusterCommand{}
	c.process = w.spawn(m, name+" --cluster", func(ctx context.Context) {
		ctx, c.cancel = context.WithCancel(ctx)
		say := func(step fleet.Step) {
			w.note("%s: %s: %s", c.name, step.Node, step.Text)
			if !step.IsDetail {
				c.steps = append(c.steps, step.Node+" "+step.Text)
			}
		}
		body(ctx, c, &fleet.Fleet{Cluster: connection{w.api, m, m.state().Peers}, Clock: m, Say: say})
		w.note("%s ends: %v %v %v", c.name, c.summary, c.rollout.Ending, c.err)
	})
	w.run(c.process)
	return c
}

func (m *machine) beginAsking(typed store.Ask, patience time.Duration) *clusterCommand {
	return m.beginAskingOf(fleet.Scope{}, typed, patience, nil)
}

// beginAskingOf lets adjust, if that is set, add to the request what only the command's flags say.
func (m *machine) beginAskingOf(scope fleet.Scope, typed store.Ask, patience time.Duration, adjust func(*store.Request)) *clusterCommand {
	w := m.world
	w.requests++
	id := store.RequestID(fmt.Sprint("R", w.requests))
	w.note("%s: asks for %+v", m.name, typed)
	return m.beginOnCluster(string(typed.Kind), func(ctx context.Context, c *clusterCommand, all *fleet.Fleet) {
		engine := m.newEngine("request")
		node, err := engine.Observer.Files(ctx, nil)
		if c.err = err; err != nil {
			return
		}
		typed.By = "user test"
		if c.request, c.err = fleet.Compose(node, scope.Of(w.nodes()), typed, patience); c.err != nil {
			return
		}
		c.request.ID = id // A seed has to decide all that happens.
		all.Scope = scope
		if adjust != nil {
			adjust(&c.request)
		}
		if typed.Accept {
			objections, _ := engine.Objections(ctx) // The nodes must decline by themselves what the command would refuse.
			c.request.Risks, c.request.Losses = objections.Risks(), objections.Losses
		}
		c.summary, c.err = all.Ask(ctx, c.request, func() error {
			if !typed.Retry {
				return nil
			}
			w.retried = true
			return engine.RetryEverywhere(ctx, c.request.Policy)
		})
	})
}

func (m *machine) ask(typed store.Ask) *clusterCommand {
	return m.beginAsking(typed, time.Hour).await()
}

func (m *machine) beginWaiting(patience time.Duration) *clusterCommand {
	return m.beginOnCluster("wait", func(ctx context.Context, c *clusterCommand, all *fleet.Fleet) {
		c.rollout, c.err = all.Wait(ctx, m.name, patience)
	})
}

func (c *clusterCommand) await() *clusterCommand {
	c.on.world.t.Helper()
	c.on.world.until(c.name+" has ended", func() bool { return c.ended })
	return c
}

// gives checks how a request has ended, and each node's result.
func (c *clusterCommand) gives(ending fleet.Ending, results ...store.RequestResult) *clusterCommand {
	t := c.on.world.t
	t.Helper()
	var got []store.RequestResult
	for _, node := range c.summary.Nodes {
		got = append(got, node.Result)
	}
	equal(t, fmt.Sprint("the results of ", c.summary, c.err), got, results)
	equal(t, "the ending", c.summary.Ending, ending)
	return c
}

func (c *clusterCommand) says(words ...string) {
	c.on.world.t.Helper()
	contains(c.on.world.t, fmt.Sprint(c.summary, c.rollout.Troubled, c.rollout.Pending, c.err), words...)
}
