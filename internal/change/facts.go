package change

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// Facts is all that Decide knows. They are plain values, through which nothing can be read or written.
type Facts struct {
	Progress
	// TimeLeft is what remains of the intent's Patience.
	TimeLeft time.Duration
	State    *store.State
	// OptedOut says that this node takes no request of the cluster's, and RefusesFiles none with a file.
	OptedOut, RefusesFiles bool

	// Busy says that another process has the node. Then Holder is that process, and nothing below is known.
	Busy   bool
	Holder nodelock.Holder

	Now time.Time
	// Live is false for a tree of files.
	Live, BeforeFirstStart bool
	Installation           observe.Installation
	// Missing describes an Installation that is not intact.
	Missing string
	// SeesRKE2First says that RKE2 has been installed since a policy was put in place for its first start.
	SeesRKE2First bool
	// PolicyIsOpen says that someone is still writing the policy's file.
	PolicyIsOpen bool
	// SinceRehearsal is the time since this process last tried one.
	SinceRehearsal time.Duration
	// Chores has the chores that there is work for, each with a name for that work. HasAllChores is set by FindChores.
	Chores       map[store.Chore]string
	HasAllChores bool

	// Cluster is nil until a step has read it, and while no API server answers.
	Cluster *kube.Cluster
	// Seen is how the change in progress stands. It is nil until ObserveChange has been done.
	Seen *Observation
	// Assessed is nil until Assess has been done.
	*Assessed
}

// Assessed is what Assess adds to the facts. observe.Node documents the first few.
type Assessed struct {
	Role                          rke2.Role
	Up, Verified, NeedsNewProof   bool
	HasNewRestart, LoosensRestart bool
	// GaveUp says that systemd has given up starting RKE2.
	GaveUp  bool
	Running deploy.Revision
	// Policy is the digest of the policy, or "" if there is no valid one.
	Policy deploy.PolicyDigest
	Health prove.Verdict
	Status *status.Status
	// RunsLastProven says that a component has failed while RKE2 runs the last proven state, with no edit of any kind.
	RunsLastProven bool
	// HasLoadedFiles says that RKE2 runs with files that the last proven state lacks.
	HasLoadedFiles bool
	// HasUntriedStart says that the files for RKE2's next start are ready for their rehearsal.
	HasUntriedStart bool
	// RetryAsked says that someone, on any node, has asked for another try of the policy that failed here.
	RetryAsked bool
	// IsRequested says that the Node has a request of the cluster's that was never taken.
	IsRequested bool
	// HasNothingToLoad is set for a request to restart only if something is pending.
	HasNothingToLoad bool
	// Mismatch is why the node's files are not what the intent's request names or accepts, or "".
	Mismatch string

	Plan Planned
	// Back is nil unless a rollback is yet to begin.
	Back *WayBack
	// Waits are the gates that are closed to the next change, and RestartWaits those closed to a new restart section.
	Waits, RestartWaits []gate.Verdict
}

// Planned is what Decide needs of a plan.Plan, which documents the fields.
type Planned struct {
	Changes, Restart, HasErrors, IsHeld, RestoresFiles bool
	Completes, IsRehearsed                             bool
	// HasFaults says that not all of its errors can be accepted.
	HasFaults       bool
	Revision        deploy.Revision
	RehearsalInputs deploy.InputsDigest
	Acceptance      store.Acceptance
}

// WayBack is the rollback that was asked for.
type WayBack struct {
	Planned
	// Obstacle is why it cannot be planned, or "".
	Obstacle string
	// IsSilent says that the server does not serve, and SilentFor since how long.
	IsSilent  bool
	SilentFor time.Duration
	// AwaitsTurn is set by AskGatesToGoBack.
	AwaitsTurn bool
}
