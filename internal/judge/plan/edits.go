package plan

import (
	"cmp"
	"path/filepath"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// HandEdits are the edits of RKE2's generated files that the plan's config would not have.
type HandEdits struct {
	Present []store.HandEdit
	Wiped   []store.HandEdit // by a start of RKE2
}

// Originals are the copies of RKE2's manifests as they should be remembered now.
func Originals(node *observe.Node) map[string]store.Original {
	if !node.Live {
		return node.State.Drift.Originals
	}
	return drift.Originals(node.Snapshot, node.State.Drift.Originals, node.Service.Invocation, node.State.Inputs.Invocation)
}

// FindHandEdits gives the hand edits of the daemon's plan. It makes that plan only if there may be any.
func FindHandEdits(node *observe.Node) HandEdits {
	present, _ := editsOnDisk(node, PendingNow(node))
	if len(present) == 0 && len(node.State.Drift.Edits) == 0 {
		return HandEdits{}
	}
	return Make(node, Routine()).HandEdits
}

func editsOnDisk(node *observe.Node, pending Pending) ([]store.HandEdit, finding.List) {
	// Until RKE2 has written the manifest at this start, the files are of the start before.
	rewriting := node.Up() && !node.Verified() && node.Role.HasAPIServer() && node.Manifest.Written.Before(node.Service.Started)
	if rewriting {
		return nil, nil
	}
	certain := node.Live && node.Loaded().Files != nil && len(pending.Unknown) == 0
	return drift.Find(pending.Loaded, certain, Originals(node))
}

func (p *Plan) reviewHandEdits(node *observe.Node) {
	present, found := editsOnDisk(node, p.Pending)
	p.Findings.Add(found...)
	for _, edit := range present {
		if edit.Invocation = node.Service.Invocation; drift.Covered(edit, p.After) {
			continue
		}
		p.HandEdits.Present = append(p.HandEdits.Present, edit)
		p.Findings.Add(editFinding(edit).So("RKE2's next start drops it."))
	}
	for _, edit := range node.State.Drift.Edits {
		// One that went while RKE2 ran was taken back by a person.
		if edit.Invocation != node.Service.Invocation && !slices.ContainsFunc(present, edit.Same) && !drift.Covered(edit, p.After) && edit.Kind != store.OtherEdit {
			p.HandEdits.Wiped = append(p.HandEdits.Wiped, edit)
			p.Findings.Add(editFinding(edit).As(finding.Info).So("RKE2 has dropped it since."))
		}
	}
	if edits := p.HandEdits.Present; len(edits) > 0 && (p.Restart || p.To.Revision != p.From.Revision) {
		p.Findings.Add(finding.EditWouldBeLost.At(finding.Place{File: edits[0].File, Line: edits[0].Line}, "the change would wipe a hand edit of %s", filepath.Base(edits[0].File)).
			Do("carry it over with `rke2-steward adopt --write`"))
	}
}

func editFinding(edit store.HandEdit) finding.Finding {
	fix := "`rke2-steward adopt` turns it into policy"
	if edit.Kind == store.OtherEdit {
		fix = cmp.Or(edit.Instead, fix)
	}
	return finding.HandEdited.At(finding.Place{File: edit.File, Line: edit.Line}, "%s %s, which RKE2's config does not", filepath.Base(edit.File), edit.What).Do("%s", fix)
}

// Faults finds what in the hand edits refuses pods now. It holds no change, since any restart ends it.
func (h HandEdits) Faults() (found finding.List) {
	for _, edit := range h.Present {
		if _, err := admission.ParseSelector(edit.Value); edit.Kind == store.SetsSelector && err != nil {
			found.Add(admission.NotASelector(yamldoc.String(edit.Value, finding.Place{File: edit.File, Line: edit.Line}), edit.Name))
		}
	}
	return found
}
