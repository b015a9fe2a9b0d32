package plan

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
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
	loaded := check.Run(p.subjectOf(node, p.Pending.Loaded))
	for _, found := range node.Excused(check.Run(p.subjectOf(node, node.Snapshot))...) {
		isOld := slices.ContainsFunc(loaded, func(old finding.Finding) bool { return old.Code == found.Code && old.Message == found.Message })
		if isGrave(found) && !isOld {
			p.graveEdits.Add(finding.ClusterAtRisk.At(found.Place, "a restart would also load your edit, after which %s", found.Message).
				So("%s", found.Effect).Do(loadEdits))
		}
	}
}
