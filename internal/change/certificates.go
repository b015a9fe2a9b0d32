package change

import (
	"context"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A renewal is a restart like any other. Its journal has the dates that are to move, and the state keeps them from the commit on.

// servedCache spares the components a handshake at every pass.
type servedCache struct {
	// key changes with each start, and with each certificate on the disk.
	key    string
	taken  time.Duration // as an uptime
	served certs.Served
}

// withServed returns the observation with the certificates that the components serve.
func (e *Engine) withServed(ctx context.Context, node *observe.Node) *observe.Node {
	const fresh = Rescan - time.Minute
	if !node.Up() || !node.Service.Running() {
		return node
	}
	key := fmt.Sprint(node.Service.Invocation, node.Verified(), node.Certificates.All)
	if e.served.key != key || e.uptime()-e.served.taken >= fresh {
		e.served = servedCache{key: key, taken: e.uptime(), served: e.Prober.Served(ctx, node)}
	}
	return node.WithServed(e.served.served)
}

// proveRenewal says whether the dates of a restart that has been proven have moved. Dates that have not are no reason to roll back.
func (j *job) proveRenewal(ctx context.Context, node *observe.Node, record *store.Record) {
	if len(record.Renews) == 0 {
		return
	}
	now := node.Certificates.With(j.Prober.Served(ctx, node))
	renewed := now.Those(func(one certs.Certificate) bool {
		before, wasDue := record.Renews[one.Name]
		return wasDue && one.Expires.After(before)
	})
	var unmoved []string
	for _, one := range now.Those(record.Renews.Has) {
		unmoved = append(unmoved, string(one.Name))
	}

	tell := func(isTrouble bool, format string, args ...any) {
		text := fmt.Sprintf(format, args...)
		record.Note(text)
		j.say(Message{Name: "renew", Detail: text, Trouble: isTrouble})
	}
	if len(renewed) > 0 {
		tell(false, "%d of %d certificates were renewed, and last until %s", len(renewed), len(record.Renews), clock.Date(renewed[0].Expires))
	}
	if len(unmoved) > 0 {
		tell(true, "RKE2 has not renewed %s", finding.Some(unmoved))
	}
	if before, wasDue := record.Renews[certs.Admin]; wasDue && now.Named(certs.Admin).Expires.After(before) {
		tell(true, "rke2.yaml has a new certificate, so replace each copy of it; the old one ends on %s", clock.Date(before))
	}
}
