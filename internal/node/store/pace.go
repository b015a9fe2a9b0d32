package store

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// Chore is upkeep that the engine does by itself, and tries less and less often while it fails.
type Chore string

// The chores.
const (
	RepairBlock   Chore = "repair-block"
	NoteHandEdits Chore = "note-hand-edits"
	PublishReport Chore = "publish-report"
	SettleLock    Chore = "settle-lock"
	TakeLock      Chore = "take-lock"
	ServeWorkers  Chore = "serve-workers"
	AddObjects    Chore = "add-objects"
	ChangeObjects Chore = "change-objects"
	TidyUp        Chore = "tidy-up"
)

// Backoff spaces out attempts at one piece of work.
type Backoff struct {
	// Work tells that piece from any other, which is tried at once.
	Work     string    `json:"inputs,omitempty"`
	Attempts int       `json:"attempts,omitempty"`
	Until    time.Time `json:"until,omitzero"`
	Reason   string    `json:"reason,omitempty"`
}

const (
	firstBackoff = 2 * time.Second
	// LongestBackoff is the most that lies between two attempts.
	LongestBackoff = 5 * time.Minute
)

// Failed returns the back-off after one more attempt has failed. It doubles, up to longest.
func (b Backoff) Failed(work, reason string, now time.Time, longest time.Duration) Backoff {
	delay := Doubling{firstBackoff, longest}.After(b.Attempts)
	return Backoff{Work: work, Attempts: b.Attempts + 1, Until: now.Add(delay), Reason: finding.Clip(reason, LongestText)}
}

// Lasts reports whether it is too early for the next attempt.
func (b Backoff) Lasts(now time.Time) bool { return endsWithin(LongestBackoff, b.Until, now) }

// endsWithin reports whether an end is still to come. One that is further off than it can ever be set means that the clock was set back.
func endsWithin(longest time.Duration, end, now time.Time) bool {
	left := end.Sub(now)
	return left > 0 && left <= longest
}

// Doubling is a delay that doubles with each attempt.
type Doubling struct{ First, Longest time.Duration }

// After is the delay that follows so many earlier ones.
func (d Doubling) After(delays int) time.Duration {
	const mostDoublings = 10
	return min(d.First<<min(max(delays, 0), mostDoublings), d.Longest)
}

// rate allows so many events of the history in a period.
type rate struct {
	most   int
	period time.Duration
	counts func(Event) bool
}

// next returns when one more event is allowed, or the zero time if that is now, and how many the last period has had.
func (r rate) next(state *State, now time.Time) (time.Time, int) {
	recent := state.Since(now.Add(-r.period), func(event Event) bool {
		return r.counts(event) && !event.Time.After(now) // a later event is from before the clock was set back
	})
	if len(recent) < r.most {
		return time.Time{}, len(recent)
	}
	return recent[len(recent)-r.most].Time.Add(r.period), len(recent)
}

// NextRestart is when a change may restart RKE2 again, or the zero time if it may now. It also counts the last hour's restarts.
func (s *State) NextRestart(now time.Time, mostPerHour int) (time.Time, int) {
	return rate{mostPerHour, time.Hour, func(event Event) bool { return event.Restarted }}.next(s, now)
}

// NextRepair is when the daemon may repair again, or the zero time if it may now. It does not
// keep up with another program that undoes each repair at once.
func (s *State) NextRepair(now time.Time) time.Time {
	const mostRepairs, period = 5, 5 * time.Minute
	next, _ := rate{mostRepairs, period, func(event Event) bool { return event.Kind == Repair }}.next(s, now)
	return next
}
