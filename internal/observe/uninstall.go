package observe

import (
	"github.com/rke2-steward/rke2-steward/internal/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// rke2-uninstall.sh stops RKE2, and then deletes its units, its config folder and its data, in that order.
// The steward's memory outlives all of that, and must not bring any of it back.

// Installed reports whether RKE2's unit is on the node.
func (n *Node) Installed() bool { return n.Unit.Binary != "" }

// Uninstalling reports whether RKE2 was on this node, and is not any more. Its config may still be there.
func (n *Node) Uninstalling() bool {
	wasInstalled := n.State.RKE2Seen || n.State.Inputs.Invocation != ""
	return n.Live && n.ServiceErr == nil && n.Service.Stopped() && wasInstalled && !n.Installed()
}

// wiped reports whether what the steward remembers is of an installation of RKE2 that is gone, config and all.
// A new one may have been made since.
func (n *Node) wiped() bool {
	if n.Uninstalling() && !n.Files.Exists(rke2.ConfigDir) {
		return true
	}
	revision := n.State.Current.Revision
	_, blockFile := n.Config.Block()
	leftNoTrace := revision != "" && blockFile == "" && !n.Files.Exists(rke2.RevisionsDir)
	if !leftNoTrace || n.ServiceErr != nil || n.Verified() {
		return false
	}
	hasNoPolicy := n.Policy == nil && n.PolicyFindings == nil
	if !n.dataSurvives() {
		hasRun := n.State.Inputs.Invocation != ""
		return hasRun || hasNoPolicy
	}
	return hasNoPolicy && n.Running() != revision
}

// dataSurvives also looks where the last proven config had the data, since config.yaml may be all that is lost.
func (n *Node) dataSurvives() bool {
	var proven []hostfs.Edit
	for path, input := range n.State.Inputs.Files {
		proven = append(proven, hostfs.Edit{Path: path, After: input.Data})
	}
	return n.HasStarted() || n.With(proven...).HasStarted()
}
