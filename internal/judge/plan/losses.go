package plan

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// compareProtection sets what is in force beside what the plan would bring.
func (p *Plan) compareProtection(node *observe.Node) {
	if p.Kind == store.Release || !p.Changes() {
		return
	}
	inForce := p.sourceInForce(node.Run)
	p.protectsNow = protection.Of(inForce)
	p.wouldProtect = protection.Of(p.sourceAfter(node.Asked, inForce))
	var scope protection.Scope
	if node.Cluster != nil {
		scope.Namespaces = node.Cluster.Namespaces
	}
	p.Protection = protection.Compare(p.protectsNow, p.wouldProtect, scope)
}

// sourceInForce has the operator's files as RKE2 has loaded them. It has the block in force even if RKE2 was started without that.
func (p *Plan) sourceInForce(node observe.Run) protection.Source {
	source := protection.Source{Node: p.Pending.Loaded, Objects: p.From.Objects, Policy: policy.OfDeployment(p.From)}
	if node.Running() != p.From.Revision {
		source.Node = pending.WithBlock(source.Node, p.From, p.From.Revision)
	}
	return source
}

// sourceAfter has the operator's pending edits only if the plan would load them.
func (p *Plan) sourceAfter(node observe.Asked, inForce protection.Source) protection.Source {
	source := protection.Source{Node: inForce.Node, Objects: p.To.Objects, Policy: inForce.Policy}
	if p.Restart || p.To.Revision != p.From.Revision {
		source.Node = p.After
		source.Admission, source.Parts = p.rendered.Admission, p.rendered.Parts
	}
	if p.rendered.Deployment.Policy != "" {
		source.Policy = node.Policy
	}
	return source
}

// reviewLosses holds the plan for each loss that the policy does not accept. It comes after all other reviews.
func (p *Plan) reviewLosses(node *observe.Node) {
	isUnreadable := func(found finding.Finding) bool {
		return slices.Contains([]finding.Code{finding.YAMLInvalid, finding.FileUnreadable, finding.AdmissionFileInvalid}, found.Code)
	}
	// What a file that cannot be read would protect is not known, and no waiver lets such a plan through.
	if slices.ContainsFunc(p.Findings.With(finding.Error), isUnreadable) {
		p.Protection = nil
	}
	for _, loss := range p.Protection {
		if !loss.IsLoss() || p.isWaivedAgainstBase(node.Asked, loss) {
			continue
		}
		found := p.findingFor(node, loss)
		reason := node.AcceptedInFile(loss.Loss)
		switch {
		case reason != "" && !slices.Contains(node.State.Spent, deploy.ConsentTo(loss.Loss, reason)):
			if found.Code == finding.WeakerThanBase {
				p.noteAccepted(found.Code) // That finding outlasts the change.
			}
			*found = found.As(finding.Info).So("Accepted in the policy: %s", reason).Do("nothing; once this is live, its entry under accept can go")
			continue
		case reason != "":
			*found = found.Do("%s; or give %s under accept a new reason, since that entry came with an earlier change", found.Fix, loss.Loss)
		case node.Policy != nil:
			*found = found.Do("%s; or add accept: {%s: REASON} to the policy", found.Fix, loss.Loss)
		}
		p.openLosses = append(p.openLosses, loss)
	}
	if p.Changes() {
		p.To.Losses = p.Losses()
	}
}

// findingFor returns the finding that holds the plan for a loss. It adds one, unless an older code does so for the same setting.
func (p *Plan) findingFor(node *observe.Node, loss protection.Change) *finding.Finding {
	holdsForIt := func(found finding.Finding) bool {
		isOfSameSetting := loss.Setting.Kind != finding.NoSubject && found.Subject == loss.Setting
		if !isOfSameSetting || !found.Code.Holds() || found.Severity != finding.Error {
			return false
		}
		_, isExcused := node.Excuse(found)
		return !isExcused && !p.runsWithAccepted(found.Code)
	}
	if i := slices.IndexFunc(p.Findings, holdsForIt); i >= 0 {
		return &p.Findings[i]
	}
	lost := finding.ProtectionLost.At(loss.Place, "protection would be lost: %s: %s -> %s", loss.Subject, loss.Before, loss.After)
	p.Findings.Add(lost.So("%s", loss.Effect).Do("leave it as it is in force"))
	return &p.Findings[len(p.Findings)-1]
}

// isWaivedAgainstBase reports whether the level that is lost is the base's own, which a policy may waive for good.
func (p *Plan) isWaivedAgainstBase(node observe.Asked, loss protection.Change) bool {
	if loss.Setting != finding.OfLevel.Named(admission.Enforce) || node.Waived(finding.WeakerThanBase) == "" {
		return false
	}
	inForce := policy.OfDeployment(p.From)
	hadOwnLevel := inForce != nil && inForce.PlaceOf(loss.Setting).File != ""
	return p.Findings.Has(finding.WeakerThanBase) && !hadOwnLevel
}

// Losses names those that need --accept.
func (p *Plan) Losses() []deploy.LossID {
	var losses []deploy.LossID
	for _, loss := range p.openLosses {
		losses = append(losses, loss.Loss)
	}
	return losses
}

// DisputesObjects reports whether the plan is refused, and would loosen what all servers share.
func (p *Plan) DisputesObjects() bool {
	isOfObjects := func(loss protection.Change) bool {
		return slices.Contains([]protection.Topic{protection.OfNamespaces, protection.OfSelectors, protection.OfExemptions}, loss.Topic)
	}
	return p.Findings.HasErrors() && slices.ContainsFunc(p.openLosses, isOfObjects)
}

// LossBeyond describes a loss that needs --accept and is not among those that were shown. It is "" if there is none.
func (p *Plan) LossBeyond(shown []deploy.LossID) string {
	for _, loss := range p.openLosses {
		if !slices.Contains(shown, loss.Loss) {
			return loss.String()
		}
	}
	return ""
}
