package plan

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// OriginOfItem turns the place of an item in the block, which nobody wrote, into the line of the policy behind it.
func (p *Plan) OriginOfItem(node observe.Asked, place finding.Place) finding.Place {
	isSomewhereInBlock := place == finding.In(p.File) && p.rendered.Parts != nil && !p.Pending.Any()
	if isSomewhereInBlock {
		return finding.In(node.Policy.File)
	}
	return p.origin(node, place, finding.Subject{})
}

// origin also takes what a finding at that place is about, since one item may list many plugins.
func (p *Plan) origin(node observe.Asked, place finding.Place, subject finding.Subject) finding.Place {
	if p.rendered.Parts == nil || !p.After.Config.Ours(place) {
		return place
	}
	return cmp.Or(node.Policy.PlaceOf(subject), p.partAt(place).Origin, finding.In(node.Policy.File))
}

// partAt returns the part that a line of the planned block has, or the zero Part.
func (p *Plan) partAt(place finding.Place) part.Part {
	for _, entry := range p.After.Config.Source(place.File).Entries {
		i := slices.IndexFunc(entry.Values, func(value rke2.Value) bool { return value.Place == place })
		for _, one := range p.rendered.Parts {
			if i >= 0 && one.Key == entry.Written && one.Value == entry.Values[i].Text {
				return one
			}
		}
	}
	return part.Part{}
}

// placeInPolicy is the line of the policy that speaks of a subject, or else the policy's file.
func (p *Plan) placeInPolicy(node observe.Asked, subject finding.Subject) finding.Place {
	if node.Policy == nil {
		return finding.In(policy.Path)
	}
	var origin finding.Place
	if subject.Kind == finding.OfFlag {
		origin = p.rendered.Parts.Flags(rke2.Program(subject.Program)).Last(subject.Name).Place
	}
	return cmp.Or(node.Policy.PlaceOf(subject), origin, finding.In(node.Policy.File))
}

// defaultsBehind has, for the findings on a namespace's workloads, the defaults that apply if the policy does not name the namespace.
var defaultsBehind = map[finding.Code][]finding.Subject{
	finding.WouldRefuse: {finding.OfLevel.Named(admission.Enforce), {Kind: finding.OfSelector}},
	finding.WouldFlag:   {finding.OfLevel.Named(admission.Warn), finding.OfLevel.Named(admission.Audit)},
}

// placeInDraft gives a finding on the policy as a whole the file that the policy came from, and the line that is nearest to its cause.
func placeInDraft(node observe.Asked, found finding.Finding) finding.Place {
	switch {
	case found.Place != finding.In(policy.Path):
		return found.Place
	case !node.HasPolicyFile() && found.Code != finding.PolicyMissing:
		return finding.Place{}
	case node.Policy == nil:
		return found.Place
	}
	place := node.Policy.PlaceOf(found.Subject)
	for _, subject := range defaultsBehind[found.Code] {
		place = cmp.Or(place, node.Policy.PlaceOf(subject))
	}
	return cmp.Or(place, finding.In(node.Policy.File))
}

// placeInEdits gives a finding on workloads the operator's own edit behind it. It is no place if the policy changes too.
func (p *Plan) placeInEdits(node *rke2.Snapshot, found finding.Finding) finding.Place {
	if defaultsBehind[found.Code] == nil || !p.To.Is(p.From) || !p.Pending.Any() {
		return finding.Place{}
	}
	for _, key := range []string{rke2.KeyPodSecurityFile, rke2.KeyProfile, rke2.KeyAPIServerArg} {
		if slices.Contains(p.Pending.Keys, key) {
			return cmp.Or(node.Base.Value(key).Place, finding.In(node.Base.Path))
		}
	}
	return finding.In(cmp.Or(append(slices.Clone(p.Pending.Others), node.Base.Path)...))
}
