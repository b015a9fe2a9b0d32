package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// settleTime is how long a daemon gets to report by itself after it was installed or restarted.
// A bad state has to last as long, since a node may be unwell for a moment while another restarts.
const settleTime = 5 * time.Second

// Rollout is how a wait has ended.
type Rollout struct {
	Ending Ending
	View   View
	// Troubled are the nodes that need a person, and Pending those that were still waited for, each with the reason.
	Troubled, Pending []Remark
}

// Remark says something of one node.
type Remark struct {
	Node   string `json:"node"`
	Reason string `json:"reason"`
}

// Wait follows the cluster until every node is live on its current file, or one needs a person.
//
// A report may be from before the files were saved. So each daemon is sent a roll call, and only a report that answers it counts.
// self is the server that the command runs on.
func (f *Fleet) Wait(ctx context.Context, self string, patience time.Duration) (Rollout, error) {
	w := &waiter{Fleet: f, self: self, call: kube.RollCall(newName())}
	view, inTime, err := f.follow(ctx, patience, func(view View) bool { return w.isOver(ctx, view) })
	if err != nil && ctx.Err() == nil {
		return Rollout{Ending: TimedOut, Pending: []Remark{{self, err.Error()}}}, nil
	}
	rollout := Rollout{Ending: Succeeded, View: view, Troubled: w.troubled, Pending: w.pending}
	switch {
	case len(w.troubled) > 0:
		rollout.Ending = Failed
	case !inTime:
		rollout.Ending = TimedOut
	}
	return rollout, err
}

// newName is short enough to be read in a history, and long enough never to come twice.
func newName() string {
	const length = 10
	return rand.Text()[:length]
}

type waiter struct {
	*Fleet
	self string
	call kube.RollCall

	// These are uptimes. began is that of the first look that an API server has answered.
	began, lastCalm time.Duration

	troubled, pending []Remark
}

func (w *waiter) isOver(ctx context.Context, view View) bool {
	w.began = cmp.Or(w.began, w.Clock.Uptime())
	w.troubled, w.pending = nil, nil
	isChanging := view.isChanging()
	for _, node := range view.Nodes {
		w.callRoll(ctx, node)
		w.judge(node, view)
		w.sayStep(node, isChanging)
	}
	if view.Lock.Holder != "" && len(w.troubled)+len(w.pending) == 0 {
		w.pending = []Remark{{view.Lock.Holder, "it holds the cluster's lock"}}
	}
	var awaited []string
	for _, remark := range w.pending {
		awaited = append(awaited, remark.Node)
	}
	w.await(awaited)
	now := w.Clock.Uptime()
	if len(w.troubled) == 0 || w.lastCalm == 0 {
		w.lastCalm = now
	}
	if len(w.troubled) > 0 {
		return !isChanging && now-w.lastCalm >= settleTime
	}
	return len(w.pending) == 0
}

// callRoll sends a node its roll call, or notes its answer. The answer to another command's later one is as good.
func (w *waiter) callRoll(ctx context.Context, node kube.Node) {
	known, said := w.progressOf(node.Name), node.Said()
	switch {
	case said == nil || said.Daemon != kube.DaemonRunning:
		known.wasAsked, known.hasAnswered = false, false
	case known.hasAnswered:
	case !known.wasAsked || node.RollCall == "":
		known.wasAsked = w.Cluster.CallRoll(ctx, node.Name, w.call) == nil // One that fails is sent again.
	default:
		known.hasAnswered = said.RollCall == node.RollCall
	}
}

func (w *waiter) judge(node kube.Node, view View) {
	standing := StandingOf(node)
	hasHadTime := w.Clock.Uptime()-w.began >= settleTime
	isFresh := w.progressOf(node.Name).hasAnswered || hasHadTime && standing.State == DaemonStopped
	isAtRest := standing.State == status.Live || standing.State == status.NoPolicy
	waitFor := func(reason string) { w.pending = append(w.pending, Remark{node.Name, reason}) }

	switch {
	case !node.TakesPart() && hasHadTime && node.Name == w.self:
		// The command is here, so the steward is, and its silence must not pass for success.
		w.troubled = append(w.troubled, Remark{node.Name, "its daemon does not report; it is not running, or the node was released"})
	case !node.TakesPart() && hasHadTime:
	case !node.TakesPart():
		waitFor("a steward that was just installed may be about to report")
	case !node.Ready:
		waitFor("the Node is not Ready; its last report was " + standing.String())
	case !isFresh:
		waitFor("it has not confirmed that it has read its files; its last report was " + standing.String())
	case needsPerson(node, view.Lock) || node.Said().Lapsed:
		w.troubled = append(w.troubled, Remark{node.Name, standing.String()})
	case standing.State == status.NoPolicy && node.APIServer && slices.ContainsFunc(view.Nodes, enforcesPolicy):
		w.troubled = append(w.troubled, Remark{node.Name, "it has no policy, and another server has one; copy that file to it"})
	case !isAtRest || node.HasOpenRequest(w.Clock.Now()):
		waitFor(standing.String())
	}
}

// sayStep says how each change has ended. A report that answers no roll call may be from before the files were saved.
func (w *waiter) sayStep(node kube.Node, isAnyChanging bool) {
	known, standing := w.progressOf(node.Name), StandingOf(node)
	isChanging := standing.State == status.Changing
	switch {
	case known.isChanging && !isChanging:
		w.say(Step{Node: node.Name, Text: standing.String()})
	case isChanging || known.hasAnswered:
		w.sayStanding(node, isAnyChanging)
	}
	known.isChanging = isChanging
}

func enforcesPolicy(node kube.Node) bool {
	return node.APIServer && node.Said() != nil && node.Said().Live != ""
}
