package change

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/gate"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/plan"
	"github.com/rke2-steward/rke2-steward/internal/prove"
	"github.com/rke2-steward/rke2-steward/internal/rehearse"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// act makes the planned change, if there is one and it may be made now.
func (e *Engine) act(ctx context.Context, node *observe.Node, request *Request, found *Assessment) (*Status, error) {
	p := found.Plan
	if !p.Changes() || p.Findings.HasErrors() {
		return found.Status, nil
	}
	if request.Accept {
		node.State.Accepted = p.Acceptance()
	}
	if !slices.ContainsFunc(found.Status.Waits, func(v gate.Verdict) bool { return v.Gate == "settling" || v.Gate == "writable" }) {
		if err := e.rehearse(ctx, node, found, true); err != nil {
			return nil, err
		}
	}
	if p.Findings.HasErrors() || len(found.Status.Waits) > 0 {
		e.publish(ctx, node, found.Status)
		return found.Status, nil
	}
	for _, skipped := range found.skipped {
		e.say(Step{Name: "force", Detail: "skipped " + skipped.Gate + ": " + skipped.Reason, Trouble: true})
	}
	if !p.Restart {
		node.State.Held = holdAfter(recordOf(node, p, *request), node.State.Held)
		request.Done()
		return nil, e.adopt(ctx, node, p, request.By)
	}

	if node.Cluster != nil && !slices.ContainsFunc(found.skipped, func(v gate.Verdict) bool { return v.Gate == "lock" }) {
		if acquired, err := turnOf(node).Acquire(ctx, node.Now); !acquired {
			return nil, err
		}
	}
	record := recordOf(node, p, *request)
	record.Phase = store.Preparing
	if len(found.skipped) > 0 {
		record.Notes = []string{"--force skipped " + gateNames(found.skipped)}
	}
	for _, note := range p.Findings {
		// These end with the restart, and so would be in no status.
		if note.Code == finding.PolicyNotRunning || note.Code == finding.NoNodeMatches {
			record.Notes = append(record.Notes, note.Message)
			e.say(Step{Name: "note", Detail: note.Message + ". " + note.Effect, Trouble: true})
		}
	}
	request.Done()
	return nil, e.open(ctx, node, record)
}

func gateNames(verdicts []gate.Verdict) string {
	var names []string
	for _, verdict := range verdicts {
		names = append(names, verdict.Gate)
	}
	return strings.Join(names, ", ")
}

func recordOf(node *observe.Node, p *plan.Plan, request Request) store.Record {
	record := store.Record{
		Kind: p.Kind, By: request.By, From: p.From, To: p.To, Inputs: p.Inputs, Asked: node.Asked(), Turn: turnFor(node, p),
		Accept: request.Accept && p.Kind == store.Rollback, Force: request.Force, Began: node.Now, Timeout: node.Restart().Timeout,
	}
	// Where RKE2 was restarted while the block was lost, the way back is to what runs.
	if node.Running() == "" && p.From.Revision != "" && p.Kind != store.Rollback {
		record.From = store.Deployment{}
	}
	return record
}

// open writes the journal. The next round finds it, exactly as it would after a crash.
func (e *Engine) open(ctx context.Context, node *observe.Node, record store.Record) error {
	node.State.Journal = &record
	if err := e.store().Save(node.State); err != nil {
		return err
	}
	e.publish(ctx, node, &Status{State: Changing, Reason: describeRecord(node, record), turn: record.Turn})
	return nil
}

// rehearse adds a finding if the node's own API server refuses the plan. A result counts for as long as the inputs stand.
func (e *Engine) rehearse(ctx context.Context, node *observe.Node, found *Assessment, remember bool) error {
	p, last := found.Plan, node.State.Rehearsal
	if p.Restart && node.Role.HasAPIServer() && !p.Findings.HasErrors() && (last.Inputs != p.Inputs || last.Result == rehearse.Unavailable && len(found.Status.Waits) == 0) {
		began := time.Now()
		result := rehearse.Run(ctx, p.After, p.Pending.Loaded)
		if ctx.Err() != nil {
			return ctx.Err()
		}
		result.Inputs = p.Inputs
		node.State.Rehearsal = result
		node.State.Totals.Time("rehearse", time.Since(began))
		detail := result.Detail
		if result.Result != rehearse.Passed {
			detail = result.Result + ": " + detail
		}
		e.say(Step{Name: "rehearse", Detail: detail, Took: time.Since(began), Trouble: result.Result != rehearse.Passed})
		found.noteRehearsal(node)
		found.conclude(node)
	}
	if !remember {
		return nil
	}
	return e.store().Save(node.State)
}

// noteRehearsal turns a failed rehearsal of these very inputs into a finding.
func (a *Assessment) noteRehearsal(node *observe.Node) {
	last := node.State.Rehearsal
	if last.Inputs != a.Plan.Inputs || last.Result != rehearse.Failed || !a.Plan.Restart {
		return
	}
	failed := finding.RehearsalFailed.At(finding.Place{}, "the node's own kube-apiserver refuses the new config: %s", last.Detail).
		So("It would exit at start. The live one was not touched.").Do("correct the policy or RKE2's config; `apply --retry` rehearses again")
	if reason := node.Waived(failed.Code); reason != "" {
		failed = failed.As(finding.Info).So("Waived: %s", reason)
	}
	a.Plan.Findings = append(a.Plan.Findings, failed).Sorted()
}

