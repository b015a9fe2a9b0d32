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
