package drift

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// HandEdits are the edits of RKE2's generated files that a planned config would not have.
type HandEdits struct {
	Present []store.HandEdit
	Wiped   []store.HandEdit // by a start of RKE2
}

// Originals are the copies of RKE2's manifests as they should be remembered now.
func Originals(node observe.Run) map[string]store.Original {
	if !node.Live {
		return node.State.Drift.Originals
	}
	return originalsOf(node.Snapshot, node.State.Drift.Originals, node.Service.Invocation, node.State.Inputs.Invocation)
}

// OnDisk finds the hand edits that are there now.
func OnDisk(node observe.Run, edits pending.Edits) ([]store.HandEdit, finding.List) {
	// Until RKE2 has written the manifest at this start, the files are of the start before.
	awaitsManifest := node.Role.HasAPIServer() && node.Manifest.Written.Before(node.Service.Started)
	isStarting := !node.Role.HasAPIServer() && !node.Service.Running()
	if node.Up() && !node.Verified() && (awaitsManifest || isStarting) {
		return nil, nil
	}
	certain := node.Live && node.Loaded().Files != nil && len(edits.Unknown) == 0
	ofPods, found := Find(edits.Loaded, certain, Originals(node))
	return slices.Concat(ofPods, sinceStart(node.Machine, generatedEdits(edits.Loaded)), chartEdits(edits.Loaded)), found
}

// Review finds the hand edits, present or wiped, whose effect a planned node would not have.
func Review(node observe.Run, edits pending.Edits, after *rke2.Snapshot) (HandEdits, finding.List) {
	present, found := OnDisk(node, edits)
	var lost HandEdits
	for _, edit := range present {
		if edit.Invocation = node.Service.Invocation; Covered(edit, after) {
			continue
		}
		lost.Present = append(lost.Present, edit)
		found.Add(editFinding(edit).So("RKE2's next start drops it."))
	}
	for _, edit := range node.State.Drift.Edits {
		// One that went while RKE2 ran was taken back by a person.
		if edit.Invocation != node.Service.Invocation && !slices.ContainsFunc(present, edit.Same) && !Covered(edit, after) && edit.Kind != store.OtherEdit {
			lost.Wiped = append(lost.Wiped, edit)
			found.Add(editFinding(edit).As(finding.Info).So("RKE2 has dropped it since."))
		}
	}
	return lost, found
}

func editFinding(edit store.HandEdit) finding.Finding {
	fix := "`rke2-steward adopt` turns it into policy"
	var subject finding.Subject
	if edit.Kind == store.OtherEdit {
		fix, subject.Kind = cmp.Or(edit.Instead, fix), finding.OfOtherEdit
	}
	if edit.Kind == store.SetsKey {
		fix += "; or set " + edit.Name + " in RKE2's config"
	}
	message := filepath.Base(edit.File) + " " + edit.What
	if isChart := strings.Contains(edit.File, "/server/manifests/"); !isChart {
		message += ", which RKE2's config does not"
	}
	return finding.HandEdited.At(finding.Place{File: edit.File, Line: edit.Line}, "%s", message).About(subject).Do("%s", fix)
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
