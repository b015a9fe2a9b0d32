package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// observeChange asks only what the phase needs. Going back asks nothing of the cluster until the proof.
func (j *job) observeChange(ctx context.Context, facts *gathered) {
	node, record := facts.Node, *facts.State.Journal
	seen := &Observation{
		Boot:       node.Boot,
		Failure:    j.progress.EffectError,
		Undo:       j.Observer.Store().UndoRequest(record),
		Invocation: node.Service.Invocation,
		Stopped:    node.ServiceErr == nil && node.Service.Stopped() && !node.Service.GaveUp,
		GaveUp:     node.Service.GaveUp,
	}
	if seen.Undo != nil && seen.Undo.Revision != "" {
		if back, err := plan.Rollback(node, plan.Request{Ask: seen.Undo.Ask}, true); err == nil {
			seen.WayBack = &back.To
		}
	}
	switch record.Phase {
	case store.Preparing:
		seen.Blocked = j.secondLook(ctx, facts)
	case store.Committing:
		seen.Installed = installOf(node.Run, record).Done()
		if !seen.Installed && record.Kind != store.Rollback {
			seen.Blocked = j.secondLook(ctx, facts)
		}
	case store.Reverting:
		seen.Installed = installOf(node.Run, record).Done()
	case store.Proving, store.Stuck:
		node = j.connect(ctx, node)
		facts.setNode(node)
		if record.NoRestart && !j.isReadyForProof(facts, seen) {
			break
		}
		subject := prove.Subject{Node: node, Expect: record.Expect, Before: record.Before, IsNarrow: record.IsNarrow, Undoing: record.Undoing()}
		subject.Coming = new(record.Goal().Objects)
		if record.Phase == store.Stuck {
			subject.Expect = policy.Sections.Expect(node.Snapshot) // as a person has left it
		}
		seen.Proof = j.Prober.Prove(ctx, subject)
	}
	if node.ServiceErr != nil {
		seen.Invocation = unknownInvocation
		if record.Phase == store.Restarting {
			seen.Failure = node.ServiceErr.Error()
		}
	}
	seen.Now = j.Observer.Clock.Now()
	seen.Epoch = seen.Now.Add(-j.uptime())
	facts.Seen = seen
}

// secondLook asks every gate again, now that the turn is ours. It returns why the change cannot go on, or "".
func (j *job) secondLook(ctx context.Context, facts *gathered) string {
	node, record := facts.Node, *facts.State.Journal
	if plan.InputsDigest(node, record.To) != record.Inputs {
		return "the policy or RKE2's config changed after it was checked"
	}
	if record.Staged && !node.BeforeFirstStart() {
		return "RKE2 has started in the meantime"
	}
	node = j.connect(ctx, j.withServed(ctx, node))
	facts.setNode(node)
	situation := gate.Situation{
		Node:       node,
		Unattended: !record.By.IsPerson(),
		Revives:    plan.Revives(node.Machine, store.Ask{Kind: record.Kind, By: record.By}),
		Restart:    !record.NoRestart,
		Locked:     true,
		Turn:       record.Turn,
		Paths:      installOf(node.Run, record).Paths(),
		Probes:     probes{j.Engine, node, j.cluster},
	}
	if node.Up() {
		situation.Unhealthy = j.Prober.Health(ctx, prove.Subject{Node: node}).Obstacle(situation.Unattended)
	}
	if !record.To.Is(record.From) {
		_, situation.Objection = rollout.AdditionsFor(node, record.To)
	}
	// Once the objects have been added, what they would refuse is no longer new.
	if record.Phase == store.Preparing {
		var refusal string
		refusal, situation.Unpreviewed = j.previewAgain(ctx, node, record)
		if refusal != "" {
			return refusal
		}
	}
	if waits, _ := gate.Ask(ctx, gate.All(), situation, record.Force); len(waits) > 0 {
		return waits[0].Reason
	}
	return ""
}
