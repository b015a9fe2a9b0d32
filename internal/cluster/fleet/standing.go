package fleet

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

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
