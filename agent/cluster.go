package agent

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/sirupsen/logrus"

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
	arrivals *arrivals
	// started and followsRules are set once those watches have been started.
	started, followsRules bool
	isServer              bool
	// blocker is the workload that is being watched too, until stopBlocker is called.
	blocker     kube.Source
	stopBlocker context.CancelFunc
}

func newClusterWatch(engine *change.Engine, log logrus.FieldLogger) *clusterWatch {
	// A plain copy would keep the engine's last policy in memory for good.
	whole := engine.Observer
	observer := observe.Observer{FS: whole.FS, Clock: whole.Clock, Systemd: whole.Systemd, Version: whole.Version}
	arrivals := &arrivals{engine: &change.Engine{Observer: observer, Dial: engine.Dial}, log: log, arrived: make(chan struct{}, 1)}
	return &clusterWatch{changed: make(chan struct{}, 1), raw: make(chan struct{}, 1), observer: observer, arrivals: arrivals, stopBlocker: func() {}}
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
	w.isServer = node.Role != rke2.Worker
	subjects := []kube.Subject{kube.OwnNode(node.Name)}
	if w.isServer {
		subjects = kube.ServerSubjects()
		w.followArrivals(ctx)
	}
	for _, subject := range subjects {
		go follow(ctx, w.observer, w.wakesOn(subject), change.LastPoll)
	}
	go w.pace(ctx)
}

// followArrivals does not wait for a policy to ask for the guards, since pods are held from the middle of the pass that brings them.
func (w *clusterWatch) followArrivals(ctx context.Context) {
	// Pods wait while this watch is down, so it comes back soon after a restart of the API server.
	const longestPause = 4 * time.Second
	go follow(ctx, w.observer, w.arrivals.watch, longestPause)
	go w.arrivals.welcome(ctx)
}

// followRules starts the watches that only a server with rules needs. An API server before 1.30 would refuse them again and again.
func (w *clusterWatch) followRules(ctx context.Context) {
	if !w.isServer || w.followsRules || !change.HasRules(w.observer.Store()) {
		return
	}
	w.followsRules = true
	for _, subject := range kube.RuleSubjects() {
		go follow(ctx, w.observer, w.wakesOn(subject), change.LastPoll)
	}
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
		go follow(ctx, w.observer, w.wakesOn(blocker.Subject()), change.LastPoll)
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

// watch lasts as long as one connection. It calls works whenever that is seen to work.
type watch func(ctx context.Context, client *kube.Client, works func()) error

func (w *clusterWatch) wakesOn(subject kube.Subject) watch {
	return func(ctx context.Context, client *kube.Client, works func()) error {
		return client.Watch(ctx, subject, func() {
			works()
			signal(w.raw)
		})
	}
}

func follow(ctx context.Context, observer observe.Observer, one watch, longestPause time.Duration) {
	pause := store.Doubling{First: time.Second, Longest: longestPause}
	for failures := 0; ctx.Err() == nil; failures++ {
		_ = watchOnce(ctx, observer, one, func() { failures = 0 })
		observer.Clock.Sleep(ctx, jitter(pause.After(failures)))
	}
}

// watchOnce reads the certificates and the peers anew, and watches until the connection ends.
func watchOnce(ctx context.Context, observer observe.Observer, one watch, works func()) error {
	node, err := observer.ForDialling(ctx)
	if err != nil {
		return err
	}
	client, err := observe.Dial(node)
	if err != nil {
		return err
	}
	defer client.Close()
	return one(ctx, client, works)
}

func jitter(delay time.Duration) time.Duration { return delay/2 + rand.N(delay/2) }
