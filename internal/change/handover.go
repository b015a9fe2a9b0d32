package change

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// longestStart is how long RKE2 waits for its static pods before it exits.
const longestStart = 30 * time.Minute

// armHandover keeps the handover armed for just as long as the node may get a new API server.
// The node is nil if another process has it, and that process then sees to the handover.
func (e *Engine) armHandover(node *observe.Node) {
	switch {
	case e.Handover == nil:
	case node != nil && needsHandover(node.Run):
		e.Handover.Arm(node.Snapshot)
	default:
		e.Handover.Disarm()
	}
}

func needsHandover(node observe.Run) bool {
	if !node.Role.HasAPIServer() || !node.Up() {
		return false
	}
	journal := node.State.Journal
	isOwnRestart := node.State.RestartInProgress() && (journal.Phase == store.Restarting || journal.Phase == store.Proving)
	if isOwnRestart {
		return true
	}
	// RKE2 may say that it is ready while the old API server still runs, so a start lasts until it is proven.
	isOthersStart := node.State.Managed() && !node.Verified() && node.Now.Sub(node.Service.Started) < longestStart
	if !isOthersStart {
		return false
	}
	// A revision of an earlier release shares the port. With an audit log that loses events, whoever has restarted RKE2.
	flags := node.APIServer(node.Config).Flags
	return flags.SharesPort() && flags.AuditLogFile() != ""
}
