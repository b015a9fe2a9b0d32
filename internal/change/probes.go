package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

// probes answers the gates' questions about other machines.
type probes struct {
	engine  *Engine
	node    *observe.Node
	cluster Cluster
}

func (p probes) Ready(ctx context.Context, server kube.Node) error {
	return p.cluster.ServerReady(ctx, server)
}

// Exists is true unless the cluster says that there is no such Node.
func (p probes) Exists(ctx context.Context, node string) bool {
	_, err := p.cluster.Node(ctx, node)
	return !kube.IsNotFound(err)
}

func (p probes) Etcd(ctx context.Context) (etcd.Health, error) { return p.engine.Etcd(ctx, p.node) }

func (p probes) CanJoin(ctx context.Context) error { return p.engine.Prober.CanJoin(ctx, p.node) }

func (p probes) Answers(ctx context.Context, address string) error {
	return p.engine.Prober.Answers(ctx, address)
}
