package plan

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
)

// FindHandEdits gives the hand edits of the daemon's plan. It makes that plan only if there may be any.
func FindHandEdits(node *observe.Node) drift.HandEdits {
	present, _ := drift.OnDisk(node.Run, pending.Now(node.Run))
	if len(present) == 0 && len(node.State.Drift.Edits) == 0 {
		return drift.HandEdits{}
	}
	return Make(node, Routine()).HandEdits
}

func (p *Plan) reviewHandEdits(node observe.Run) {
	var found finding.List
	p.HandEdits, found = drift.Review(node, p.Pending, p.After)
	p.Findings.Add(found...)
	if edits := p.HandEdits.Present; len(edits) > 0 && (p.Restart || p.To.Revision != p.From.Revision) {
		p.Findings.Add(finding.EditWouldBeLost.At(finding.Place{File: edits[0].File, Line: edits[0].Line}, "the change would wipe a hand edit of %s", filepath.Base(edits[0].File)).
			Do("carry it over with `rke2-steward adopt --write`"))
	}
}
