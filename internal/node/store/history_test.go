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

func TestEventsThatWereStoredWithoutNumbersKeepTheirPlaces(t *testing.T) {
	state := State{History: []Event{{Outcome: Live}, {Outcome: RolledBack}}, Totals: Totals{Events: 7}}
	if since := state.After(6); len(since) != 1 || since[0].Outcome != RolledBack {
		t.Errorf("the changes since the sixth are %v", since)
	}
	state.Log(Event{Outcome: Live})
	if since := state.After(6); len(since) != 2 || since[0].Number != 7 || since[1].Number != 8 {
		t.Errorf("after one more, the changes since the sixth are %v", since)
	}
}
