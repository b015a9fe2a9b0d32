package change

import (
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func TestSchedule(t *testing.T) {
	now := time.Unix(1e9, 0)
	soon := []time.Time{now.Add(time.Minute), now.Add(3 * time.Second)}
	for name, c := range map[string]struct {
		outcome Outcome
		err     error
		passes  int
		jitter  float64
		delay   time.Duration
	}{
		"at rest":               {Outcome{Status: &status.Status{}}, nil, 3, 1, 5 * time.Minute},
		"the first deadline":    {Outcome{Status: &status.Status{Deadlines: soon}}, nil, 1, 1, 3 * time.Second},
		"a poll doubles":        {Outcome{Status: &status.Status{Poll: true}}, nil, 3, 0, 2 * time.Second},
		"up to a limit":         {Outcome{Status: &status.Status{Poll: true}}, nil, 99, 0, 30 * time.Second},
		"which a start lowers":  {Outcome{Status: &status.Status{Poll: true, State: status.Starting}}, nil, 99, 0, 2 * time.Second},
		"an error, with jitter": {Outcome{}, errNoAnswer, 3, 1, time.Second},
		"a busy node":           {Outcome{Busy: true}, nil, 9, 1, 500 * time.Millisecond},
	} {
		var schedule Schedule
		for range c.passes {
			schedule = schedule.After(c.outcome, c.err, now, c.jitter)
		}
		equal(t, name, schedule.Delay, c.delay)
	}
}