// adopt makes a change that needs no restart: of objects alone, or of a node that is yet to start.
func (e *Engine) adopt(ctx context.Context, node *observe.Node, p *plan.Plan, by string) error {
	state, next := node.State, p.To
	event := store.Event{Time: node.Now, Kind: p.Kind, By: by, Policy: next.Policy, Revision: next.Revision, Outcome: store.Live}
	if node.Staging() {
		event.Outcome, next.Proven = store.Staged, time.Time{}
	} else if node.Verified() {
		next.Proven = node.Now
	}
	state.Current = p.From
	state.Promote(next)
	state.Commit(next.Revision)
	state.Log(event)
	state.Accepted = store.Acceptance{}
	// The state goes first: if we are killed in between, the next pass puts the files in place as a repair.
	state.Current.BlockFile = ""
	if err := e.store().Save(state); err != nil {
		return err
	}
	if _, err := e.install(node, p.Install); err != nil {
		return err
	}
	state.Current.BlockFile = next.BlockFile
	if !p.Done() {
		e.say(Step{Name: "write", Detail: cmp.Or(next.BlockFile, "RKE2's config") + " names revision " + cmp.Or(next.Revision, plan.NoRevision)})
	}
	e.announce(ctx, node, event)
	return e.store().Save(state)
}

// rollBack goes back on request. It waits for no gate, and takes the cluster's lock only if it is free.
func (e *Engine) rollBack(ctx context.Context, node *observe.Node, request *Request, found *Assessment) error {
	p, err := plan.Rollback(node, request.Request, node.Up() && found.health.Result != prove.Passed)
	if err != nil {
		return err
	}
	record := recordOf(node, p, *request)
	request.Done()
	switch {
	case !p.Changes():
		return nil
	case !p.Restart:
		node.State.Held = holdAfter(record, node.State.Held)
		return e.adopt(ctx, node, p, request.By)
	case node.Cluster != nil && node.Cluster.Lock.Holder == "":
		_, _ = turnOf(node).Acquire(ctx, node.Now)
	}
	if record.Phase = store.Committing; found.health.Result == prove.Passed {
		record.Before = prove.Baseline(ctx, node, plan.Expect(p.After))
	}
	return e.open(ctx, node, record)
}

// letGo releases a node that needs no restart for it.
func (e *Engine) letGo(ctx context.Context, node *observe.Node, request *Request) error {
	keep := request.Keep
	if request.Done(); node.State.Released() {
		return nil
	}
	node.State.Held = &store.Hold{Reason: releasedReason, Released: true, Kept: keep}
	if !keep {
		return e.store().Save(node.State)
	}
	p, err := plan.Keep(node)
	if err != nil {
		return err
	}
	// The files go first: killed in between, the steward finds its block lost, and puts it back.
	if _, err := e.install(node, p.Install); err != nil {
		return err
	}
	if after := node.With(p.Edits...); node.Verified() && !plan.PendingSince(node, node.State.Inputs).Any() {
		for _, path := range after.InputFiles() {
			node.State.Inputs.Files[path] = store.Input{Data: after.OperatorsPart(path)} // they mean what RKE2 has loaded
		}
	}
	p.Install = plan.Install{}
	return e.adopt(ctx, node, p, request.By)
}

// liftHold ends a hold once the policy has changed, or someone on any node asks for another try.
func (e *Engine) liftHold(ctx context.Context, node *observe.Node, request *Request) (lifted bool, err error) {
	state := node.State
	retry := request.Retry || state.Released() && request.Kind == store.Apply && !request.Unattended() && !request.done
	if retry {
		request.Retry, state.Rehearsal, state.Backoff = false, store.Rehearsal{}, store.Backoff{}
		if err := e.retryHalts(ctx, node); err != nil {
			return false, err
		}
	}
	changed := state.Held != nil && !state.Released() && node.Policy != nil && node.Asked() != state.Held.Policy && !node.FS.BeingWritten(node.Policy.File)
	if !retry && !changed && !gate.Retried(node.Cluster, state.Held) {
		return false, nil
	}
	state.Held = nil
	return true, e.store().Save(state)
}

// noteHealth takes the last proven state anew after a healthy start, whoever caused it, and
// rolls back a revision that was put in place for that start and has failed.
func (e *Engine) noteHealth(ctx context.Context, node *observe.Node, found *Assessment) (noted bool, err error) {
	state := node.State
	staged := state.Current.Revision != "" && state.Current.Proven.IsZero() && node.Running() == state.Current.Revision
	switch {
	case !node.Up():
		return false, nil
	case found.health.Result == prove.Passed && (!node.Verified() || staged):
		state.Inputs = node.Loaded()
		if node.Running() == state.Current.Revision && state.Managed() {
			state.Current.Proven = node.Now
		}
		if staged {
			event := store.Event{Time: node.Now, Kind: store.Apply, By: "first start", Policy: state.Current.Policy, Revision: state.Current.Revision, Outcome: store.Live}
			state.Log(event)
			e.say(Step{Name: "prove", Detail: "revision " + event.Revision + " is live"})
			e.announce(ctx, node, event)
		}
		return true, e.store().Save(state)
	case found.health.Result == prove.Failed && staged && state.Held == nil:
		back, err := plan.Rollback(node, plan.Request{}, true)
		if err != nil || back.To.Is(state.Current) {
			return false, nil //nolint:nilerr // there is no way back, and the status says that the node is broken
		}
		e.say(Step{Name: "fail", Detail: found.health.Reason, Trouble: true})
		return true, e.open(ctx, node, store.Record{
			Kind: store.Apply, By: "first start", From: back.To, To: state.Current, Asked: state.Current.Policy,
			Phase: store.Reverting, Failure: found.health.Reason, Began: node.Now, Timeout: node.Restart().Timeout,
		})
	}
	return false, nil
}
