package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/render"
)

// Rollback plans the way back: to a named revision; or else, for a broken node, to its last proven state,
// or to the one before if that is what runs; or else to the deployment before the one in force.
func Rollback(node *observe.Node, request Request, broken bool) (*Plan, error) {
	p := &Plan{Kind: store.Rollback, From: pending.InForce(node.Run)}
	target, err := previous(node.Run, p.From, broken)
	// Edits that RKE2 has not been seen healthy with came after the last change that the state knows of.
	undoesUnproven := request.Last && pending.Since(node.Machine, node.State.Inputs).Any()
	mustChange := request.Last
	switch {
	case request.OfCluster != nil:
		target, err = askedFor(node, p.From, *request.OfCluster)
		if err == nil && target.Is(p.From) {
			p.To = p.From
			return p, nil
		}
	case request.Revision != "":
		target, err = Named(node.State, p.From, request.Revision)
	case request.Last && !undoesUnproven && node.State.Last != nil && node.State.Last.IsOvertaken:
		err = errNoLastChange
	case undoesUnproven && !broken:
		target, err = store.Earlier{Deployment: p.From}, nil
	case request.Last && !undoesUnproven:
		target, p.Restore, err = beforeLastChange(node.State, p.From)
	case broken && RunsLastProven(node.Run):
		target, p.Restore, err = beforeWhatRuns(node.Run, p.From)
		mustChange = true
	}
	if err != nil {
		return nil, err
	}
	if p.To, err = target.Recall(node.FS); err != nil {
		return nil, err
	}
	if p.To, err = withCredentials(node, p.To); err != nil {
		return nil, err
	}
	if outdated := policy.Sections.Outdated(p.To, node.Cluster); outdated != "" {
		var rendered bool
		if p.To, rendered = renderAgain(node, p.To); !rendered {
			return nil, fmt.Errorf("that revision's %s; put its policy back in %s instead", outdated, policy.Path)
		}
	}
	unloadsEdits := len(p.Restore) > 0 || undoesUnproven && !node.Verified()
	p.Restart = !node.BeforeFirstStart() && (broken || unloadsEdits || node.Running() != p.To.Revision)
	switch damaged := damage(node.Snapshot); {
	case p.Restart || undoesUnproven:
		p.Install = writes.For(node.Run, store.Record{Kind: store.Rollback, To: p.To, Accept: request.Accept, Restore: p.Restore})
	case len(damaged) > 0:
		return nil, errors.New(damaged[0].String())
	default:
		p.Install = writes.Of(node.Run, p.To)
	}
	loadsNothingElse := p.To.Revision == p.From.Revision && len(p.Restores) == 0 && p.Obstacle == nil
	switch {
	case loadsNothingElse && p.To.Is(p.From) && mustChange:
		return nil, fmt.Errorf("the last change cannot be undone: %s", cmp.Or(strings.Join(p.Notes, "; "), "its files are as they were before it"))
	case loadsNothingElse && !p.To.Is(p.From) && broken && RunsLastProven(node.Run):
		return nil, errLoadsWhatRuns
	}
	p.To.BlockFile = p.File
	return p, p.Obstacle
}

// previous is where a rollback goes that names no revision.
func previous(node observe.Run, inForce deploy.Deployment, broken bool) (store.Earlier, error) {
	// A block that was only found on the disk has no proof of its own, and may have been seen healthy all the same.
	wasHealthy := !inForce.Unproven() || inForce.Policy == "" && node.State.Inputs.Revision == inForce.Revision
	if broken && wasHealthy {
		return store.Earlier{Deployment: inForce}, nil
	}
	for _, earlier := range node.State.Earlier {
		// To a broken node, anything that is known to work is better than what it has.
		isBehind := broken || !node.State.IsUndone(earlier)
		if isBehind && (node.BeforeFirstStart() || !earlier.Unproven()) {
			return earlier, nil
		}
	}
	if broken {
		return store.Earlier{}, nil // nothing is known to work, so the node is left to its own config
	}
	if slices.ContainsFunc(node.State.Earlier, node.State.IsUndone) {
		return store.Earlier{}, errors.New("there is nothing further to go back to; `rke2-steward apply --retry` brings back the policy in the file, " +
			"and `rke2-steward rollback POLICY` one from `rke2-steward history`")
	}
	return store.Earlier{}, errors.New("there is nothing to go back to: the node is as it was last proven, and had no policy before")
}

