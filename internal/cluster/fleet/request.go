package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// These results are the command's own, for nodes that have given none.
const (
	// Skipped is of a node without a steward.
	Skipped store.RequestResult = "skipped"
	// Unable is of one that cannot take a request, or does not answer.
	Unable store.RequestResult = "unable"
	// Unfinished is of one that was still to act when the time was up.
	Unfinished store.RequestResult = "unfinished"
)

// silenceLimit is how long a node that makes no change may take to reply. A daemon's watch reconnects within half a minute.
const silenceLimit = 2 * time.Minute

// Summary is how a request has ended.
type Summary struct {
	Ending Ending
	Nodes  []NodeResult
	// StillStands says that the request could not be withdrawn, so that a node may yet act on it before it expires.
	StillStands bool
}

// NodeResult is how a request has ended on one node.
type NodeResult struct {
	Name   string              `json:"name"`
	Result store.RequestResult `json:"result"`
	Reason string              `json:"reason"`
	// Outlook is of a node that is ready for a file.
	Outlook *store.Outlook `json:"-"`
}

// HasActed reports whether the node has made the change, or tried to. Such a result is said as it comes.
func (n NodeResult) HasActed() bool {
	return n.Result == store.RequestDone || n.Result == store.RequestFailed
}

// Ask has the nodes act on a request, and follows them until all have ended it or it expires. It then withdraws the request,
// as it does when it is interrupted. It calls prepare before the first node is asked.
func (f *Fleet) Ask(ctx context.Context, request store.Request, prepare func() error) (Summary, error) {
	return (&round{Fleet: f, request: request, scope: f.Scope}).run(ctx, prepare)
}

// round is one request on its way through the cluster.
type round struct {
	*Fleet
	request store.Request
	scope   Scope
	// isQuiet keeps the nodes' steps from being said.
	isQuiet bool
	last    View
	// mayHaveAsked says that a write of the request has got through, or has had no answer.
	mayHaveAsked bool

	// These are for a request with a file. surveyed is what each node has made of the file, once it is to be installed.
	shipment *kube.Shipment
	surveyed map[string]NodeResult
	// mostWorkers, if set, bounds those that have been asked and are yet to restart. The servers read each of them at every turn.
	mostWorkers int
}

func (r *round) run(ctx context.Context, prepare func() error) (Summary, error) {
	r.nodes = nil
	var inTime bool
	err := r.begin(ctx, prepare)
	if err == nil {
		isOver := func(view View) bool { return r.isOver(ctx, view) }
		r.last, inTime, err = r.followWith(ctx, &nodeFeed{}, r.request.Expires.Sub(r.Clock.Now()), isOver)
	}
	// A write whose answer was lost may have got through, so this is done whatever has happened.
	summary := Summary{Ending: Succeeded, StillStands: !r.withdraw(ctx, r.request.ID)}
	if !inTime {
		summary.Ending = TimedOut
	}
	for _, node := range r.scope.Of(r.last.Nodes) {
		result := r.progressOf(node.Name).result
		if result.Result == "" {
			result = NodeResult{Name: node.Name, Result: Unfinished, Reason: StandingOf(node).String()}
		}
		if result.Result == Unfinished && summary.Ending == Succeeded {
			summary.Ending = TimedOut
		}
		if slices.Contains([]store.RequestResult{store.RequestFailed, store.RequestDeclined, Unable}, result.Result) {
			summary.Ending = Failed
		}
		summary.Nodes = append(summary.Nodes, result)
	}
	return summary, err
}

func (r *round) isOver(ctx context.Context, view View) bool {
	failure := cmp.Or(rollout.FailureOf(r.request.ID, view.Nodes), r.failureOfFirst(), r.refusalOfServer(view))
	isAnyChanging := view.isChanging()
	var awaited []string
	var givenUp []kube.Node
	for _, node := range r.scope.Of(view.Nodes) {
		known := r.progressOf(node.Name)
		known.wasAsked = known.wasAsked || node.HasRequest(r.request.ID)
		result, reason := r.judge(node, view, failure)
		latest := NodeResult{Name: node.Name, Result: result, Reason: reason, Outlook: node.ReplyTo(r.request.ID).Outlook}
		// A node may act just as the command gives it up.
		if known.result.Result == "" || latest.HasActed() {
			known.result = latest
		}
		switch known.result.Result {
		case "":
			awaited = append(awaited, node.Name)
		case Unable:
			givenUp = append(givenUp, node)
		}
		r.sayStep(node, isAnyChanging)
	}
	if failure == "" {
		r.askMore(ctx, view)
	} else {
		givenUp = view.Nodes
	}
	r.withdrawFrom(ctx, r.request.ID, givenUp) // What fails is tried again at the next look.
	r.await(awaited)
	return len(awaited) == 0
}

