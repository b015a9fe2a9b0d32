package change

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// nameOfChanges tells one set of changes from another, so that a new namespace need not wait for one whose update is refused.
func nameOfChanges(changes []objects.Change) string {
	if len(changes) == 0 {
		return ""
	}
	hash := sha256.New()
	for _, change := range changes {
		fmt.Fprint(hash, change.Identity())
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

func (g *gathered) wantObjects(work rollout.ObjectWork) {
	g.Work.Objects = work
	g.Chores[store.AddObjects] = nameOfChanges(work.Add)
	// Additions alone need no lock.
	if changes := nameOfChanges(work.Change); changes != g.Chores[store.AddObjects] {
		g.Chores[store.ChangeObjects] = changes
	}
}

// mostObjectRounds bounds the rounds of one pass, so that a stream of new namespaces cannot keep it from its other work.
const mostObjectRounds = 5

// syncObjects does the chore AddObjects or ChangeObjects. Work that comes back within a pass counts as refused.
func (j *job) syncObjects(ctx context.Context, name store.Chore, facts gathered) (err error) {
	work, changes := facts.Chores[name], facts.Work.Objects.Add
	switch {
	case j.written[work]:
		delete(j.written, work)
		return objects.ErrUndone
	case name == store.AddObjects:
		err = j.applyObjects(ctx, facts.Node, changes)
	default:
		changes = facts.Work.Objects.Change
		err = j.changeObjects(ctx, facts.Node)
	}
	j.progress.ObjectRounds++
	// A drift that comes back is a contest, which backs off for its own namespace alone.
	j.written[work] = err == nil && !slices.ContainsFunc(changes, objects.Change.Restores)
	return err
}

// changeObjects takes the lock, and looks again before it writes. The next step frees the lock.
func (j *job) changeObjects(ctx context.Context, node *observe.Node) error {
	if err := j.takeLock(ctx, node); err != nil {
		return err
	}
	node = node.WithCluster(ctx, j.cluster)
	if node.Cluster == nil {
		return node.ClusterErr
	}
	return j.applyObjects(ctx, node, j.objectsOf(node).Change)
}

func (j *job) applyObjects(ctx context.Context, node *observe.Node, changes []objects.Change) error {
	made, err := objects.Apply(ctx, pulsing{j.cluster, j.Engine}, j.Observer.Clock.Sleep, changes, node.Selectors())
	j.noteRestores(ctx, node, made)

	const mostLines = 50
	lines := 0
	for _, change := range made {
		for _, line := range change.Describe() {
			lines++
			j.progress.Wrote = true
			if lines <= mostLines {
				j.say(Message{Name: "objects", Detail: line, Trouble: change.Restores(), IsDetail: !change.Restores()})
			}
		}
	}
	if lines > mostLines {
		j.say(Message{Name: "objects", Detail: fmt.Sprintf("and %d more", lines-mostLines), IsDetail: true})
	}
	return err
}

// noteRestores counts each restore towards a contest, and records it as an Event.
func (j *job) noteRestores(ctx context.Context, node *observe.Node, made []objects.Change) {
	now := j.Observer.Clock.Now()
	node.State.Contests = node.State.Contests.Recent(now)
	var eventErr error
	for _, change := range made {
		if !change.Restores() {
			continue
		}
		node.State.Contests.Count(change.Namespace.UID, change.Namespace.Name, change.OtherManager(), now)
		// The journal has it too, and thousands of Events must not each wait for a timeout.
		if eventErr == nil || kube.Answered(eventErr) {
			j.pulse()
			eventErr = j.cluster.AnnounceRestore(ctx, node.Name, change.Namespace, "The cluster's policy was restored: "+change.DescribeRestore())
		}
	}
}
