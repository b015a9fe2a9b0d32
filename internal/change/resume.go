package change

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// pollInterval is how often a change under way is looked at.
const pollInterval = 400 * time.Millisecond

// pauseAfter is longer while there is nothing to prove yet. A look costs tens of milliseconds of a processor that the starting control plane needs.
func pauseAfter(action Action, proof prove.Verdict) time.Duration {
	isStarting := proof.Result == prove.Pending || proof.Result == prove.Delayed
	if action.Record.Phase == store.Proving && isStarting {
		return time.Second
	}
	return pollInterval
}

// resume does what Next has said, and puts the new record in the state. If the effect fails, the record
// stays as it was, and Next hears of the failure.
func (j *job) resume(ctx context.Context, facts gathered, action Action) error {
	node, before := facts.Node, *facts.State.Journal
	j.progress.EffectError = ""
	if err := j.perform(ctx, node, action.Effect, &action.Record); err != nil {
		j.progress.EffectError = err.Error()
		return ctx.Err()
	}
	record := action.Record
	switch action.Effect {
	case Finish:
		j.proveRenewal(ctx, node, &record)
		j.finish(ctx, node, record, facts.Seen.Proof)
	case Abandon:
		abandon(node.Run, record)
	default:
		if record.Phase == store.Restarting && before.Phase != store.Restarting {
			noteCommit(node.Run, &record)
		}
		if record.Phase == store.Reverting {
			j.progress.ObjectRounds = 0 // the way back has rounds of its own
		}
		if record.Phase == store.Stuck && before.Phase != store.Stuck {
			noteStuck(node.Run, record)
		}
		node.State.Journal = &record
		j.publishStep(ctx, node, record)
	}
	j.progress.ChangeIsParked = action.Effect == Suspend
	j.narrate(ctx, node, before, Action{action.Effect, record}, facts.Seen.Proof)

	isOurs := j.progress.Stage == Begun && j.progress.Change.Began.Equal(record.Began)
	// No gate would hold back the next attempt at a change with no restart.
	cannotWrite := record.NoRestart && (facts.Seen.Failure != "" || record.Writes >= mostWrites)
	switch {
	case action.Effect != Abandon || record.Aborted:
	case cannotWrite && (isOurs || !j.intent.By.IsPerson()):
		j.progress.GivenUp = record.RollbackError
	case !isOurs:
	case record.Kind == store.Rollback:
		j.progress.GivenUp = "the rollback was given up: " + record.RollbackError
	default:
		j.progress.Stage = NotBegun
	}
	return nil
}

func (j *job) perform(ctx context.Context, node *observe.Node, effect Effect, record *store.Record) error {
	switch effect {
	case Prepare:
		return j.prepare(ctx, node, record)
	case Write:
		apply := j.Observer.FS.Apply
		if record.GoingBack() {
			_ = j.Observer.Store().FreeReserve() // the way back does not depend on it
			apply = j.applyEvenOnFullDisk
		}
		note, err := j.install(node.Machine, installOf(node.Run, *record), apply)
		record.Note(note)
		return err
	case Restart:
		return j.Systemd.Restart(ctx, node.Unit.Name)
	}
	return nil
}

// prepare adds the objects that the new revision needs, sends the proof's pods to the old one, and sets space aside for the way back.
func (j *job) prepare(ctx context.Context, node *observe.Node, record *store.Record) error {
	needsProtection := len(record.To.Objects.Protected) > 0 && record.To.Revision != record.From.Revision
	switch {
	case !node.Role.HasAPIServer():
	case node.Cluster != nil:
		additions, _ := rollout.AdditionsFor(node, record.To) // The gate has seen to any objection.
		if err := j.applyObjects(ctx, node, additions); err != nil {
			return err
		}
		node = node.WithCluster(ctx, j.cluster)
		if node.Cluster == nil {
			return node.ClusterErr
		}
	case needsProtection:
		return errors.New("the system namespaces cannot be kept out of the default selector while the API is down")
	}
	record.Before = j.Prober.Baseline(ctx, node, policy.Sections.Expect(writes.For(node.Run, *record).After))
	return j.Observer.Store().Reserve()
}

// noteCommit takes down what the proof is of, since from here on the files may be edited again.
func noteCommit(node observe.Run, record *store.Record) {
	record.Expect = policy.Sections.Expect(node.Snapshot)
	record.Note(writes.For(node, *record).Notes...)
	loadsEdits := pending.Since(node.Machine, node.State.Inputs).Any()
	before, after := policy.Sections.PartsOf(record.From), policy.Sections.PartsOf(record.To)
	changed := slices.Concat(before.Beyond(after), after.Beyond(before))
	record.IsNarrow = !record.GoingBack() && !loadsEdits && !changed.MayHarm(rke2.Etcd) && !changed.MayHarm(rke2.Kubelet)
	node.State.Commit(record.Goal().Revision)
	node.State.Renewal.NoteTry(record.Renews, node.Now)
}
