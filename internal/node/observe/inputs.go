package observe

import (
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Loaded is the operator's files as the RKE2 that runs read them. A file that has not changed since
// RKE2 started is taken as it is. For one that has, the last proven content is the best we know.
func (n *Node) Loaded() store.Inputs {
	proven := n.State.Inputs
	if !n.Up() || n.Verified() {
		return proven
	}
	loaded := store.Inputs{Invocation: n.Service.Invocation, Revision: proven.Revision, Taken: n.Now, Files: map[string]store.Input{}}
	loaded.Restarts, loaded.HasFoundFiles = n.Service.Restarts, true
	untouched := n.UntouchedSinceStart
	for path, now := range InputsOf(n.Snapshot) {
		earlier, known := proven.Files[path]
		isMissing := n.OperatorsPart(path) == nil
		// The record would have such a file, had it been there.
		isNew := proven.Files != nil && n.Base.Source(path).Path != "" || proven.HasFoundFiles && n.Base.IsFound(path)
		switch {
		case untouched(path) || isMissing:
			loaded.Files[path] = now
		case known || isNew:
			loaded.Files[path] = earlier
		default:
			loaded.Files[path] = store.Input{Unknown: true}
		}
	}
	_, file := n.Config.Block()
	switch repairs := n.State.Since(n.Service.Started, func(event store.Event) bool { return event.Kind == store.Repair }); {
	case n.Manifest.Revision() != "":
		loaded.Revision = n.Manifest.Revision()
	case file == "" && untouched(n.Base.Path) && untouched(n.Base.DropInDir()), file != "" && untouched(file):
		loaded.Revision = n.Config.Revision()
	case len(repairs) > 0: // it started while the block was lost
		loaded.Revision = ""
	}
	return loaded
}

// UntouchedSinceStart reports whether a file is as it was when RKE2 started.
func (n *Node) UntouchedSinceStart(path string) bool {
	return !n.Files.Stat(path).Changed.After(n.Service.Started)
}

// HasLoaded reports whether what RKE2 loaded of a file is known: it is on record, or the file has not changed since.
func (n *Node) HasLoaded(path string) bool {
	input, isOnRecord := n.Loaded().Files[path]
	return isOnRecord && !input.Unknown || n.UntouchedSinceStart(path)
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
