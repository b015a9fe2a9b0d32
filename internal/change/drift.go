package change

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/plan"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// noteDrift saves a copy of each file that has a new hand edit, and remembers the edits
// for `adopt`. It asks nothing of the API server, which the edit may just have stopped.
func (e *Engine) noteDrift(node *observe.Node) error {
	const mostEdits = 100
	if !node.Live {
		return nil
	}
	found := plan.Make(node, plan.Routine()).HandEdits
	saved, fresh := map[string]string{}, map[string][]byte{}
	for _, edit := range found.Present {
		data := node.Files.Read(edit.File).Data
		if saved[edit.File] = fmt.Sprintf("%.8x", sha256.Sum256(data)); saved[edit.File] != node.State.Drift.Saved[edit.File] {
			fresh[edit.File] = data
		}
	}
	if len(fresh) > 0 {
		dir, err := e.store().Keep(fresh, node.Now)
		if err != nil {
			return err
		}
		for _, edit := range found.Present {
			if fresh[edit.File] != nil {
				e.say(Step{Name: "hand edit", Detail: fmt.Sprintf("%s %s, and RKE2's next start drops that; a copy is in %s", edit.File, edit.What, dir), Trouble: true})
			}
		}
	}
	edits := slices.Concat(found.Present, found.Wiped)
	node.State.Drift = store.Drift{Originals: plan.Originals(node), Edits: edits[:min(len(edits), mostEdits)], Saved: saved}
	return e.store().Save(node.State)
}
