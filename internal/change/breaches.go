package change

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// breachCache spares the cluster a listing of its pods at every pass.
type breachCache struct {
	// key changes with each update of a namespace that enforces a level. A pod may have come in while its label was looser.
	key string
	// taken is an uptime, and took is how long the listing was.
	taken, took time.Duration
	found       *impact.Breaches
}

// findBreaches looks for running pods that break their level. A command that changes the node does not wait for that.
func (j *job) findBreaches(ctx context.Context, found *status.Assessment) {
	const (
		// A breach is looked at again soon, since no event tells of its end.
		freshIfFound, freshIfNone = 20 * time.Second, Rescan - time.Minute
		// restPerListing keeps the listings of a large cluster to a small share of the time.
		restPerListing = 20
		patience       = 30 * time.Second
	)
	node := found.Node
	isWanted := !j.intent.IsCommand() && !j.intent.AtBoot && j.intent.Kind != store.Rollback && !node.State.Released()
	if !isWanted || node.Cluster == nil || !node.Role.HasAPIServer() || !found.Health.Healthy() {
		return
	}
	security := policy.Sections.Expect(found.Plan.Pending.Loaded).Security
	// Nobody knows whether the API server has read a hand edit of its levels.
	if len(found.Plan.HandEdits.Present) > 0 && !reflect.DeepEqual(security, node.RunningSecurity()) {
		return
	}
	levels := impact.Enforced(security, node.Cluster.Namespaces)
	hash := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(levels)) {
		fmt.Fprintln(hash, name, levels[name], node.Cluster.Namespaces[name].Version)
	}
	key := fmt.Sprintf("%x %v", hash.Sum(nil), security.Exempt["runtimeClasses"])

	last := j.breaches
	age, fresh := j.uptime()-last.taken, freshIfNone
	if last.found == nil || last.found.Pods > 0 {
		fresh = freshIfFound
	}
	rest := restPerListing*last.took - age
	switch {
	case last.key == key && age < fresh:
	case rest > 0:
		found.BreachesDue = node.Now.Add(rest)
	default:
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		began := j.uptime()
		breaches, err := impact.Running(ctx, j.cluster, security, levels, node.Version.Minor)
		j.breaches = breachCache{key: key, taken: j.uptime(), took: j.uptime() - began}
		if err == nil {
			j.breaches.found = &breaches
		}
	}
	found.Breaches = j.breaches.found
}
