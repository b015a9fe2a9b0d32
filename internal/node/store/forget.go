package store

import (
	"slices"
	"time"
)

// Forgotten is the state of a node whose RKE2 was uninstalled. Only the history stays, and says so.
func (s *State) Forgotten(now time.Time) *State {
	left := &State{History: s.History, Totals: s.Totals}
	left.Log(Event{
		Time: now, Kind: Uninstall, By: Daemon, Policy: s.Current.Policy, Revision: s.Current.Revision, Outcome: Forgotten,
		Detail: "RKE2 was uninstalled, and its config is gone",
	})
	return left
}

// Uninstalled reports whether nothing has happened on the node since its RKE2 was uninstalled.
func (s *State) Uninstalled() bool {
	for _, event := range slices.Backward(s.History) {
		if event.IsChange() {
			return event.Kind == Uninstall
		}
	}
	return false
}
