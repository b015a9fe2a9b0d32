package writes

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Leftovers lists the files and folders of revisions that nothing needs any more.
func Leftovers(node observe.Run) []string {
	mayStillBeInUse := node.Live && !node.Verified() && !node.BeforeFirstStart()
	if !node.State.Managed() || mayStillBeInUse {
		return nil
	}
	needed := neededRevisions(node)
	folders, _ := node.Files.List(deploy.RevisionsDir)
	var leftovers []string
	for _, folder := range folders {
		revision := deploy.Revision(folder.Name)
		isOurs := deploy.RevisionIn(revision.Path("")) != ""
		if isOurs && !slices.Contains(needed, revision) {
			leftovers = append(leftovers, leftoversOf(node, revision)...)
		}
	}
	return leftovers
}

func neededRevisions(node observe.Run) []deploy.Revision {
	needed := []deploy.Revision{node.State.Current.Revision, node.State.Inputs.Revision, node.Manifest.Revision()}
	// Every value counts, since a tool may have stripped the block's marks.
	for _, key := range node.Config.Keys() {
		for _, value := range slices.Concat(node.Config.Given(key), node.Config.Setting(key).Displaced) {
			needed = append(needed, deploy.RevisionIn(value.Text))
		}
	}
	return needed
}

func leftoversOf(node observe.Run, revision deploy.Revision) []string {
	files, _ := node.Files.List(revision.Path(""))
	var leftovers []string
	for _, file := range files {
		if !policy.Sections.Describe(file.Name).IsPublic || !mayBeInBackup(node, revision) {
			leftovers = append(leftovers, revision.Path(file.Name))
		}
	}
	if len(leftovers) == len(files) {
		return []string{revision.Path("")}
	}
	return leftovers
}

// mayBeInBackup reports whether RKE2's config has ever named a revision. One that is older than the steward's memory may have been.
func mayBeInBackup(node observe.Run, revision deploy.Revision) bool {
	state := node.State
	if state.Released() {
		return false
	}
	hasFirstEvent := len(state.History) > 0 && len(state.History) == state.Totals.Events
	olderThanMemory := hasFirstEvent && node.Files.Stat(revision.Path("")).Modified.Before(state.History[0].Time)
	return olderThanMemory || slices.Contains(state.Committed, revision)
}
