package change

import (
	"context"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// watchCache spares the issuers a request at every pass, of which a busy cluster causes many.
type watchCache struct {
	of      watchKey
	taken   time.Duration // as an uptime
	watched prove.Watched
}

type watchKey struct {
	started   time.Time // the API server's process
	isHealthy bool
}

func (j *job) watch(ctx context.Context, node *observe.Node, health prove.Verdict) prove.Watched {
	const fresh = 20 * time.Second
	if !node.Live || !node.Role.HasAPIServer() || !node.Manifest.Exists() {
		return prove.Watched{}
	}
	key := watchKey{started: health.Started, isHealthy: health.Healthy()}
	isFresh := j.watched.taken != 0 && j.watched.of == key && j.uptime()-j.watched.taken < fresh
	if !isFresh {
		j.watched = watchCache{of: key, taken: j.uptime(), watched: j.Prober.Watch(ctx, node, key.isHealthy)}
	}
	return j.watched.watched
}