// failureOfFirst says that the node that was to go first has ended the request without success, or is "".
func (r *round) failureOfFirst() string {
	if r.awaitsFirst() && r.progressOf(r.scope.First).result.Result != "" {
		return r.scope.First + " was to go first and has not succeeded, so no other node begins"
	}
	return ""
}

// refusalOfServer says that a server has declined a file that it had been ready for, or is "".
func (r *round) refusalOfServer(view View) string {
	for _, node := range view.Nodes {
		hasDeclined := node.IsServer() && node.ReplyTo(r.request.ID).Result == store.RequestDeclined
		if hasDeclined && r.request.Kind == store.Deliver && r.request.Lasts(r.Clock.Now()) {
			return node.Name + " has declined, so no other node is given the file"
		}
	}
	return ""
}

// askMore puts the request on the Nodes that have not had it. It goes no further than a server that it cannot write to.
func (r *round) askMore(ctx context.Context, view View) {
	askedWorkers := 0
	for _, node := range r.inOrderOfAsking(view.Nodes) {
		known := r.progressOf(node.Name)
		if r.mostWorkers > 0 && !node.IsServer() && r.surveyed[node.Name].Outlook.Restart {
			askedWorkers++
			if askedWorkers > r.mostWorkers && !known.wasAsked && !known.wasSent {
				known.lastSign = r.Clock.Uptime()
				continue
			}
		}
		hasLaterOne := node.HasOpenRequest(r.Clock.Now()) && node.Request.Made.After(r.request.Made)
		if known.wasAsked || known.wasSent || hasLaterOne {
			continue
		}
		node.ResourceVersion = ""
		err := r.ask(ctx, node)
		if err != nil {
			r.sayIfItLasts(node.Name, "the request cannot be put on its Node: "+err.Error())
		}
		if err != nil && node.IsServer() {
			return
		}
	}
}

// judge returns the node's result, or "" while it is worth waiting for.
func (r *round) judge(node kube.Node, view View, failure string) (store.RequestResult, string) {
	known, reply, standing := r.progressOf(node.Name), node.ReplyTo(r.request.ID), StandingOf(node)
	hasTaken := reply.ID != ""
	anotherRestarts := view.Lock.Holder != "" && view.Lock.Holder != node.Name
	isWell := node.Ready && standing.State != status.Broken
	awaitsTurn := hasTaken && node.TakesRequests() && (isWell || anotherRestarts)
	isHeldBack := r.awaitsFirst() && node.Name != r.scope.First
	if standing.State == status.Changing || awaitsTurn || isHeldBack {
		known.lastSign = r.Clock.Uptime()
	}
	isSilent := r.Clock.Uptime()-known.lastSign > silenceLimit
	switch {
	case reply.Result == store.RequestDeclined && !r.request.Lasts(r.Clock.Now()):
		return Unfinished, reply.Reason
	case reply.Result != "":
		return reply.Result, reply.Reason
	case r.request.Kind == store.Release && node.Said() == nil && (known.wasAsked || known.wasSent):
		return store.RequestDone, "released" // Such a node takes its report and the request off its Node.
	case !node.TakesPart() && !hasTaken:
		return Skipped, standing.Reason
	case r.inability(node) != "" && (!hasTaken || isSilent):
		return Unable, r.inability(node)
	case !hasTaken && failure != "":
		return store.RequestDeclined, failure
	case !hasTaken && known.wasAsked && !node.HasRequest(r.request.ID):
		return store.RequestDeclined, "the request was withdrawn"
	case hasTaken && r.request.Kind != store.Plan && !node.IsServer() && standing.State == status.Waiting && isStoppedByLease(node, view.Lock):
		return Unable, standing.String()
	case isSilent && standing.State == status.Broken:
		return Unable, "it is " + standing.String()
	case isSilent:
		return Unable, fmt.Sprintf("it has not answered for %s; its last report was %s", silenceLimit, standing)
	}
	return "", ""
}

// sayStep leaves out a report from before the node took the request.
func (r *round) sayStep(node kube.Node, isAnyChanging bool) {
	standing, result := StandingOf(node), r.progressOf(node.Name).result
	switch {
	case r.isQuiet:
	case result.Result != "":
		r.say(Step{Node: node.Name, Text: fmt.Sprintf("%s: %s", result.Result, result.Reason), IsDetail: !result.HasActed()})
	case node.ReplyTo(r.request.ID).ID != "" || standing.State == status.Changing:
		r.sayStanding(node, isAnyChanging)
	}
}
