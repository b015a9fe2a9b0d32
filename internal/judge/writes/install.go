// Package writes works out the edits of files that put a deployment in place, repair it, take it back and tidy up after it.
// It makes none of them.
package writes

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/render"
)

// Install is the writes that put a deployment in place: first its Files, and then the Edits of RKE2's config.
type Install struct {
	Files []hostfs.Edit
	render.Placement
	// Displaced is what the writes would destroy of someone's work, by path.
	Displaced map[string][]byte
	// Restores are the operator's files that go back. They are among the Edits. Notes say what could not be restored.
	Restores []hostfs.Edit
	Notes    []string
	Problems finding.List // why the block would not win
	// Obstacle is why nothing may be written at all.
	Obstacle error
	After    *rke2.Snapshot
}

// Done reports whether all is in place already.
func (i Install) Done() bool { return len(i.Files)+len(i.Edits) == 0 && i.Obstacle == nil }

// Paths are the files that would be written.
func (i Install) Paths() []string {
	var paths []string
	for _, edit := range slices.Concat(i.Files, i.Edits) {
		paths = append(paths, edit.Path)
	}
	return paths
}

// For returns the writes that the journalled change needs now. Going back, by a
// failure or on request, also restores the operator's files as they were last proven.
func For(node observe.Run, record store.Record) Install {
	var restores []hostfs.Edit
	var notes []string
	if record.GoingBack() {
		restores, notes = restorable(node, record)
	}
	if err := unpairedMarks(node.With(restores...), notes); err != nil {
		return Install{Obstacle: err, Notes: notes, After: node.Snapshot}
	}
	goal := record.Goal()
	install := installOver(node, goal, restores)
	if record.GoingBack() && install.Problems != nil && goal.Target == string(policy.ConfigYAML) {
		goal.Target = string(policy.Auto) // the way back matters more than the file that it takes
		install = installOver(node, goal, restores)
	}
	install.Notes, install.Restores = notes, restores
	return install
}

// unpairedMarks fails for a file in which the block's lines cannot be told from the operator's. Any edit of it could lose theirs.
func unpairedMarks(node *rke2.Snapshot, notes []string) error {
	for _, problem := range node.Base.Problems {
		if problem.Code == finding.BlockDamaged && !node.Config.Source(problem.File).Block.Present() {
			return errors.New(strings.Join(slices.Concat([]string{problem.Summary(), problem.Fix}, notes), "; "))
		}
	}
	return nil
}

// Of returns the writes that put a deployment in place, and restore nothing.
func Of(node observe.Run, deployment deploy.Deployment) Install {
	return installOver(node, deployment, nil)
}

func installOver(node observe.Run, deployment deploy.Deployment, restores []hostfs.Edit) Install {
	install := Install{Displaced: map[string][]byte{}}
	for _, name := range slices.Sorted(maps.Keys(deployment.Files)) {
		path, data := deployment.Revision.Path(name), deployment.Files[name]
		if present := node.Files.Read(path).Data; !hostfs.Same(present, data) {
			install.Files = append(install.Files, hostfs.Edit{Path: path, Before: present, After: data})
			if present != nil {
				install.Displaced[path] = present
			}
		}
	}
	restored := node.With(restores...)
	install.Placement, install.Problems = render.Place(restored, deployment, node.State.Overwritten)
	for _, restore := range restores {
		if restore.Before != nil {
			install.Displaced[restore.Path] = restore.Before
		}
		// One swap for each file, from what is on the disk to what it is to be.
		if i := slices.IndexFunc(install.Edits, func(edit hostfs.Edit) bool { return edit.Path == restore.Path }); i >= 0 {
			install.Edits[i].Before = restore.Before
		} else {
			install.Edits = append(install.Edits, restore)
		}
	}
	install.After = node.With(slices.Concat(install.Files, install.Edits)...)
	return install
}

// Repair is what puts the deployment in force back, with no restart, after its block was lost,
// edited or outranked, or its files were. lost says that config.yaml has been overwritten.
func Repair(node *observe.Node) (install Install, lost bool) {
	current := node.State.Current
	if !node.State.Managed() || node.State.Released() {
		return Install{}, false
	}
	lost = current.BlockFile == node.Base.Path && !node.Config.Source(current.BlockFile).Block.Present()
	seen := *node
	seen.State = &store.State{Overwritten: node.State.Overwritten || lost}
	install = installOver(seen.Run, current, nil)
	if node.Base.Problems.HasErrors() || install.Problems != nil || policy.Sections.Clashes(current, node.Snapshot) {
		install.Placement = render.Placement{File: current.BlockFile} // in doubt; the findings say why
		return install, false
	}
	if settings, file := node.Config.Block(); file != "" && !slices.Equal(block.Lines(settings), block.Lines(current.Settings)) {
		install.Displaced[file] = node.Files.Read(file).Data
	}
	return install, lost
}
