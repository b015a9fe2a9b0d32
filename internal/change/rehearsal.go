package change

import (
	"context"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/rehearse"
)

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
