package change

import (
	"context"
	"crypto/ecdsa"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/handover"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// NodeLock lets one steward process at a time work on the node. Package nodelock documents the methods.
type NodeLock interface {
	TryLock() (unlock func(), err error)
	Holder() nodelock.Holder
	End(holder nodelock.Holder) error
}

// Systemd restarts a unit.
type Systemd interface {
	Restart(ctx context.Context, unit string) error
}

// Handover ends the old API server of a restart as the new one starts. Package handover documents the methods.
type Handover interface {
	Arm(node *rke2.Snapshot)
	Disarm()
}

// Cluster is a connection to the API servers. Package kube documents the methods.
type Cluster interface {
	observe.ClusterReader
	kube.LockStore
	objects.Writer
	impact.Cluster
	impact.PodLister

	Servers(ctx context.Context) ([]kube.Node, error)
	Namespace(ctx context.Context, name string) (kube.Namespace, error)
	Rules(ctx context.Context) (map[string]kube.StoredRule, error)
	IsUnchanged(ctx context.Context, source kube.Source) bool
	Node(ctx context.Context, name string) (kube.Node, error)
	ServerReady(ctx context.Context, server kube.Node) error
	QueuedWorkers(ctx context.Context) ([]kube.Node, error)
	CountWorkers(ctx context.Context) (int, error)
	FailClosedWebhooks(ctx context.Context) ([]string, error)
	Publish(ctx context.Context, node string, update kube.Publication) error
	Reply(ctx context.Context, worker kube.Node, answer *kube.Answer) error
	Announce(ctx context.Context, node kube.Node, reason, message string, warning bool) error
	AnnounceRestore(ctx context.Context, server string, namespace kube.Namespace, message string) error
	Receive(ctx context.Context, named store.ParcelKey, own *ecdsa.PrivateKey) (kube.Parcel, error)
	Close()
}

// Prober finds out how a node behaves. Package prove documents the methods.
type Prober interface {
	Health(ctx context.Context, subject prove.Subject) prove.Verdict
	Prove(ctx context.Context, subject prove.Subject) prove.Verdict
	Baseline(ctx context.Context, node *observe.Node, expect store.Expectation) store.Baseline
	Watch(ctx context.Context, node *observe.Node, isHealthy bool) prove.Watched
	InUse(ctx context.Context, node *observe.Node, files rke2.NamedFiles) []string
	CanJoin(ctx context.Context, node *observe.Node) error
	Served(ctx context.Context, node *observe.Node) certs.Served
	Answers(ctx context.Context, address string) error
}

// Dialer connects to a node's cluster.
type Dialer func(node *observe.Node) (Cluster, error)

// Etcd asks a node's etcd how it is.
type Etcd func(ctx context.Context, node *observe.Node) (etcd.Health, error)

// Rehearser starts the components on the config of after. loaded is the node as RKE2 started on it.
type Rehearser func(ctx context.Context, after, loaded *rke2.Snapshot) store.Rehearsal

// RuleTrier tries the operator's new rules on a twin. wanted is all that their policy wants in the cluster.
type RuleTrier func(ctx context.Context, node *observe.Node, loaded *rke2.Snapshot, rules []deploy.Rule, wanted deploy.Objects) store.RuleVerdict

// ForMachine returns the engine for the node that the steward runs on.
func ForMachine() *Engine {
	tree := hostfs.New("/")
	return &Engine{
		Observer: observe.Observer{FS: tree, Clock: clock.System{}, Systemd: systemBus{}, ListPods: cri.Runtime.StaticPods},
		NodeLock: nodelock.Lock{Tree: tree, Live: true},
		Systemd:  systemBus{},
		Handover: &handover.Watcher{},
		Dial:     dial,
		Etcd:     observe.Etcd,
		Prober:   prove.Live{},
		Rehearse: rehearse.Run,
		TryRules: rehearse.Rules,
	}
}

// ForTree returns the engine for a node's files in a folder. It asks no systemd and no cluster.
func ForTree(root string) *Engine {
	tree := hostfs.New(root)
	return &Engine{Observer: observe.Observer{FS: tree, Clock: clock.System{}}, NodeLock: nodelock.Lock{Tree: tree}}
}

// ForReading returns an engine that can only look at some files, and plan for them.
func ForReading(files hostfs.FS) *Engine {
	return &Engine{Observer: observe.Observer{FS: files, Clock: clock.System{}}}
}

type systemBus struct{}

func (systemBus) Look(ctx context.Context, unit string) (systemd.Unit, error) {
	return systemd.Look(ctx, unit)
}

func (systemBus) Restart(ctx context.Context, unit string) error { return systemd.Restart(ctx, unit) }

func dial(node *observe.Node) (Cluster, error) {
	client, err := observe.Dial(node)
	if err != nil {
		return nil, err
	}
	return client, nil
}
