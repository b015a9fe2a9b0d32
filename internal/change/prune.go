package change

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// prune deletes what nothing needs. The admission file of a revision that was ever committed
// stays, since a restored backup of config.yaml may name it.
func prune(node *observe.Node) error {
	if !node.State.Managed() || node.Live && !node.Verified() && !node.Staging() {
		return nil // a process from before may still have the files
	}
	needed := []string{node.State.Current.Revision, node.State.Inputs.Revision, node.Manifest.Revision()}
	for _, key := range node.Config.Keys() {
		for _, value := range slices.Concat(node.Config.Given(key), node.Config.Setting(key).Displaced) {
			needed = append(needed, rke2.RevisionIn(value.Text)) // also where a tool has stripped the block's marks
		}
	}
	revisions, _ := node.FS.List(rke2.RevisionsDir)
	var errs []error
	for _, revision := range revisions {
		dir := rke2.RevisionPath(revision.Name, "")
		if rke2.RevisionIn(dir) == "" || slices.Contains(needed, revision.Name) {
			continue
		}
		committed := slices.Contains(node.State.Committed, revision.Name) ||
			// One that is older than our memory may have been.
			len(node.State.History) == node.State.Totals.Events && node.FS.Stat(dir).Modified.Before(cmp.Or(node.State.History...).Time)
		committed = committed && !node.State.Released()
		files, _ := node.FS.List(dir)
		for _, file := range files {
			if !committed || file.Name != rke2.AdmissionFile {
				errs = append(errs, node.FS.Remove(filepath.Join(dir, file.Name)))
			}
		}
		node.FS.RemoveIfEmpty(dir)
	}
	node.FS.RemoveIfEmpty(rke2.RevisionsDir)
	return errors.Join(errs...)
}
