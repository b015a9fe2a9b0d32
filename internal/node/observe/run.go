package observe

import (
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Run is the start of RKE2 that runs now. What it has loaded takes the steward's memory to tell.
type Run struct {
	Machine
	State *store.State
}

// Verified reports whether the RKE2 that runs has been seen healthy.
func (r Run) Verified() bool { return r.Up() && r.Service.Invocation == r.State.Inputs.Invocation }

// NeedsNewProof reports whether the deployment in force runs, and its last proof was inconclusive or was of an earlier
// API server. The kubelet starts a new one without RKE2, from a manifest and files that may have been edited by then.
func (r Run) NeedsNewProof(apiServerStarted time.Time) bool {
	current := r.State.Current
	// After the clock was set back, a start may seem to be in the future, and no proof could be later than that.
	hasStartedSince := apiServerStarted.After(current.Proven) && !apiServerStarted.After(r.Now)
	isOfEarlierServer := current.Revision != "" && hasStartedSince
	return (current.Doubt != "" || isOfEarlierServer) && r.Up() && r.Running() == current.Revision
}

// Running is the revision that RKE2 has loaded.
func (r Run) Running() deploy.Revision {
	if revision := r.Manifest.Revision(); revision != "" {
		return revision
	}
	loaded := r.Loaded().Revision
	isOfAPIServer := func(file part.Description) bool {
		return file.Target == rke2.KubeAPIServer && r.Files.Exists(loaded.Path(file.Name))
	}
	// The manifest would name a revision that has a file for the API server.
	if r.Manifest.Exists() && slices.ContainsFunc(policy.Sections.Files(), isOfAPIServer) {
		return ""
	}
	return loaded
}

// Loaded is the operator's files as the RKE2 that runs read them. A file that has not changed since
// RKE2 started is taken as it is. For one that has, the last proven content is the best we know.
func (r Run) Loaded() store.Inputs {
	proven := r.State.Inputs
	if !r.Up() || r.Verified() {
		return proven
	}
	loaded := store.Inputs{Invocation: r.Service.Invocation, Revision: proven.Revision, Taken: r.Now, Files: map[string]store.Input{}}
	loaded.Restarts, loaded.HasFoundFiles = r.Service.Restarts, true
	untouched := r.UntouchedSinceStart
	for path, now := range InputsOf(r.Snapshot) {
		earlier, known := proven.Files[path]
		isMissing := r.OperatorsPart(path) == nil
		// The record would have such a file, had it been there.
		isNew := proven.Files != nil && r.Base.Source(path).Path != "" || proven.HasFoundFiles && r.Base.IsFound(path)
		switch {
		case untouched(path) || isMissing:
			loaded.Files[path] = now
		case known || isNew:
			loaded.Files[path] = earlier
		default:
			loaded.Files[path] = store.Input{Unknown: true}
		}
	}
	_, file := r.Config.Block()
	switch repairs := r.State.Since(r.Service.Started, func(event store.Event) bool { return event.Kind == store.Repair }); {
	case r.Manifest.Revision() != "":
		loaded.Revision = r.Manifest.Revision()
	case file == "" && untouched(r.Base.Path) && untouched(r.Base.DropInDir()), file != "" && untouched(file):
		loaded.Revision = r.Config.Revision()
	case len(repairs) > 0: // it started while the block was lost
		loaded.Revision = ""
	}
	return loaded
}

// HasLoaded reports whether what RKE2 loaded of a file is known: it is on record, or the file has not changed since.
func (r Run) HasLoaded(path string) bool {
	input, isOnRecord := r.Loaded().Files[path]
	return isOnRecord && !input.Unknown || r.UntouchedSinceStart(path)
}

// Works reports whether the node has come up whole, on the release that its next start would run. Where no daemon has
// seen that, each component must have outlived the time in which it would exit on its settings.
func (n *Node) Works() bool {
	const settled = 10 * time.Second
	running := n.RunningVersion()
	if !n.Up() || !running.Known() || n.Version.Differs(running) {
		return false
	}
	if n.Verified() {
		return true
	}
	isDown := func(component rke2.Component) bool {
		process, err := n.ProcessOf(component.Name)
		return !n.IsTurnedOffByServers(component) && (err != nil || n.Now.Sub(process.Started) < settled)
	}
	return n.Service.Running() && n.Cluster != nil && !slices.ContainsFunc(n.Components(), isDown)
}

// InputsOf are the operator's files as RKE2's next start would read them.
func InputsOf(node *rke2.Snapshot) map[string]store.Input {
	inputs := map[string]store.Input{}
	for _, path := range node.InputFiles() {
		inputs[path] = store.Input{Data: node.OperatorsPart(path)}
	}
	for _, path := range node.NamedFiles().Paths(rke2.Credentials) {
		inputs[path] = store.Fingerprint(node.Files.Read(path).Data)
	}
	return inputs
}
