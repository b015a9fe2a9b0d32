package plan

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Add gives the plan more findings, with what is waived or accepted turned into advice.
// A policy with mistakes has no waivers, so those stay errors.
func (p *Plan) Add(node *observe.Node, request Request, findings finding.List) {
	accepts := request.Accept && (request.Shown == "" || request.Shown == p.Content)
	for _, found := range findings {
		inForce := p.runsWithAccepted(found.Code)
		earlier := node.State.Accepted.Inputs == p.Inputs && slices.Contains(node.State.Accepted.Codes, found.Code)
		found, isExcused := node.Excuse(found)
		switch {
		case isExcused:
		case !found.Code.Holds() || found.Severity != finding.Error:
		case accepts || earlier || inForce:
			found = found.As(finding.Info).So("Accepted.")
			p.noteAccepted(found.Code)
		case request.Accept:
			found = found.Do("the policy or RKE2's config has changed since --accept was given; look it over, and accept it again")
		case !found.Code.Waivable():
			found = found.Do("%s; or accept it once with --accept", found.Fix)
		default:
			found = found.Do("%s; or accept it once with --accept, or for good with waive: {%s: REASON}", found.Fix, found.Code)
		}
		found.Place = cmp.Or(p.placeInEdits(node.Snapshot, found), placeInDraft(node.Asked, found))
		p.Findings.Add(found.Scrubbed(node.Secrets))
	}
	if p.rendered.Deployment.Policy != "" {
		p.To.Accepted = p.accepted
	}
	p.Findings = p.Findings.Sorted()
}

func (p *Plan) noteAccepted(code finding.Code) {
	if !slices.Contains(p.accepted, code) {
		p.accepted = append(p.accepted, code)
	}
}

// Acceptance is what the plan takes to be accepted, to be kept while the change waits for its turn.
func (p *Plan) Acceptance() store.Acceptance {
	return store.Acceptance{Inputs: p.Inputs, Codes: p.accepted}
}

// AcceptedBeyond returns a kind of risk that the plan takes to be accepted and that is not among those shown, or "".
func (p *Plan) AcceptedBeyond(shown []finding.Code) finding.Code {
	hasLossOnTwin := slices.ContainsFunc(p.Findings, func(found finding.Finding) bool {
		return found.Code == finding.ProtectionLost && found.Subject.Kind == finding.OfTwin
	})
	for _, code := range p.accepted {
		// LossBeyond goes through the losses one by one. One that only a twin has shown has no name.
		isNamed := code == finding.ProtectionLost && !hasLossOnTwin
		if !isNamed && !p.runsWithAccepted(code) && !slices.Contains(shown, code) {
			return code
		}
	}
	return ""
}

// OwnRisk names a risk in the node's own edits, which nobody has seen who accepts the policy on another node. It is "" if there is none.
func (p *Plan) OwnRisk(node *observe.Node) string {
	risks := slices.DeleteFunc(slices.Clone(p.Findings), func(found finding.Finding) bool {
		// A twin does not tell the policy's effects from those of the edits that are loaded with it.
		mayBeOfEdits := found.Subject.Kind == finding.OfTwin && p.Pending.Any()
		return found.Code != finding.IdentityChanged && found.Code != finding.EditWouldBeLost && !mayBeOfEdits
	})
	risks.Add(p.risksOfLoadedEdits(node.Snapshot)...)
	for _, risk := range risks {
		if node.Waived(risk.Code) == "" {
			return risk.Scrubbed(node.Secrets).Message
		}
	}
	return ""
}

// runsWithAccepted reports whether a risk is of the kind that lasts, and was accepted for the deployment in force.
// A level that falls further is a loss of its own.
func (p *Plan) runsWithAccepted(code finding.Code) bool {
	return code == finding.WeakerThanBase && slices.Contains(p.From.Accepted, code)
}
