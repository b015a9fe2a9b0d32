package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// begin puts a request on the first node, once it is safe to ask at all. That write fails if another command's came first.
// It calls prepare just before.
func (f *Fleet) begin(ctx context.Context, request store.Request, prepare func() error) error {
	// Files that were saved a moment ago take this long to show in the reports.
	const patience = 2 * settleTime
	var refusal error
	_, _, err := f.follow(ctx, patience, func(view View) bool {
		if refusal = f.refusalOf(request, view); refusal != nil {
			return false
		}
		if refusal = prepare(); refusal != nil {
			return true
		}
		refusal = f.Cluster.Ask(ctx, inOrderOfAsking(view.Nodes)[0], request)
		if refusal != nil && request.Retry {
			refusal = fmt.Errorf("%w; the policy's halts have been lifted all the same", refusal)
		}
		return refusal == nil
	})
	if err == nil && refusal != nil {
		return fmt.Errorf("no node was asked: %w", refusal)
	}
	return err
}

// inOrderOfAsking returns the nodes that take requests. The servers come first, so that no worker's turn is given before theirs.
func inOrderOfAsking(nodes []kube.Node) []kube.Node {
	var servers, workers []kube.Node
	for _, node := range nodes {
		switch {
		case !node.TakesRequests():
		case node.IsServer():
			servers = append(servers, node)
		default:
			workers = append(workers, node)
		}
	}
	return slices.Concat(servers, workers)
}

func (f *Fleet) refusalOf(request store.Request, view View) error {
	if len(inOrderOfAsking(view.Nodes)) == 0 {
		return errors.New("none has a daemon that takes requests; see `rke2-steward status --cluster`")
	}
	// The holder may only be slow to come back from a bad change, and a rollback is what someone wants just then.
	if wayOut := gate.WayOut(view.Lock, view.Nodes, f.Clock.Now()); wayOut != "" && request.Kind != store.Rollback {
		return fmt.Errorf("%s holds the cluster's lock. %s", view.Lock.Holder, wayOut)
	}
	if other := f.requestUnderWay(view); other != nil && other.ID != request.ID {
		takesOver := request.Kind == store.Rollback && other.Kind != store.Rollback
		if !takesOver {
			return fmt.Errorf("the %s of %s is under way; wait for it, or withdraw it with `kubectl annotate nodes --all rke2-steward/request-`", other.Kind, other.Actor())
		}
	}
	if request.Kind != store.Apply {
		return nil
	}
	if view.Lock.Paused != "" {
		return fmt.Errorf("the cluster was paused by %s; `rke2-steward resume --cluster` ends that", view.Lock.Paused)
	}
	var differing []string
	for _, node := range view.Nodes {
		if node.APIServer && node.TakesRequests() && node.Wants() != request.Policy {
			differing = append(differing, node.Name)
		}
	}
	if len(differing) > 0 {
		return fmt.Errorf("policy %s is not on %s, and a request carries no file; copy it there first", request.Policy, finding.Some(differing))
	}
	return nil
}

// requestUnderWay returns a request that some node is still to act on, or nil. A worker's word alone does not count.
func (f *Fleet) requestUnderWay(view View) *store.Request {
	for _, server := range view.Nodes {
		if !server.IsServer() || server.Request == nil {
			continue
		}
		isOpenOn := func(node kube.Node) bool {
			return node.Ready && node.HasOpenRequest(f.Clock.Now()) && node.Request.ID == server.Request.ID
		}
		if slices.ContainsFunc(view.Nodes, isOpenOn) {
			return server.Request
		}
	}
	return nil
}

// inability is why a node that has a steward cannot take a request, or "".
func inability(node kube.Node) string {
	switch said := node.Said(); {
	case said.Daemon == "":
		return "its steward is too old; upgrade it"
	case said.Daemon != kube.DaemonRunning:
		return "its daemon is not running; start that, or run the command there"
	case said.OptedOut:
		return "it has opted out of requests; run the command there"
	case said.State == string(status.Stuck):
		return "it is " + StandingOf(node).String()
	}
	return ""
}

// withdraw takes a request off every Node that has it, the workers first. It tries for a short while, also after an interruption.
func (f *Fleet) withdraw(ctx context.Context, id store.RequestID) (isGone bool) {
	const patience = 30 * time.Second
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*patience)
	defer cancel()
	_, isGone, _ = f.follow(ctx, patience, func(view View) bool { return f.withdrawFrom(ctx, id, view.Nodes) })
	return isGone
}

func (f *Fleet) withdrawFrom(ctx context.Context, id store.RequestID, nodes []kube.Node) (isGone bool) {
	for _, ofServers := range []bool{false, true} {
		var errs []error
		for _, node := range nodes {
			if node.IsServer() == ofServers && node.HasRequest(id) {
				errs = append(errs, f.Cluster.Withdraw(ctx, node))
			}
		}
		if errors.Join(errs...) != nil {
			return false
		}
	}
	return true
}
