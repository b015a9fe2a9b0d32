package prove

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Baseline notes how the node behaves before the restart, so that what was wrong already is not blamed on the change.
func (Live) Baseline(ctx context.Context, node *observe.Node, expect store.Expectation) store.Baseline {
	baseline := store.Baseline{Down: downAuxiliaries(ctx, node)}
	if node.Cluster == nil {
		return baseline
	}
	baseline.Cluster = node.Cluster.ID()
	client, err := observe.Dial(node)
	if err != nil {
		return baseline
	}
	defer client.Close()
	if !node.Role.HasAPIServer() {
		return baseline
	}
	subject := Subject{Node: node, Expect: expect, client: client}
	baseline.Pod = new(subject.testPod())
	baseline.Webhooks = webhookSettings(node.Snapshot)
	baseline.Refused = map[string]string{}
	answers, _ := subject.sendAll(ctx, slices.DeleteFunc(probesFor(subject), func(p probe) bool { return p.outside }))
	for _, a := range answers {
		switch {
		case a.refusal == nil:
			baseline.Admitted = append(baseline.Admitted, a.probe.key())
		case kube.Answered(a.refusal):
			baseline.Refused[a.probe.key()] = refusalOf(a.refusal).cause
		}
	}
	return baseline
}
