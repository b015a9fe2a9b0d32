package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// gathered is the Facts, and the observations and plans that they were taken from. Only the executor has it.
type gathered struct {
	Facts
	Node       *observe.Node
	Assessment *status.Assessment
	// Rollback is the plan of the rollback that was asked for, or nil.
	Rollback *plan.Plan
	Work     Work
}

// setNode goes on with a later observation of the node.
func (g *gathered) setNode(node *observe.Node) {
	g.Node, g.Cluster = node, node.Cluster
	if g.Assessment != nil {
		g.Assessment.Node = node
	}
}

// Work is what the chores would write.
type Work struct {
	Repair    writes.Install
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
func (j *job) gather(ctx context.Context, busy bool) (gathered, error) {
	j.disconnect()
	facts := gathered{Facts: Facts{Progress: j.progress, Busy: busy, OptedOut: j.OptedOut, RefusesFiles: j.RefusesFiles, TimeLeft: j.deadline - j.uptime()}}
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
	facts.noteNode(node)
	facts.SinceRehearsal = j.sinceRehearsal()
	if node.State.ChangeInProgress() {
		return facts, nil
	}
	facts.PolicyIsOpen = node.FS.BeingWritten(policy.Path)
	facts.SeesRKE2First = node.Live && isFirstSightOfRKE2(node.Run)
	j.findRepair(&facts)
	if node.Live {
		facts.Work.HandEdits = findHandEdits(node)
		facts.want(store.NoteHandEdits, facts.Work.HandEdits.differFrom(node.State.Drift))
	}
	return facts, nil
}

func (g *gathered) noteNode(node *observe.Node) {
	g.Node, g.State, g.Now = node, node.State, node.Now
	g.Live, g.BeforeFirstStart = node.Live, node.BeforeFirstStart()
	g.Installation, g.Missing = node.Installation, status.WhatIsMissing(node.Snapshot)
	g.Chores = map[store.Chore]string{}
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
