package change

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// handEdits is what the steward should remember of RKE2's generated files now.
type handEdits struct {
	drift   store.Drift
	present []store.HandEdit
	// unsaved has each edited file of which there is no copy yet, by path.
	unsaved map[string][]byte
}

// findHandEdits asks nothing of the API server, which an edit may just have stopped.
func findHandEdits(node *observe.Node) handEdits {
	const mostEdits = 100
	found := plan.FindHandEdits(node)
	all := slices.Concat(found.Present, found.Wiped)
	edits := handEdits{
		drift:   store.Drift{Originals: drift.Originals(node.Run), Edits: all[:min(len(all), mostEdits)], Saved: map[string]string{}},
		present: found.Present,
		unsaved: map[string][]byte{},
	}
	for _, edit := range found.Present {
		data := node.Files.Read(edit.File).Data
		digest := fmt.Sprintf("%.8x", sha256.Sum256(data))
		edits.drift.Saved[edit.File] = digest
		if digest != node.State.Drift.Saved[edit.File] {
			edits.unsaved[edit.File] = data
		}
	}
	return edits
}

func (h handEdits) differFrom(stored store.Drift) bool {
	sameOriginals := maps.EqualFunc(h.drift.Originals, stored.Originals, func(a, b store.Original) bool {
		return a.Found == b.Found && bytes.Equal(a.Data, b.Data)
	})
	return !sameOriginals || !slices.Equal(h.drift.Edits, stored.Edits) || !maps.Equal(h.drift.Saved, stored.Saved)
}

// noteHandEdits saves a copy of each file that has a new hand edit, and remembers the edits for `adopt`.
func (j *job) noteHandEdits(node observe.Run, edits handEdits) error {
	if len(edits.unsaved) > 0 {
		where, err := j.Observer.Store().Keep(edits.unsaved, node.Now)
		if err != nil {
			return err
		}
		for _, edit := range edits.present {
			if edits.unsaved[edit.File] != nil {
				detail := fmt.Sprintf("%s %s, and RKE2's next start drops that; a copy is in %s", edit.File, edit.What, where)
				j.say(Message{Name: "hand edit", Detail: detail, Trouble: true})
			}
		}
	}
	node.State.Drift = edits.drift
	return nil
}
