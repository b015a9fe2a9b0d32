package store

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Outcome is how a change ended.
type Outcome string

// The outcomes.
const (
	Live       Outcome = "live"
	Staged     Outcome = "staged" // in place for RKE2's next start, and not proven yet
	RolledBack Outcome = "rolled-back"
	Failed     Outcome = "failed" // and so did the rollback
	Repaired   Outcome = "repaired"
	Forgotten  Outcome = "forgotten" // with the installation of RKE2 that it was for
	// These two end a request of the cluster's that has led to no change.
	Unchanged Outcome = "unchanged"
	Declined  Outcome = "declined"
)

// Event is one line of the history.
type Event struct {
	// Number counts the node's events from 1. A state file need not have it: see numbered.
	Number    int                 `json:"number,omitempty"`
	Time      time.Time           `json:"time"`
	Kind      Kind                `json:"kind"`
	By        Actor               `json:"by"`
	Policy    deploy.PolicyDigest `json:"policy"`
	Revision  deploy.Revision     `json:"revision"`
	Outcome   Outcome             `json:"outcome"`
	Restarted bool                `json:"restarted"`
	Detail    string              `json:"detail,omitempty"`
	// Inconclusive is set where the proof of the outcome was. The Detail then says why.
	Inconclusive bool `json:"inconclusive,omitempty"`
}

// IsChange reports whether anything was done to the node.
func (e Event) IsChange() bool { return e.Outcome != Unchanged && e.Outcome != Declined }

// WithDoubt marks the event's proof as inconclusive, unless the doubt is "".
func (e Event) WithDoubt(doubt string) Event {
	if doubt != "" {
		e.Inconclusive = true
		e.Detail = strings.TrimPrefix(e.Detail+"; not proven, since "+doubt, "; ")
	}
	return e
}

// OutcomeInWords is the outcome, qualified if it was not proven.
func (e Event) OutcomeInWords() string {
	if e.Inconclusive && e.Outcome == Live {
		return "live (unproven)"
	}
	return string(e.Outcome)
}

// Totals only ever grow. They are stored so that the metrics count what commands did, too.
type Totals struct {
	Events    int                  `json:"events,omitempty"`
	Restarts  map[Outcome]int      `json:"restarts,omitempty"`
	Rollbacks map[Outcome]int      `json:"rollbacks,omitempty"`
	Repairs   int                  `json:"repairs,omitempty"`
	Steps     map[string]StepTotal `json:"steps,omitempty"`
}

// StepTotal adds up the runs of one step.
type StepTotal struct {
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

// LongestText bounds, in bytes, a reason or a note that is stored.
const LongestText = 2000

// Log adds an event to the history, which keeps a hundred.
func (s *State) Log(event Event) {
	history := s.numbered()
	s.Totals.Events++
	event.Number = s.Totals.Events
	event.Detail = finding.Clip(event.Detail, 2*LongestText)
	s.History = withRoomFor(history, event)

	if event.Restarted {
		s.Totals.Restarts = counted(s.Totals.Restarts, event.Outcome)
	}
	switch {
	case !event.IsChange():
	case event.Outcome == Repaired:
		s.Totals.Repairs++
	case event.Outcome == Failed, event.Outcome == RolledBack && event.Kind == Rollback:
		s.Totals.Rollbacks = counted(s.Totals.Rollbacks, Failed)
	case event.Outcome == RolledBack, event.Kind == Rollback:
		s.Totals.Rollbacks = counted(s.Totals.Rollbacks, Live)
	}
}

// numbered returns a copy of the history in which each event has its Number.
// A history that was stored without numbers has no gaps, and ends with the last event that was counted.
func (s *State) numbered() []Event {
	history := slices.Clone(s.History)
	dropped := max(s.Totals.Events-len(history), 0)
	for i := range history {
		history[i].Number = cmp.Or(history[i].Number, dropped+i+1)
	}
	return history
}

// withRoomFor appends an event. Requests that led to no change make room first, so that a scheduled one pushes no change out.
func withRoomFor(history []Event, event Event) []Event {
	const mostEvents, idleKept = 100, 20
	history = append(history, event)
	for len(history) > mostEvents {
		isIdle := func(event Event) bool { return !event.IsChange() }
		changes := slices.DeleteFunc(slices.Clone(history), isIdle)
		oldest := 0
		if len(history)-len(changes) > idleKept {
			oldest = slices.IndexFunc(history, isIdle)
		}
		history = slices.Delete(history, oldest, oldest+1)
	}
	return history
}

func counted(counts map[Outcome]int, outcome Outcome) map[Outcome]int {
	if counts == nil {
		counts = map[Outcome]int{}
	}
	counts[outcome]++
	return counts
}

// Time adds one run of a step.
func (t *Totals) Time(step string, took time.Duration) {
	if t.Steps == nil {
		t.Steps = map[string]StepTotal{}
	}
	t.Steps[step] = StepTotal{t.Steps[step].Count + 1, t.Steps[step].Seconds + took.Seconds()}
}

// After returns the changes that were logged since Totals.Events was at a count, as far as the history has them.
func (s *State) After(count int) []Event {
	return slices.DeleteFunc(s.numbered(), func(event Event) bool { return event.Number <= count || !event.IsChange() })
}

// Since returns the events after a moment that match.
func (s *State) Since(moment time.Time, matches func(Event) bool) []Event {
	var events []Event
	for _, event := range s.History {
		if event.Time.After(moment) && matches(event) {
			events = append(events, event)
		}
	}
	return events
}
