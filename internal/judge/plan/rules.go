package plan

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
)

// postponeGuards keeps an upgrade, of the steward or of RKE2, from adding the guards by itself.
func (p *Plan) postponeGuards(node observe.Link, request Request) {
	wouldAdd := p.From.Objects.Guard == deploy.NoGuard && p.To.Objects.Guards()
	if !wouldAdd || !request.Unattended() || !p.To.Is(p.From) {
		return
	}
	if policy.Settings[admit.Settings](policy.OfDeployment(p.From)).ReportsDrift {
		return // Someone has taken that line out, which the digest does not show.
	}
	hasThem := func(peer kube.Node) bool {
		return peer.HasSteward() && peer.Report.Guards && peer.Report.Live == p.To.Policy
	}
	if node.Cluster != nil && slices.ContainsFunc(node.Cluster.Peers(), hasThem) {
		return // Someone has added them there. New namespaces must not depend on that one server.
	}
	p.To.Objects.Guard = deploy.NoGuard
	p.Findings.Add(finding.GuardsPending.At(finding.In(policy.Path), "the policy was made live without the guards of its namespaces").
		So("A team can loosen its namespace, and a pod can get into a new one before its level. The guards come with the next change.").
		Do("add them now with `rke2-steward apply`, which restarts nothing; or keep them off with namespaceDrift: report"))
}

// planRules sees to it that the operator's rules reach the cluster only after a twin, and only in a change with no restart.
// That kind of change can take a rule back at once. So the rules follow a restart, or RKE2's first start, as a change of their own.
func (p *Plan) planRules(node *observe.Node) {
	if p.rendered.Deployment.Policy == "" {
		return
	}
	inForce, next := p.From.Objects.Tried(), &p.To.Objects
	isSame := func(a, b deploy.Rule) bool { return a.Digest() == b.Digest() }
	if slices.EqualFunc(inForce.Rules, next.Rules, isSame) {
		return
	}
	canTry := node.Cluster != nil && (node.Verified() || node.Works())
	if p.Restart || !canTry {
		next.Untried, next.Meanwhile = true, inForce.Rules
	}
	if !canTry {
		return
	}
	known := rules.Own(inForce)
	for _, rule := range rules.Own(*next) {
		isInCluster := node.Cluster.Rules[rule.Name].Is == rule.Digest()
		if !isInCluster && !isSame(rule, deploy.RuleNamed(known, rule.Name)) {
			p.RulesToTry = append(p.RulesToTry, rule)
		}
	}
}

// Completes reports whether the plan is the second step of the change before it: a whitelist narrows, or the rules follow.
func (p *Plan) Completes() bool { return p.From.IsUnfinished() && p.To.Policy == p.From.Policy }

// IsRehearsed reports whether the plan has anything to rehearse.
func (p *Plan) IsRehearsed() bool { return p.Restart || len(p.RulesToTry) > 0 }
