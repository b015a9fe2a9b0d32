package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/judge/cost"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

// costOf estimates a plan's restart from the node's files, which is enough for the gates.
func costOf(node *observe.Node, planned *plan.Plan) cost.Estimate {
	return cost.Of(node, cost.Restart{ReplacesAPIServer: planned.ReplacesAPIServer(node.Machine)})
}

// wholeCostOf also asks the cluster for its webhooks. It is for telling a person.
func (j *job) wholeCostOf(ctx context.Context, node *observe.Node, planned *plan.Plan) cost.Estimate {
	restart := cost.Restart{ReplacesAPIServer: planned.ReplacesAPIServer(node.Machine)}
	if node.Cluster != nil && cost.TunnelsThroughSupervisor(node.Snapshot) {
		restart.Webhooks, _ = j.cluster.FailClosedWebhooks(ctx) // An estimate that lacks them is no reason to stop a change.
	}
	return cost.Of(node, restart)
}
