package fleet

import (
	"cmp"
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

// begin puts the request on the first node, once it is safe to ask at all. That write fails if another command's came first.
// It calls prepare just before.
func (r *round) begin(ctx context.Context, prepare func() error) error {
	// Files that were saved a moment ago take this long to show in the reports.
	const patience = 2 * settleTime
	var refusal error
	_, _, err := r.follow(ctx, patience, func(view View) bool {
		if refusal = r.refusalOf(view); refusal != nil {
			return false
		}
		if refusal = prepare(); refusal != nil {
			return kube.Answered(refusal)
		}
		refusal = r.ask(ctx, r.inOrderOfAsking(view.Nodes)[0])
		if refusal != nil && r.request.Retry && r.request.Kind != store.Plan {
			refusal = fmt.Errorf("%w; the policy's halts have been lifted all the same", refusal)
		}
		return refusal == nil
	})
	if err == nil && refusal != nil {
		return fmt.Errorf("no node was asked: %w", refusal)
	}
	return err
}

// ask puts the request on one Node, with what only that node gets.
func (r *round) ask(ctx context.Context, node kube.Node) (err error) {
	request, known := r.request, r.progressOf(node.Name)
	if request.HasParcel() {
		if request.Parcel, err = r.Cluster.KeyFor(*r.shipment, node); err != nil {
			known.result = NodeResult{Name: node.Name, Result: Unable, Reason: err.Error()}
			return fmt.Errorf("%s: %w", node.Name, err)
		}
	}
	if outlook := r.surveyed[node.Name].Outlook; outlook != nil {
		request.Ticket = outlook.Ticket
	}
	err = r.Cluster.Ask(ctx, node, request)
	r.mayHaveAsked = r.mayHaveAsked || err == nil || !kube.Answered(err)
	known.wasSent = err == nil
	return err
}

// inOrderOfAsking returns the nodes that are meant and can take the request. The servers come before the workers,
// so that no worker's turn is given before theirs. While the node that is to go first has not succeeded, it is the only one.
func (r *round) inOrderOfAsking(nodes []kube.Node) []kube.Node {
	var servers, workers []kube.Node
	for _, node := range nodes {
		isHeldBack := r.awaitsFirst() && node.Name != r.scope.First
		switch {
		case !r.scope.Has(node) || !node.TakesPart() || r.inability(node) != "" || isHeldBack:
		case r.progressOf(node.Name).result.Result != "":
		case node.IsServer():
			servers = append(servers, node)
		default:
			workers = append(workers, node)
		}
	}
	return slices.Concat(servers, workers)
}

// awaitsFirst reports whether a node is to go first, and has not succeeded so far.
func (r *round) awaitsFirst() bool {
	if r.scope.First == "" {
		return false
	}
	result := r.progressOf(r.scope.First).result.Result
	return result != store.RequestDone && result != store.RequestUnchanged
}

func (r *round) refusalOf(view View) error {
	request := r.request
	if hasNoNode := len(r.inOrderOfAsking(view.Nodes)) == 0; hasNoNode && r.awaitsFirst() {
		return fmt.Errorf("%s is to go first, and cannot take the request; see `rke2-steward status --cluster`", r.scope.First)
	} else if hasNoNode {
		return errors.New("none has a daemon that takes requests of this kind; see `rke2-steward status --cluster`")
	}
	// The holder may only be slow to come back from a bad change, and a rollback is what someone wants just then.
	if wayOut := gate.WayOut(view.Lock, view.Nodes, r.Clock.Now()); wayOut != "" && request.Kind != store.Rollback {
		return fmt.Errorf("%s holds the cluster's lock. %s", view.Lock.Holder, wayOut)
	}
	if other := r.requestUnderWay(view); other != nil && other.ID != request.ID {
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
	for _, node := range r.scope.Of(view.Nodes) {
		if node.APIServer && node.TakesRequests() && node.Wants() != request.Policy {
			differing = append(differing, node.Name)
		}
	}
	if len(differing) > 0 {
		return fmt.Errorf("policy %s is not on %s, and this request carries no file; add -f FILE to deliver it", request.Policy, finding.Some(differing))
	}
	return nil
}

// requestUnderWay returns a request that some node is still to act on, or nil. A worker may write on its own Node, so there it must be signed.
func (f *Fleet) requestUnderWay(view View) *store.Request {
	for _, node := range view.Nodes {
		isOpen := node.Ready && node.HasOpenRequest(f.Clock.Now())
		if isOpen && (node.IsServer() || f.Cluster.IsSigned(node)) {
			return node.Request
		}
	}
	return nil
}

// inability is why a node that has a steward cannot take the request, or "".
func (r *round) inability(node kube.Node) string {
	needsNewRelease := r.request.NeedsRoot() || r.request.OnlyPending
	switch said := node.Said(); {
	case said.Daemon == "" || said.Daemon == kube.DaemonRunning && needsNewRelease && !said.KnowsDeliveries:
		return "its steward is too old; upgrade it"
	case said.Daemon != kube.DaemonRunning:
		return "its daemon is not running; start that, or run the command there"
	case said.OptedOut:
		return "it has opted out of requests; run the command there"
	case said.RefusesFiles && r.request.HasParcel():
		return "it has opted out of deliveries; copy the file there"
	case said.State == string(status.Stuck):
		return "it is " + StandingOf(node).String()
	case !node.Ready && r.request.Kind == store.Plan:
		return "its Node is not Ready"
	case r.surveyed != nil && r.surveyed[node.Name].Outlook == nil:
		return cmp.Or(r.surveyed[node.Name].Reason, "it has joined since the file was checked")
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
