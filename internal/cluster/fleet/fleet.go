// Package fleet is what a command on one server does for the whole cluster: it waits for a rollout, or has every node
// act on a request. It only marks Nodes and reads their reports. Each node's own daemon decides, and does the work.
package fleet

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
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
	IsSigned(node kube.Node) bool
	Withdraw(ctx context.Context, node kube.Node) error
	NodesSince(ctx context.Context, version string) (kube.NodeChanges, error)
	Ship(ctx context.Context, parcel kube.Parcel) (kube.Shipment, error)
	KeyFor(shipment kube.Shipment, node kube.Node) (*store.ParcelKey, error)
	Discard(ctx context.Context) error
}

// Fleet is the cluster, as one command follows it. It serves for one Wait, Ask or Deliver.
type Fleet struct {
	Cluster Cluster
	Clock   clock.Clock
	// Scope is for a request.
	Scope Scope
	// Say hears of each node's step when it is new.
	Say func(Step)
	// Await, if set, hears after each look which nodes are not done yet.
	Await func(nodes []string)

	nodes map[string]*progress
}

// progress is what the command knows of one node.
type progress struct {
	// step is the last one that Say has heard of.
	step Step
	// heldUpSince is an uptime, or 0 while nothing holds the node up.
	heldUpSince time.Duration
	// isChanging says that the node's last report was of a change.
	isChanging bool
	// wasAsked says that the roll call, or the request, has been put on its Node.
	wasAsked bool
	// wasSent says that the write of a request has succeeded, which a look may not show yet.
	wasSent bool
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

// nodeFeed is a copy of the Nodes that is kept up to date by their changes. So a long rollout does not read every Node again and again.
type nodeFeed struct {
	version string
	byName  map[string]kube.Node
}

// lookWith is Look for a feed. After a failure, it begins anew with a list.
func (f *Fleet) lookWith(ctx context.Context, feed *nodeFeed) (view View, err error) {
	changes, err := f.Cluster.NodesSince(ctx, feed.version)
	if err != nil && feed.version != "" {
		feed.version = ""
		changes, err = f.Cluster.NodesSince(ctx, "")
	}
	if err != nil {
		return View{}, err
	}
	if feed.version == "" {
		feed.byName = map[string]kube.Node{}
	}
	feed.version = changes.Version
	for _, node := range changes.Changed {
		feed.byName[node.Name] = node
	}
	for _, name := range changes.Deleted {
		delete(feed.byName, name)
	}
	view.Nodes = slices.SortedFunc(maps.Values(feed.byName), func(a, b kube.Node) int { return strings.Compare(a.Name, b.Name) })
	view.Lock, err = f.Cluster.Lock(ctx)
	return view, err
}

// follow looks at the cluster until isOver says so, or the patience is used up. It outlasts API servers that restart.
// It returns the last view, and fails only if it is interrupted or has never had one.
func (f *Fleet) follow(ctx context.Context, patience time.Duration, isOver func(View) bool) (last View, inTime bool, err error) {
	return f.followWith(ctx, nil, patience, isOver)
}

// followWith lists the Nodes at every look, unless it is given a feed.
func (f *Fleet) followWith(ctx context.Context, feed *nodeFeed, patience time.Duration, isOver func(View) bool) (last View, inTime bool, err error) {
	look := f.Look
	if feed != nil {
		look = func(ctx context.Context) (View, error) { return f.lookWith(ctx, feed) }
	}
	const wholeCluster = "cluster"
	deadline := f.Clock.Uptime() + patience
	for {
		view, err := look(ctx)
		switch {
		case ctx.Err() != nil:
			return last, false, ctx.Err()
		case err != nil:
			f.sayIfItLasts(wholeCluster, "no API server answers")
		default:
			last = view
			delete(f.nodes, wholeCluster)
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
		pause := time.Second + time.Duration(len(last.Nodes))*pausePerNode
		if feed != nil && err == nil {
			pause = 100 * time.Millisecond // The feed does its own waiting.
		}
		f.Clock.Sleep(ctx, pause)
	}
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