// UndoLastChange plans the daemon's own rollback. It refuses wherever a person should decide.
func UndoLastChange(node *observe.Node) (*Plan, error) {
	isPaused := node.Paused != "" || node.Cluster != nil && node.Cluster.Lock.Paused != ""
	switch {
	case isPaused:
		return nil, errors.New("the steward is paused")
	case !RunsLastProven(node.Run):
		return nil, errors.New("RKE2 was stopped, or its files were edited, after the failure")
	}
	p, err := Rollback(node, Request{}, true)
	// The fault may be in a file that stays. The node would then lose its policy for nothing.
	if err == nil && len(p.Notes) > 0 {
		return nil, errors.New(strings.Join(p.Notes, "; "))
	}
	return p, err
}

// RunsLastProven reports whether RKE2 has loaded the last proven state, and no file differs from that.
// A restart into that state would then change nothing.
func RunsLastProven(node observe.Run) bool {
	proven, inForce := node.State.Inputs, pending.InForce(node)
	isSameRevision := node.Running() == proven.Revision && inForce.Revision == proven.Revision
	if !node.Up() || proven.Files == nil || !isSameRevision {
		return false
	}
	// An edit that was loaded and then taken back has left only its time.
	isTouched := func(path string) bool { return !node.UntouchedSinceStart(path) }
	if !node.Verified() && slices.ContainsFunc(append(node.InputFiles(), node.Base.DropInDir()), isTouched) {
		return false
	}
	handEdits, _ := drift.OnDisk(node, pending.Now(node))
	return len(handEdits) == 0 && !pending.Since(node.Machine, proven).Any()
}

// beforeWhatRuns is where a node goes that has broken on its last proven state.
func beforeWhatRuns(node observe.Run, inForce deploy.Deployment) (store.Earlier, map[string]store.Input, error) {
	last := cmp.Or(node.State.Last, &store.LastChange{})
	hasEdits := len(last.Files) > 0
	switch {
	case last.IsOnlyEdit():
		return store.Earlier{Deployment: inForce}, last.Files, nil
	case hasEdits && !last.IsFollowed:
		return beforeLastChange(node.State, inForce)
	}
	for _, earlier := range node.State.Earlier {
		isWayBack := earlier.Revision != inForce.Revision && !earlier.Unproven() && !node.State.IsUndone(earlier)
		if isWayBack {
			return earlier, last.Files, nil
		}
	}
	if hasEdits {
		return store.Earlier{Deployment: inForce}, last.Files, nil
	}
	return store.Earlier{}, nil, errNoOtherRevision
}

var (
	errNoLastChange    = errors.New("there is no last change to undo: it has been undone, or is not on record; see `rke2-steward history`")
	errNoOtherRevision = errors.New("there is nothing to go back to: the node runs what was last proven, and `rke2-steward history` has no policy before that. " +
		"To start RKE2 again as it is, run `rke2-steward restart --force`")
	errLoadsWhatRuns = errors.New("going back to that policy would restart RKE2 with the config that it runs now; " +
		"run `rke2-steward rollback` on this node, with nothing after it")
)

// beforeLastChange is where `rollback --last` goes, and the files that it takes back there.
func beforeLastChange(state *store.State, inForce deploy.Deployment) (store.Earlier, map[string]store.Input, error) {
	switch last := state.Last; {
	case last == nil:
		return store.Earlier{}, nil, errNoLastChange
	case !last.OfPolicy && !last.IsFollowed:
		return store.Earlier{Deployment: inForce}, last.Files, nil
	case len(state.Earlier) == 0:
		return store.Earlier{}, nil, errNoLastChange
	case last.IsFollowed:
		return state.Earlier[0], nil, nil
	default:
		return state.Earlier[0], last.Files, nil
	}
}

