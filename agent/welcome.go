package agent

import (
	"context"
	"sync"

	"github.com/sirupsen/logrus"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

// arrivals are the new namespaces whose pods may be waiting. They are seen to beside the loop, which may be busy for minutes.
type arrivals struct {
	engine  *change.Engine
	log     logrus.FieldLogger
	arrived chan struct{}

	mutex sync.Mutex
	names []string
}

func (a *arrivals) watch(ctx context.Context, client *kube.Client, works func()) error {
	return client.WatchUnready(ctx, func(name string) {
		works()
		a.mutex.Lock()
		defer a.mutex.Unlock()
		a.names = append(a.names, name)
		signal(a.arrived)
	})
}

func (a *arrivals) take() []string {
	a.mutex.Lock()
	defer a.mutex.Unlock()
	names := a.names
	a.names = nil
	return names
}

func (a *arrivals) welcome(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-a.arrived:
		}
		made, err := a.engine.Welcome(ctx, a.take())
		for _, change := range made {
			for _, line := range change.Describe() {
				a.log.WithField("step", "objects").Info(line)
			}
		}
		if err != nil {
			a.log.WithError(err).Debug("a new namespace is left to the next pass") // which reports the error if it lasts
		}
	}
}
