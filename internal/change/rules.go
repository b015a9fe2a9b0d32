package change

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// rehearseRules adds the verdict on the plan's new rules, if it has any, to the result of its components.
func (e *Engine) rehearseRules(ctx context.Context, node *observe.Node, planned *plan.Plan, components store.Rehearsal) store.Rehearsal {
	if len(planned.RulesToTry) == 0 {
		return components
	}
	e.pulse()
	e.await("trying the new rules on a twin", "")
	verdict := e.TryRules(ctx, node, planned.Pending.Loaded, planned.RulesToTry, planned.To.Objects)
	verdict.Untried = finding.Clip(node.Redact(verdict.Untried), store.LongestText)
	for _, effects := range [][]store.RuleEffect{verdict.Faults, verdict.Refusals} {
		for i, effect := range effects {
			effects[i].What = node.Redact(effect.What)
		}
	}
	return rehearse.WithRules(components, verdict)
}

// ruleFindings are at the policy as a whole. The plan finds each rule's line by the subject.
func ruleFindings(verdict *store.RuleVerdict) (found finding.List) {
	if verdict == nil {
		return nil
	}
	place := finding.In(policy.Path)
	for _, fault := range verdict.Faults {
		found.Add(finding.RehearsalFailed.At(place, "the rule %s %s", fault.Rule, fault.What).About(finding.OfRule.Named(fault.Rule)).
			So("A twin of this node's control plane has shown that. The cluster was not touched.").
			Do("correct the rule, or narrow it with matchConditions or matchConstraints.namespaceSelector"))
	}
	for _, refusal := range verdict.Refusals {
		one := finding.WouldFlag.At(place, "namespace %s: %s would be flagged by the rule %s: %s", refusal.Namespace, refusal.Workload, refusal.Rule, refusal.What).
			So("That refuses nothing yet. The action Deny would.").Do("change the workload, or narrow the rule")
		if refusal.Denies {
			one = finding.WouldRefuse.At(place, "namespace %s: %s would be refused by the rule %s: %s", refusal.Namespace, refusal.Workload, refusal.Rule, refusal.What).
				So("Its running pods stay, and its next rollout fails.").Do("change the workload, narrow the rule, or begin with action: Warn")
		}
		found.Add(one.About(finding.OfRule.Named(refusal.Rule)))
	}
	ofAllRules := finding.Subject{Kind: finding.OfRule}
	if verdict.Unnamed > 0 {
		found.Add(finding.WouldFlag.At(place, "%d more workloads fail the new rules", verdict.Unnamed).About(ofAllRules).
			Do("fix those that are named; `rke2-steward plan` then names more"))
	}
	if verdict.Untried != "" {
		found.Add(finding.RuleUntried.At(place, "the new rules could not be tried on a twin: %s", verdict.Untried).About(ofAllRules).
			So("A mistake in a rule could refuse every request that the rule matches.").Do("%s", rehearsalFixes[verdict.Cause]))
	}
	return found
}
