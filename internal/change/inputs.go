package change

import (
	"context"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// findLoadedFiles returns the files that the RKE2 that runs has loaded, and that the state lacks or has an older copy of.
func (j *job) findLoadedFiles(ctx context.Context, found *status.Assessment) map[string]store.Input {
	node, edited := found.Node, found.Plan.Pending
	if !node.Verified() || !found.Health.Healthy() || node.State.Inputs.Files == nil {
		return nil
	}
	loaded := map[string]store.Input{}
	if files := edited.OfPods(node.Snapshot); len(files) > 0 {
		onDisk := observe.InputsOf(node.Snapshot)
		for _, path := range j.Prober.InUse(ctx, node, files) {
			loaded[path] = onDisk[path]
		}
	}
	if edited.Any() || node.Running() != node.Config.Revision() {
		return loaded // the config may name files that this start has not read
	}
	// An earlier release of the steward kept fewer kinds of file.
	for path, input := range observe.InputsOf(node.Snapshot) {
		_, isKnown := node.State.Inputs.Files[path]
		switch {
		case isKnown || slices.Contains(node.ConfigFiles(), path):
		case node.UntouchedSinceStart(path):
			loaded[path] = input
		default:
			loaded[path] = store.Input{Unknown: true}
		}
	}
	return loaded
}

func (j *job) recordLoadedFiles(facts gathered) {
	inputs := facts.State.Inputs
	inputs.Files = maps.Clone(inputs.Files)
	for path, input := range facts.Work.Loaded {
		if _, isKnown := inputs.Files[path]; isKnown {
			j.say(Message{Name: "reload", Detail: path + " has been loaded, with no restart of RKE2"})
		}
		inputs.Files[path] = input
	}
	replaceInputs(facts.Node.Run, inputs)
}

// loadedInputs are the files that a new, healthy start runs with. Where RKE2 has kept a pod, that has the earlier content of its files.
func (j *job) loadedInputs(ctx context.Context, node *observe.Node) store.Inputs {
	loaded := node.Loaded()
	edited := pending.Since(node.Machine, node.State.Inputs).OfPods(node.Snapshot)
	if len(edited) == 0 || node.Verified() {
		return loaded
	}
	inUse := j.Prober.InUse(ctx, node, edited)
	for _, file := range edited {
		if !slices.Contains(inUse, file.Path) {
			loaded.Files[file.Path] = node.State.Inputs.Files[file.Path]
		}
	}
	return loaded
}

// replaceInputs takes a new last proven state. If that has edits in it, they are the last change.
func replaceInputs(node observe.Run, inputs store.Inputs) (hasEdits bool) {
	before := pending.EditedBetween(node.Snapshot, node.State.Inputs, inputs)
	if isNewStart := inputs.Invocation != node.State.Inputs.Invocation; isNewStart {
		node.State.ForgiveProbation()
	}
	node.State.Inputs = inputs
	forgetVerdict(node.State, rehearse.Harmful)
	if len(before) > 0 {
		node.State.Last = &store.LastChange{Files: before}
	}
	return len(before) > 0
}

// forgetVerdict drops a rehearsal with this result. A twin compares a change with what runs, so its verdict ends when something else runs.
func forgetVerdict(state *store.State, result store.RehearsalResult) {
	if state.Rehearsal.Result == result {
		state.Rehearsal = store.Rehearsal{}
	}
}

// noteLastChange keeps what `rollback --last` needs, once a change has ended. hasEdits is from replaceInputs.
func noteLastChange(state *store.State, record store.Record, hasEdits bool) {
	leftDeployment := !record.To.Is(record.From)
	leftRevision := record.To.Revision != record.From.Revision
	// A plain rollback of the policy leaves an edit that came after that policy, which may be what was to be undone.
	leavesEdit := record.Kind == store.Rollback && leftDeployment && !hasEdits && state.Last.IsOnlyEdit()
	// The second of two restarts is part of the change before it.
	narrows := record.From.Widened && record.To.Policy == record.From.Policy
	changedNothing := record.NoRestart && record.KeepsEdits && !leftDeployment
	switch {
	case changedNothing:
	case record.Undoing() || record.Kind == store.Release:
		state.Last = nil
	case leavesEdit:
		state.Last.IsOvertaken = state.Last.IsOvertaken || state.Last.IsFollowed
	case narrows && !hasEdits:
	case leftDeployment && !leftRevision && !hasEdits:
		state.FollowLastChange(record.Kind)
	case record.Kind == store.Rollback:
		state.Last = nil
	case leftDeployment && hasEdits:
		state.Last.OfPolicy = true
		state.Last.OfRevision = leftRevision
	case leftDeployment:
		state.Last = &store.LastChange{OfPolicy: true, OfRevision: true}
	}
}
