package observe

import (
	"errors"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/render"
)

// putInForce makes a folder of config look like a node on which an earlier policy is live. Nothing is written.
func (n *Node) putInForce(previous Draft) error {
	n.HasPrevious = true
	Learn(n.Secrets, previous.Data)
	earlier, problems := policy.Decode(previous.Name, previous.Data)
	if problems.HasErrors() {
		return errors.New("the previous policy is not valid: " + problems.With(finding.Error)[0].String())
	}
	if earlier == nil {
		return nil // There was none.
	}
	inForce := render.For(render.Input{Policy: earlier, Node: n.Snapshot}).Deployment
	placement, _ := render.Place(n.Snapshot, inForce, false)
	inForce.BlockFile = placement.File
	// It could only go live with that risk accepted, if it has it.
	inForce.Accepted = []finding.Code{finding.WeakerThanBase}
	n.Snapshot = n.With(slices.Concat(render.FilesOf(inForce), placement.Edits)...)
	n.State.Promote(inForce)
	n.State.Restart = &earlier.Restart
	return nil
}
