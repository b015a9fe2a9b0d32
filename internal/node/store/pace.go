package store

import "time"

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
