// Package fleet is what a command on one server does for the whole cluster: it waits for a rollout, or has every node
// act on a request. It only marks Nodes and reads their reports. Each node's own daemon decides, and does the work.
package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// Cluster is a server's connection to the API servers. Package kube documents the methods.
type Cluster interface {
	kube.LockStore
	Nodes(ctx context.Context) ([]kube.Node, error)
	CallRoll(ctx context.Context, node string, call kube.RollCall) error
	Ask(ctx context.Context, node kube.Node, request store.Request) error
	Withdraw(ctx context.Context, node kube.Node) error
}

// Fleet is the cluster, as one command follows it. It serves for one Wait or one Ask.
type Fleet struct {
	Cluster Cluster
	Clock   clock.Clock
	// Say hears of each node's step when it is new.
	Say func(node, step string)
	// Await, if set, hears after each look which nodes are not done yet.
	Await func(nodes []string)

	nodes map[string]*progress
}

// progress is what the command knows of one node.
type progress struct {
	// step is the last one that Say has heard of.
	step string
	// wasAsked says that the roll call, or the request, has been put on its Node.
	wasAsked bool
	// hasAnswered is for a roll call.
	hasAnswered bool
	// lastSign and result are for a request. lastSign is the uptime at which the node was last seen to be at work.
	lastSign time.Duration
	result   NodeResult
}

func (f *Fleet) progressOf(node string) *progress {
	if f.nodes == nil {
		f.nodes = map[string]*progress{}
	}
	if f.nodes[node] == nil {
		f.nodes[node] = &progress{lastSign: f.Clock.Uptime()}
	}
	return f.nodes[node]
}

// Ending is how a wait or a request has come out.
type Ending string

// The endings.
const (
	Succeeded Ending = "succeeded"
	Failed    Ending = "failed"
	TimedOut  Ending = "timed-out"
)

// View is the cluster at one moment.
type View struct {
	Lock  kube.Lock
	Nodes []kube.Node
}

// Look reads the cluster.
func (f *Fleet) Look(ctx context.Context) (view View, err error) {
	view.Lock, err = f.Cluster.Lock(ctx)
	if err != nil {
		return View{}, err
	}
	view.Nodes, err = f.Cluster.Nodes(ctx)
	return view, err
}

// follow looks at the cluster until isOver says so, or the patience is used up. It outlasts API servers that restart.
// It returns the last view, and fails only if it is interrupted or has never had one.
func (f *Fleet) follow(ctx context.Context, patience time.Duration, isOver func(View) bool) (last View, inTime bool, err error) {
	const wholeCluster = "cluster"
	deadline := f.Clock.Uptime() + patience
	for {
		view, err := f.Look(ctx)
		switch {
		case ctx.Err() != nil:
			return last, false, ctx.Err()
		case err != nil:
			f.say(wholeCluster, "no API server answers just now")
		default:
			last = view
			f.progressOf(wholeCluster).step = ""
			if isOver(view) {
				return last, true, nil
			}
		}
		if f.Clock.Uptime() >= deadline {
			if last.Nodes == nil {
				return last, false, err
			}
			return last, false, nil
		}
		// A list of many Nodes is megabytes, so a large cluster is asked less often.
		const pausePerNode = 4 * time.Millisecond
		f.Clock.Sleep(ctx, time.Second+time.Duration(len(last.Nodes))*pausePerNode)
	}
}

func (f *Fleet) say(node, step string) {
	known := f.progressOf(node)
	if f.Say != nil && known.step != step {
		f.Say(node, step)
	}
	known.step = step
}

func (f *Fleet) await(nodes []string) {
	if f.Await != nil {
		f.Await(nodes)
	}
}

// These are states that only others can see a node in.
const (
	NoSteward     status.State = "no-steward"
	DaemonStopped status.State = "daemon-stopped"
)

// Standing is a node's state, as its report gives it.
type Standing struct {
	State  status.State
	Reason string
}

func (s Standing) String() string {
	if s.Reason == "" {
		return string(s.State)
	}
	return fmt.Sprintf("%s: %s", s.State, s.Reason)
}

// StandingOf takes nothing for true that a daemon said before it stopped.
func StandingOf(node kube.Node) Standing {
	said := node.Said()
	if said == nil {
		return Standing{NoSteward, "no steward reports here: there is none, or it was released"}
	}
	reported := Standing{status.State(said.State), said.Reason}
	if said.Daemon == kube.DaemonStopped {
		return Standing{DaemonStopped, "the daemon is not running; the last report was " + reported.String()}
	}
	return reported
}

// needsPerson reports whether the node will not get to run its policy by itself.
func needsPerson(node kube.Node, lock kube.Lock) bool {
	switch StandingOf(node).State {
	case status.Live, status.NoPolicy, status.Changing, status.Starting:
		return false
	case status.Waiting:
		return node.Said().NeedsPerson || isStoppedByLease(node, lock)
	}
	return true
}

// isStoppedByLease reads the Lease, since a worker's report does not tell a halt or a pause from any other wait.
func isStoppedByLease(node kube.Node, lock kube.Lock) bool {
	halts := lock.Halts
	if !node.IsServer() {
		halts = slices.Concat(halts, lock.WorkerHalts)
	}
	halt, isHalted := kube.Rollout{Halts: halts}.HaltOf(node.Wants())
	return !node.Said().GoesBack && (lock.Paused != "" || isHalted && halt.Node != node.Name)
}
