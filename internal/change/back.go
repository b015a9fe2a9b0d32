package change

import (
	"context"
	"maps"
	"net"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func (j *job) planRollback(found *status.Assessment) (*plan.Plan, error) {
	node := found.Node
	if j.intent.undoesFailedChange() {
		return plan.UndoLastChange(node)
	}
	// A stopped RKE2 shows no health, but edits that were never proven are the likely reason for asking.
	stoppedOnEdits := !node.Up() && !node.BeforeFirstStart() && found.Plan.Pending.Any()
	isBroken := stoppedOnEdits || node.Service.GaveUp || node.Up() && !found.Health.Healthy()
	return plan.Rollback(node, plan.Request{Ask: j.intent.Ask, OfCluster: j.intent.Request}, isBroken)
}

// findWayBack plans the rollback that was asked for, and finds out whether an unhealthy server still serves.
func (j *job) findWayBack(ctx context.Context, found *status.Assessment) (*plan.Plan, *WayBack) {
	node := found.Node
	planned, err := j.planRollback(found)
	if err != nil {
		return nil, &WayBack{Obstacle: err.Error()}
	}
	back := &WayBack{Planned: factsOf(planned)}
	isUnhealthyServer := node.Role != rke2.Worker && found.Health.Obstacle(false) != ""
	isCutOff := node.Cluster == nil && len(node.State.Peers) == 0
	back.IsSilent = isUnhealthyServer && (isCutOff || !j.serves(ctx, node))
	if !back.IsSilent {
		j.outage = outage{}
		return planned, back
	}
	if j.outage.since == nil || j.outage.events != node.State.Totals.Events {
		j.outage = outage{since: new(j.uptime()), events: node.State.Totals.Events}
	}
	back.SilentFor = j.uptime() - *j.outage.since
	return planned, back
}

func (j *job) askGatesToGoBack(ctx context.Context, facts *gathered) {
	node, found := facts.Node, facts.Assessment
	situation := gate.Situation{
		Node:     node,
		GoesBack: true,
		Turn:     rollout.TurnName(node.State, facts.Back.Revision),
		Probes:   probes{j.Engine, node, j.cluster},
	}
	found.Back = facts.Rollback
	found.Waits, found.Skipped = gate.Ask(ctx, gate.All(), situation, j.intent.Force)
	facts.Waits, facts.Status = found.Waits, found.Status()
	facts.Back.AwaitsTurn = true
}

// outage is the time for which a server that is to roll back has failed its probes.
type outage struct {
	since *time.Duration // as an uptime
	// events is the count in the history then, which tells one rollback from the next.
	events int
}

// serves asks the node's own API server, or its etcd member if it has none. It does not need the cluster to be readable.
func (j *job) serves(ctx context.Context, node *observe.Node) bool {
	if node.Role.HasAPIServer() {
		host, _, _ := net.SplitHostPort(node.LocalAPI())
		return j.cluster != nil && j.cluster.ServerReady(ctx, kube.Node{Name: node.Name, Address: host}) == nil
	}
	health, err := j.Etcd(ctx, node)
	return err == nil && health.ProblemOf(node.EtcdMemberName()) == ""
}

// openRollback goes back on request.
func (j *job) openRollback(ctx context.Context, facts gathered, lock LockUse) error {
	node, planned := facts.Node, facts.Rollback
	skipped, hasTurn := j.takeTurn(ctx, facts, lock)
	if !hasTurn {
		return ctx.Err()
	}
	j.beginRollback(facts)
	record := j.recordOf(node, planned)
	record.Note(j.tellSkipped(skipped)...)
	// Skip the baseline if the API server is unhealthy.
	if planned.Restart && facts.Health.Obstacle(false) == "" && node.Up() {
		record.Before = j.Prober.Baseline(ctx, node, policy.Sections.Expect(planned.After))
	}
	if j.intent.undoesFailedChange() {
		j.reopenFailedChange(ctx, node, record)
		return nil
	}
	j.open(ctx, node, record)
	return nil
}

// beginRollback says what the rollback does, which may be nothing.
func (j *job) beginRollback(facts gathered) {
	node, planned := facts.Node, facts.Rollback
	j.markBegun(node.Run)
	for _, effect := range planned.Effects(node.Snapshot) {
		j.say(Message{Name: "undo", Detail: effect})
	}
	if hint := planned.LikelierWish(node.Run); hint != "" && j.intent.IsPlainRollback() {
		j.say(Message{Name: "note", Detail: hint, Trouble: true})
	}
}

// askToUndo is `rollback` during a change, whichever process drives that. Without a revision, undoing the change is all that
// was asked. With one, the rollback to it follows; but a change that is stuck has no way back left, and goes there directly.
func (j *job) askToUndo(ctx context.Context, facts gathered) error {
	journal := facts.State.Journal
	if j.intent.Revision != "" {
		// A mistyped revision must not undo anything.
		node, err := j.Observer.Files(ctx, nil)
		if err != nil {
			return err
		}
		if _, err := plan.Rollback(node, plan.Request{Ask: j.intent.Ask}, true); err != nil {
			return err
		}
	}
	isStuck := journal.Phase == store.Stuck
	j.progress.Change, j.progress.EventsAtBegin = *journal, facts.State.Totals.Events
	j.progress.Stage = NotBegun
	if j.intent.Revision == "" || isStuck {
		j.progress.Stage = Undoing
	}
	if journal.Kind == store.Rollback && !isStuck {
		return nil // it is on its way back already
	}
	request := store.UndoRequest{Change: journal.Began, Ask: store.Ask{Accept: j.intent.Accept}}
	if isStuck {
		request.Revision = j.intent.Revision
	}
	return j.Observer.Store().AskToUndo(request)
}

// holdPolicy records a change that was given up as if it had seen the request to undo it.
func (j *job) holdPolicy(node observe.Run) {
	record := j.progress.Change
	record.Aborted, record.RollbackError = true, undoAsked
	abandon(node, record)
}

// releaseAsIs lets go of a node that is to keep what is in force, as plain config.
func (j *job) releaseAsIs(ctx context.Context, node *observe.Node) error {
	state := node.State
	j.markBegun(node.Run)
	planned, err := plan.Keep(node.Run)
	if err != nil {
		return err
	}
	if err := j.giveUpHold(ctx, node); err != nil {
		return err
	}
	if _, err := j.install(node.Machine, planned.Install, j.Observer.FS.Apply); err != nil {
		return err
	}
	// The new files mean what RKE2 has loaded, so no restart is pending for them.
	if node.Verified() && !pending.Since(node.Machine, state.Inputs).Any() {
		maps.Copy(state.Inputs.Files, observe.InputsOf(node.With(planned.Edits...)))
	}
	// The files are the operator's now, so there is nothing to prove and no way back.
	j.finish(ctx, node, j.recordOf(node, planned), prove.Verdict{})
	j.announce(ctx, node.Link, state.History[len(state.History)-1])
	state.ReleaseAsIs()
	return nil
}
