package plan

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// grave are the codes of warnings whose harm is too likely to be loaded by a restart that is for something else.
// They are no errors, since a person may mean them, or since the steward cannot be sure.
var grave = []finding.Code{finding.CannotJoin, finding.DiffersFromStored, finding.ProxyMisroutes, finding.SettingsConflict, finding.TemplateBroken}

func isGrave(found finding.Finding) bool {
	return found.Severity == finding.Warning && slices.Contains(grave, found.Code)
}

// findGraveEdits notes the grave warnings that only the operator's pending edits bring.
func (p *Plan) findGraveEdits(node *observe.Node) {
	if !p.Pending.Any() || !slices.ContainsFunc(p.Findings, isGrave) {
		return
	}
	for _, found := range p.newFindings(node, p.Pending.Loaded, node.Snapshot) {
		if isGrave(found) {
			p.graveEdits.Add(finding.ClusterAtRisk.At(found.Place, "a restart would also load your edit, after which %s", found.Message).
				So("%s", found.Effect).Do(loadEdits))
		}
	}
}

// newFindings are those that the checks have for the files after a change, and not for those before it.
func (p *Plan) newFindings(node *observe.Node, before, after *rke2.Snapshot) finding.List {
	known := check.Run(p.subjectOf(node, before))
	isKnown := func(found finding.Finding) bool {
		return slices.ContainsFunc(known, func(old finding.Finding) bool { return old.Code == found.Code && old.Message == found.Message })
	}
	return slices.DeleteFunc(node.Excused(check.Run(p.subjectOf(node, after))...), isKnown)
}
