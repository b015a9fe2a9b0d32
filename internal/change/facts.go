package change

import (
	"context"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// Facts is all that Decide knows. It holds no connection, and nothing that can write.
type Facts struct {
	Progress
	// TimeLeft is what remains of the intent's Patience.
	TimeLeft time.Duration
	State    *store.State
	// OptedOut says that this node takes no request of the cluster's.
	OptedOut bool

	// Busy says that another process has the node. Then Holder is that process, and nothing below is known.
	Busy   bool
	Holder nodelock.Holder

	Node *observe.Node
	// SeesRKE2First says that RKE2 has been installed since a policy was put in place for its first start.
	SeesRKE2First bool
	// PolicyIsOpen says that someone is still writing the policy's file.
	PolicyIsOpen bool
	// SinceRehearsal is the time since this process last tried one.
	SinceRehearsal time.Duration
	// Chores has the chores that there is work for, each with a name for that work.
	Chores map[store.Chore]string
	// Work is what those chores would write.
	Work Work

	// Seen is how the change in progress stands. It is nil until ObserveChange has been done.
	Seen *Observation
	// NoWayBack is why the rollback that was asked for cannot be planned, or "". It comes with the Assessment.
	NoWayBack string
	// Assessment and its Status are nil until Assess has been done.
	Assessment *status.Assessment
	Status     *status.Status
}

// Work is what the chores would write.
type Work struct {
	Repair    plan.Install
	LostBlock bool // config.yaml was overwritten
	HandEdits handEdits
	Report    *kube.Report
	Objects   rollout.ObjectWork
	Workers   rollout.Service
	// LostHolder holds the cluster's lock, and has no Node any more.
	LostHolder string
	// QueueErr is why the workers could not be listed.
	QueueErr  error
	Leftovers []string
	// Loaded has the files that RKE2 runs with, and that are not in the last proven state as they are.
	Loaded map[string]store.Input
}

// sameWork names the work of a chore that backs off whatever it is about to write.
const sameWork = "any"

// gather reads the facts that need only the node's own files and systemd.
func (j *job) gather(ctx context.Context, busy bool) (Facts, error) {
	j.disconnect()
	facts := Facts{Progress: j.progress, Busy: busy, OptedOut: j.OptedOut, TimeLeft: j.deadline - j.uptime(), Chores: map[store.Chore]string{}}
	var err error
	if busy {
		j.armHandover(nil)
		facts.Holder = j.NodeLock.Holder()
		facts.State, err = j.Observer.Store().Outline()
		return facts, err
	}

	facts.Node, err = j.Observer.Files(ctx, j.draftToJudge())
	if err == nil && facts.Node.State.ChangeInProgress() && j.draftToJudge() != nil {
		facts.Node, err = j.Observer.Files(ctx, nil) // that change is of the node's own policy
	}
	if err != nil {
		return facts, err
	}
	node := facts.Node
	j.armHandover(node)
	facts.State = node.State
	facts.SinceRehearsal = j.sinceRehearsal()
	if node.State.ChangeInProgress() {
		return facts, nil
	}
	facts.PolicyIsOpen = node.FS.BeingWritten(policy.Path)
	facts.SeesRKE2First = node.Live && isFirstSightOfRKE2(node)
	j.findRepair(&facts)
	if node.Live {
		facts.Work.HandEdits = findHandEdits(node)
		facts.want(store.NoteHandEdits, facts.Work.HandEdits.differFrom(node.State.Drift))
	}
	return facts, nil
}

func (j *job) draftToJudge() *observe.Draft {
	if j.progress.DraftInstalled {
		return nil
	}
	return j.intent.Draft
}

// want notes whether there is work for a chore.
func (f *Facts) want(name store.Chore, hasWork bool) {
	delete(f.Chores, name)
	if hasWork {
		f.Chores[name] = sameWork
	}
}
