package store

import "testing"

func TestRequestsThatChangeNothingPushNoChangeOut(t *testing.T) {
	var state State
	for range 50 {
		state.Log(Event{Outcome: Live})
	}
	before := state.Totals.Events
	state.Log(Event{Outcome: RolledBack})
	for range 500 {
		state.Log(Event{Outcome: Unchanged})
	}
	if changes, all := len(state.After(0)), len(state.History); changes != 51 || all != 100 {
		t.Errorf("the history has %d changes among %d events", changes, all)
	}
	if since := state.After(before); len(since) != 1 || since[0].Outcome != RolledBack {
		t.Errorf("the changes since the fiftieth are %v", since)
	}
}
