package observe

import (
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Installation says what has become of the RKE2 that the steward remembers. rke2-uninstall.sh stops RKE2, and then
// deletes its units, its config folder and its data, in that order. The steward's memory outlives all of that.
type Installation int

// The states of an installation.
const (
	// Intact is also the state of a node of which the steward remembers nothing.
	Intact Installation = iota
	// Missing means that RKE2 or its files are not there, and may come back. The steward writes nothing.
	Missing
	// Gone means that it was uninstalled, although a new one may have been made since. The steward forgets it.
	Gone
)

func (n *Node) installation() Installation {
	if n.ServiceErr != nil || n.Verified() {
		return Intact
	}
	hasRun := n.State.Inputs.Invocation != ""
	unitWasRemoved := n.Live && n.Service.Stopped() && !n.Unit.Installed && (hasRun || n.State.RKE2Seen)
	switch {
	case unitWasRemoved && !n.Files.Exists(rke2.ConfigDir):
		return Gone
	case unitWasRemoved: // the script is still at work, or only the package was removed
		return Missing
	case !n.lostBlockAndFiles():
		return Intact
	case hasRun && n.FS.Born(n.Base.DataPath("agent")).After(n.State.Inputs.Taken): // a new RKE2 has started since
		return Gone
	case n.dataSurvives(): // only the config folder was lost, which a repair is for
		return Intact
	case n.HasPolicyFile() && !hasRun: // the first start is still to come
		return Intact
	case n.HasPolicyFile() || !n.Unit.Installed:
		return Gone
	}
	return Missing // the config and the data may be on a disk that is not mounted yet
}

func (r Run) lostBlockAndFiles() bool {
	_, blockFile := r.Config.Block()
	current := r.State.Current
	// A revision with no files has no folder, so config.yaml stands in for that.
	trace := deploy.RevisionsDir
	if len(current.Files) == 0 {
		trace = r.Base.Path
	}
	return current.Revision != "" && blockFile == "" && !r.Files.Exists(trace)
}

// dataSurvives also looks where the last proven config had the data, since config.yaml may be all that is lost.
func (r Run) dataSurvives() bool {
	var proven []hostfs.Edit
	for path, input := range r.State.Inputs.Files {
		proven = append(proven, hostfs.Edit{Path: path, After: input.Data})
	}
	return r.HasStarted() || r.With(proven...).HasStarted()
}
