package change

import (
	"cmp"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// installOf returns the writes that a journalled change needs now.
func installOf(node observe.Run, record store.Record) writes.Install {
	if record.KeepsEdits {
		record = store.Record{Kind: store.Apply, To: record.Goal()}
	}
	return writes.For(node, record)
}

// install does the writes, each with apply. It first saves what they would displace, and returns a note of where.
func (j *job) install(node observe.Machine, install writes.Install, apply func(hostfs.Edit) error) (note string, err error) {
	if install.Obstacle != nil {
		return "", install.Obstacle
	}
	if len(install.Displaced) > 0 {
		where, err := j.Observer.Store().Keep(install.Displaced, node.Now)
		if err != nil {
			return "", err
		}
		note = "the edits that were undone are kept in " + where
	}
	files := j.Observer.FS
	for _, edit := range install.Files {
		if err := cmp.Or(files.MakePrivateDir(deploy.RevisionsDir), files.MakePrivateDir(filepath.Dir(edit.Path))); err != nil {
			return note, err
		}
		if err := apply(edit); err != nil {
			return note, err
		}
	}
	named := node.NamedFiles()
	for _, edit := range install.Edits {
		write := apply
		// The pod has the file itself mounted, and would never see one that takes its place.
		if named.At(edit.Path).MayBeReloaded() && edit.Before != nil && edit.After != nil {
			write = files.Overwrite
		}
		if err := write(edit); err != nil {
			return note, err
		}
		if edit.After == nil && node.Config.Source(edit.Path).Block.Origin() == block.NewFolder {
			files.RemoveIfEmpty(filepath.Dir(edit.Path))
		}
	}
	return note, nil
}

// applyEvenOnFullDisk is for the way back. It gives up the atomic swap only where there is no space for one.
func (j *job) applyEvenOnFullDisk(edit hostfs.Edit) error {
	err := j.Observer.FS.Apply(edit)
	if hostfs.IsDiskFull(err) {
		return j.Observer.FS.Overwrite(edit)
	}
	return err
}
