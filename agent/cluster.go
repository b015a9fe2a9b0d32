package agent

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// clusterWatch wakes the loop when a namespace, a server's Node or the lock changes.
type clusterWatch struct {
	changed  chan struct{}
	raw      chan struct{}
	observer observe.Observer
	started  bool
	// blocker is the workload that is being watched too, until stopBlocker is called.
	blocker     kube.Source
	stopBlocker context.CancelFunc
}

func newClusterWatch(observer observe.Observer) *clusterWatch {
	// A plain copy would keep the engine's last policy in memory for good.
	observer = observe.Observer{FS: observer.FS, Clock: observer.Clock, Systemd: observer.Systemd, Version: observer.Version}
	return &clusterWatch{changed: make(chan struct{}, 1), raw: make(chan struct{}, 1), observer: observer, stopBlocker: func() {}}
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// ensure starts the watches once RKE2 runs. A server needs them even with no policy, to give workers their turns.
func (w *clusterWatch) ensure(ctx context.Context) {
	if w.started {
		return
	}
	node, err := w.observer.ForDialling(ctx)
	if err != nil || !node.Up() || node.Name == "" {
		return
	}
	if _, err := observe.Dial(node); err != nil {
		return
	}
	w.started = true
	subjects := kube.ServerSubjects()
	if node.Role == rke2.Worker {
		subjects = []kube.Subject{kube.OwnNode(node.Name)}
	}
	for _, subject := range subjects {
		go w.follow(ctx, w.observer, subject)
	}
	go w.pace(ctx)
}

// followBlocker watches the workload for which a change is refused, in place of the last one. It takes nil for none.
func (w *clusterWatch) followBlocker(ctx context.Context, blocker *kube.Source) {
	if blocker != nil && *blocker == w.blocker {
		return
	}
	w.stopBlocker()
	w.blocker = kube.Source{}
	if blocker != nil {
		w.blocker = *blocker
		ctx, w.stopBlocker = context.WithCancel(ctx)
		go w.follow(ctx, w.observer, blocker.Subject())
	}
}

// pace keeps a cluster that churns namespaces from keeping the daemon busy.
func (w *clusterWatch) pace(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.raw:
			signal(w.changed)
			w.observer.Clock.Sleep(ctx, jitter(time.Second))
		}
	}
}

func (w *clusterWatch) follow(ctx context.Context, observer observe.Observer, subject kube.Subject) {
	pause := store.Doubling{First: time.Second, Longest: change.LastPoll}
	for failures := 0; ctx.Err() == nil; failures++ {
		_ = watchOnce(ctx, observer, subject, func() {
			failures = 0
			signal(w.raw)
		})
		observer.Clock.Sleep(ctx, jitter(pause.After(failures)))
	}
}

// watchOnce reads the certificates and the peers anew, and watches until the connection ends.
func watchOnce(ctx context.Context, observer observe.Observer, subject kube.Subject, changed func()) error {
	node, err := observer.ForDialling(ctx)
	if err != nil {
		return err
	}
	client, err := observe.Dial(node)
	if err != nil {
		return err
	}
	defer client.Close()
	return client.Watch(ctx, subject, changed)
}

func jitter(delay time.Duration) time.Duration { return delay/2 + rand.N(delay/2) }
