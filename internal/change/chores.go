package change

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// findClusterChores adds the chores that need an assessment, and clears the back-off of chores that have no work left.
func (j *job) findClusterChores(ctx context.Context, facts *gathered) {
	node, found := facts.Node, facts.Assessment
	if node.Installation != observe.Intact || facts.judgesDraft(j.intent) {
		return
	}
	if node.Cluster != nil {
		rememberPeers(node)
	}
	if node.State.ChangeInProgress() {
		isServer := node.Cluster != nil && node.Role != rke2.Worker
		facts.want(store.SettleLock, isServer && !rollout.IsSettled(node.Cluster.Lock, node))
	} else {
		facts.Work.Leftovers = writes.Leftovers(node.Run)
		facts.want(store.TidyUp, len(facts.Work.Leftovers) > 0 || j.Observer.Store().Untidy())
		j.findServerChores(ctx, facts)
		if forgetSetbacks(*facts) {
			facts.Status = found.Status()
		}
	}
	var isNews bool
	facts.Work.Report, isNews = rollout.NewReport(node, facts.Status.Condition(facts.turn()), j.presence(node))
	facts.want(store.PublishReport, isNews && !j.leavesReportToOther(*facts))
	if node.Cluster != nil && !isNews {
		j.succeeded(store.PublishReport, facts)
	}
}

func (j *job) findServerChores(ctx context.Context, facts *gathered) {
	node, found := facts.Node, facts.Assessment
	if j.cluster == nil || node.Role == rke2.Worker {
		return
	}
	if node.Cluster == nil {
		// Freeing the lock must not depend on being able to read the rest. A rollback that can begin must not wait for either.
		if !facts.canRollBackNow(j.intent) {
			lock, err := j.cluster.Lock(ctx)
			facts.want(store.SettleLock, err == nil && !rollout.IsSettled(lock, node))
		}
		return
	}
	facts.Work.LostHolder = j.lostHolder(ctx, node.Link)
	facts.want(store.SettleLock, facts.Work.LostHolder != "" || !rollout.IsSettled(node.Cluster.Lock, node))
	facts.want(store.TakeLock, found.Next().Restart)
	facts.wantObjects(found.Objects)

	queue, err := j.readQueue(ctx, node)
	facts.Work.Workers, facts.Work.QueueErr = queue.Service(), err
	facts.want(store.ServeWorkers, err != nil || facts.Work.Workers.Needed())
}

// forgetSetbacks reports whether it has forgotten any.
func forgetSetbacks(facts gathered) bool {
	before := len(facts.State.Setbacks)
	maps.DeleteFunc(facts.State.Setbacks, func(name store.Chore, _ store.Backoff) bool {
		isLocal := name == store.RepairBlock || name == store.NoteHandEdits || name == store.TidyUp
		isKnown := isLocal || facts.Node.Cluster != nil && name != store.PublishReport
		return isKnown && facts.Chores[name] == ""
	})
	return len(facts.State.Setbacks) < before
}

// doChore turns a failure into a setback, so that the rest of the pass goes on.
func (j *job) doChore(ctx context.Context, name store.Chore, facts *gathered) (factsStillHold bool, err error) {
	node, work := facts.Node, facts.Work
	switch name {
	case store.RepairBlock:
		err = j.repair(node.Run, work)
	case store.NoteHandEdits:
		factsStillHold, err = true, j.noteHandEdits(node.Run, work.HandEdits)
	case store.PublishReport:
		// The workers' turns depend on this server's report too.
		factsStillHold, err = facts.Chores[store.ServeWorkers] == "", j.publish(ctx, node.Link, work.Report)
		facts.setNode(node.WithReport(work.Report)) // after a failure the facts are gathered anew
	case store.SettleLock:
		err = j.settleLock(ctx, node, work.LostHolder)
	case store.ServeWorkers:
		err = j.serveWorkers(ctx, work)
	case store.AddObjects, store.ChangeObjects:
		err = j.syncObjects(ctx, name, *facts)
		if err == nil {
			return false, nil // only the next look shows whether that has lasted, and ends any setback
		}
	case store.TidyUp:
		factsStillHold, err = true, j.tidyUp(work.Leftovers)
	}

	switch {
	case err == nil:
		j.succeeded(name, facts)
		return factsStillHold, nil
	case ctx.Err() != nil:
		return false, ctx.Err()
	case name == store.RepairBlock && j.intent.IsCommand() && !isRace(err):
		return false, err // no change of theirs could be written either
	}
	j.failed(name, *facts, err)
	return false, nil
}

// isRace reports whether someone else's write came first, so that another look is all it takes.
func isRace(err error) bool {
	if joined, isJoined := err.(interface{ Unwrap() []error }); isJoined {
		return !slices.ContainsFunc(joined.Unwrap(), func(one error) bool { return !isRace(one) })
	}
	return kube.IsOvertaken(err) || errors.Is(err, hostfs.ErrChanged)
}

func (j *job) succeeded(name store.Chore, facts *gathered) {
	delete(facts.Chores, name)
	if _, hadFailed := facts.State.Setbacks[name]; !hadFailed {
		return
	}
	delete(facts.State.Setbacks, name)
	if facts.Assessment != nil {
		facts.Status = facts.Assessment.Status()
	}
}

func (j *job) failed(name store.Chore, facts gathered, err error) {
	// A write that loses every race is being refused, too.
	const mostRaces = 5
	j.races[name]++
	if isRace(err) && j.races[name] <= mostRaces {
		return
	}
	longest := store.LongestBackoff
	if name == store.SettleLock {
		longest = 30 * time.Second // every other server may be waiting for it
	}
	state, reason := facts.State, strings.ReplaceAll(err.Error(), "\n", "; ")
	before := state.Setbacks[name]
	if state.Setbacks == nil {
		state.Setbacks = map[store.Chore]store.Backoff{}
	}
	state.Setbacks[name] = before.Failed(facts.Chores[name], reason, j.Observer.Clock.Now(), longest)
	j.progress.Failed[name] = true
	if after := state.Setbacks[name]; after.Reason != before.Reason {
		j.say(Message{Name: "setback", Detail: string(name) + ": " + after.Reason, Trouble: true})
	}
}

func (j *job) tidyUp(leftovers []string) error {
	errs := []error{j.Observer.Store().Tidy()}
	for _, path := range leftovers {
		errs = append(errs, j.Observer.FS.Remove(path))
	}
	j.Observer.FS.RemoveIfEmpty(deploy.RevisionsDir)
	return errors.Join(errs...)
}
