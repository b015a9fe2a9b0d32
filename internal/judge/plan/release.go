package plan

import (
	"bytes"
	"errors"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Keep plans a release that leaves what is in force as plain RKE2 config: the revision's files are
// copied to a folder that is the operator's, and the block loses its marks. Its meaning is the same, so nothing restarts.
func Keep(node observe.Run) (*Plan, error) {
	from := pending.InForce(node)
	p := &Plan{Kind: store.Release, From: from}
	p.To.Objects = from.Objects
	if from.Revision == "" {
		return p, nil
	}
	if damaged := damage(node.Snapshot); len(damaged) > 0 {
		return nil, errors.New(damaged[0].String())
	}
	source := node.Config.Source(from.BlockFile)
	if !source.Block.Present() || node.Up() && node.Running() != from.Revision {
		return nil, errors.New(from.Name() + " is not in place and running; see `rke2-steward status`")
	}
	oldDir, newDir := from.Revision.Path("")+"/", rke2.ConfigDir+"/policy-"+from.Revision.Name()+"/"
	moved := func(data []byte) []byte { return bytes.ReplaceAll(data, []byte(oldDir), []byte(newDir)) }
	for _, name := range slices.Sorted(maps.Keys(from.Files)) {
		data := moved(bytes.TrimPrefix(from.Files[name], []byte(block.Header)))
		p.Edits = append(p.Edits, hostfs.Edit{Path: newDir + name, Before: node.Files.Read(newDir + name).Data, After: append([]byte{}, data...)})
	}
	p.Edits = append(p.Edits, hostfs.Edit{Path: source.Path, Before: source.Data, After: moved(source.Block.Unmarked())})
	return p, nil
}