// askedFor is where a rollback of the whole cluster takes this node. It goes by the policy, since revisions differ between nodes.
func askedFor(node *observe.Node, inForce deploy.Deployment, request store.Request) (store.Earlier, error) {
	state := node.State
	stay := store.Earlier{Deployment: inForce}
	proven := slices.DeleteFunc(slices.Clone(state.Earlier), store.Earlier.Unproven)
	isGoal := func(earlier store.Earlier) bool { return earlier.Policy == request.Policy }
	isSameRevision := func(earlier store.Earlier) bool {
		return isGoal(earlier) && earlier.Revision.Name() == request.Revision
	}
	switch {
	case request.Revision == deploy.NoRevision:
		return Named(state, inForce, deploy.NoRevision)
	case request.Revision == "" && (!isGoal(stay) || state.OnlyTakesWordsBack()):
		return stay, nil
	case request.Revision == "":
		if others := slices.DeleteFunc(slices.DeleteFunc(proven, isGoal), state.IsUndone); len(others) > 0 {
			return others[0], nil
		}
		return store.Earlier{}, fmt.Errorf("this node remembers nothing from before policy %s; `rollback --cluster none` takes the block out", request.Policy)
	}
	known := slices.Concat([]store.Earlier{stay}, proven)
	for _, matches := range []func(store.Earlier) bool{isSameRevision, isGoal} {
		if i := slices.IndexFunc(known, matches); i >= 0 {
			return known[i], nil
		}
	}
	if !state.Managed() && node.PolicyDigest() == "" {
		return stay, nil
	}
	return store.Earlier{}, fmt.Errorf("policy %s is not one of the last ten that were live on this node", request.Policy)
}

// Named finds the newest deployment whose policy's digest, or whose revision, begins as typed.
func Named(state *store.State, inForce deploy.Deployment, typed string) (store.Earlier, error) {
	withoutBlock := store.Earlier{}
	known := slices.Concat([]store.Earlier{{Deployment: inForce}}, state.Earlier, []store.Earlier{withoutBlock})
	var matches []store.Earlier
	fullNames := sets.New[string]()
	for _, candidate := range known {
		if name := nameThatBegins(candidate.Deployment, typed); name != "" {
			matches = append(matches, candidate)
			fullNames.Insert(name)
		}
	}
	switch {
	case len(matches) == 0:
		return store.Earlier{}, fmt.Errorf("%q is not one of the last ten policies that were live here; see `rke2-steward history`", typed)
	case len(fullNames) > 1:
		return store.Earlier{}, fmt.Errorf("several policies or revisions begin with %s; give more of it", typed)
	}
	return matches[0], nil
}

// nameThatBegins returns the name of a deployment that begins as typed, or "".
func nameThatBegins(deployment deploy.Deployment, typed string) string {
	switch {
	case typed == deploy.NoRevision && deployment.Revision == "":
		return typed
	case strings.HasPrefix(string(deployment.Revision), typed):
		return string(deployment.Revision)
	case strings.HasPrefix(string(deployment.Policy), typed):
		return string(deployment.Policy)
	}
	return ""
}

// withCredentials gives an earlier deployment back the files that were deleted when it was left.
func withCredentials(node *observe.Node, earlier deploy.Deployment) (deploy.Deployment, error) {
	current, complete := node.State.Current, true
	earlier.Files = maps.Clone(earlier.Files)
	if earlier.Files == nil {
		earlier.Files = map[string][]byte{}
	}
	for name, digest := range earlier.Secrets {
		if earlier.Files[name] == nil {
			earlier.Files[name] = current.SecretFor(name, digest)
		}
		complete = complete && earlier.Files[name] != nil
	}
	if complete {
		return earlier, nil
	}
	if again, rendered := renderAgain(node, earlier); rendered {
		return again, nil
	}
	return earlier, fmt.Errorf("policy %s had credentials, which were deleted when it was left; put that policy back in %s instead", earlier.Policy, policy.Path)
}

// renderAgain renders a deployment's own policy for the node and the cluster as they are now.
func renderAgain(node *observe.Node, deployment deploy.Deployment) (deploy.Deployment, bool) {
	source, _ := policy.Decode(policy.Path, deployment.Source)
	if source == nil {
		return deployment, false
	}
	rendered := render.For(render.Input{Policy: source, Node: node.Snapshot, Cluster: node.Cluster, InForce: deployment})
	if rendered.Findings.HasFaults() || rendered.Deployment.Policy != deployment.Policy {
		return deployment, false
	}
	// The files that the policy names are read anew, and nobody has accepted another CA of an issuer.
	if len(changesOfAccess(rendered.Parts, policy.Sections.PartsOf(deployment))) > 0 {
		return deployment, false
	}
	rendered.Deployment.Accepted, rendered.Deployment.BlockFile = deployment.Accepted, deployment.BlockFile
	rendered.Deployment.Losses = deployment.Losses
	// No rule comes with it that it did not have.
	objects, had := &rendered.Deployment.Objects, deployment.Objects
	objects.Guard, objects.Untried, objects.Meanwhile = had.Guard, had.Untried, had.Meanwhile
	return rendered.Deployment, true
}
