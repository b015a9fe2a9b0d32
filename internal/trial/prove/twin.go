package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Twin is a scratch control plane, as far as the exercises of a policy need it.
type Twin struct {
	// Config is the node with the files that the twin runs on. Flags are those of its API server.
	Config *rke2.Snapshot
	Flags  rke2.Flags
	Admin  *kube.Client
	// Node is the name of a Node in the twin.
	Node string
	// Root is where this machine sees the files of its API server.
	Root string
}

// OnTwin runs those exercises of the proof that need no kubelet, no network and none of the live cluster's objects.
func OnTwin(ctx context.Context, twin Twin, expect store.Expectation) Verdict {
	namespaces, err := twin.Admin.Namespaces(ctx)
	if err != nil {
		return verdict(Pending, "%v", err)
	}
	config := *twin.Config
	config.Manifest.Flags = twin.Flags
	node := &observe.Node{
		Run:  observe.Run{Machine: observe.Machine{Snapshot: &config}, State: &store.State{}},
		Link: observe.Link{Name: twin.Node, Cluster: &kube.Cluster{Namespaces: namespaces}},
	}
	// Nothing outside a twin can be at fault, so every fault counts, as it does on demand.
	return runExercises(ctx, Subject{Node: node, Expect: expect, OnDemand: true, target: twinTarget(twin), client: twin.Admin}, TwinProof)
}
