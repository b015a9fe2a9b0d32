package change

import (
	"cmp"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/block"
	"github.com/rke2-steward/rke2-steward/internal/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/plan"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// install does the writes. It first saves what they would displace, and returns a note of where.
func (e *Engine) install(node *observe.Node, install plan.Install) (note string, err error) {
	if len(install.Displaced) > 0 {
		dir, err := e.store().Keep(install.Displaced, node.Now)
		if err != nil {
			return "", err
		}
		note = "the displaced edits are kept in " + dir
	}
	for _, edit := range install.Files {
		if err := errors.Join(node.FS.MakePrivateDir(rke2.RevisionsDir), node.FS.MakePrivateDir(filepath.Dir(edit.Path))); err != nil {
			return note, err
		}
		if err := node.FS.Apply(edit); err != nil {
			return note, err
		}
	}
	for _, edit := range install.Edits {
		if err := node.FS.Apply(edit); err != nil {
			return note, err
		}
		if edit.After == nil && node.Config.Source(edit.Path).Block.Origin() == block.NewFolder {
			node.FS.RemoveIfEmpty(filepath.Dir(edit.Path))
		}
	}
	return note, nil
}

// Another program that undoes each repair at once gets this many in this long.
const (
	mostRepairs  = 5
	repairPeriod = 5 * time.Minute
)

func recentRepairs(node *observe.Node) []store.Event {
	return node.State.Since(node.Now.Add(-repairPeriod), func(event store.Event) bool { return event.Kind == store.Repair })
}

// repair puts the deployment in force back in place, with no restart and whatever the window.
func (e *Engine) repair(node *observe.Node, by string) (repaired bool, err error) {
	install, lost := plan.Repair(node)
	busy := slices.ContainsFunc(node.ConfigFiles(), node.FS.BeingWritten)
	if install.Done() || busy || node.Paused != "" || by == store.Daemon && len(recentRepairs(node)) >= mostRepairs {
		return false, nil
	}
	note, err := e.install(node, install)
	if errors.Is(err, hostfs.ErrChanged) {
		return true, nil // look again
	} else if err != nil {
		return false, err
	}

	state := node.State
	detail := "restored " + strings.Join(install.Paths(), ", ")
	if install.File != state.Current.BlockFile && install.File != "" {
		detail = "the block is now in " + install.File + ", since " + install.Why
	}
	detail = strings.Join(appendNew([]string{detail}, note), "; ")
	state.Overwritten, state.Current.BlockFile = state.Overwritten || lost, install.File
	state.Log(store.Event{
		Time: node.Now, Kind: store.Repair, By: by, Policy: state.Current.Policy, Revision: state.Current.Revision, Outcome: store.Repaired, Detail: detail,
	})
	e.say(Step{Name: "repair", Detail: detail, Trouble: true})
	return true, e.store().Save(state)
}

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
