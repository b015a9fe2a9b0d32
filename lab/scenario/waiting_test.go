package scenario_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"
)

// These tests need no lab, and their clock is that of synctest.

func inState(state string, gates ...closedGate) sight {
	return sight{node: "server-1", hasSteward: true, status: status{State: state, Reason: "its reason", Waits: gates}}
}

// always is a lookout that finds the same at each look.
func always(sights ...sight) lookout {
	return func(context.Context) []sight { return sights }
}

// inTurns is a lookout that finds each sight in turn, again and again.
func inTurns(sights ...sight) lookout {
	looks := 0
	return func(context.Context) []sight {
		looks++
		return []sight{sights[looks%len(sights)]}
	}
}

func TestAWaitOnALabAtRestFailsWithinAMinute(t *testing.T) {
	for name, look := range map[string]lookout{
		"held":                       always(inState("held")),
		"refused":                    always(inState("refused")),
		"live and idle":              always(inState("live")),
		"waiting for a person":       always(inState("waiting", closedGate{"paused"})),
		"stuck":                      always(sight{node: "server-1", hasSteward: true, journal: journal{Phase: "stuck"}}),
		"broken in an endless start": always(sight{node: "server-1", isStarting: true, status: status{State: "broken"}}),
		"a change with no steward":   always(sight{node: "server-1", journal: journal{Phase: "proving"}}),
		"off":                        always(sight{node: "server-1"}),
		"flapping":                   inTurns(inState("broken"), inState("held")),
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				err := look.until(t.Context(), func() error { return errors.New("not yet so") })
				contains(t, fmt.Sprint(err), errAtRest.Error(), "server-1", "not yet so")
				if took := time.Since(began); took > time.Minute || took < 40*time.Second {
					t.Errorf("it ended after %s", took)
				}
			})
		})
	}
}

func TestAWaitOutlastsSlowWork(t *testing.T) {
	changing := sight{node: "server-2", hasSteward: true, journal: journal{Phase: "proving"}}
	revisions := 0
	for name, look := range map[string]lookout{
		"a change":                    always(changing),
		"another node's change":       always(inState("waiting", closedGate{"lock"}), changing),
		"a start":                     always(inState("starting")),
		"a start while it is held":    always(sight{isStarting: true, status: status{State: "held"}}),
		"a rehearsal":                 always(sight{isRehearsing: true, status: status{State: "waiting"}}),
		"a gate that opens by itself": always(inState("waiting", closedGate{"unhealthy"})),
		"a starved machine":           always(sight{took: 2 * slowLook, status: status{State: "live"}}),
		"no lookout":                  nil,
		"changes between the looks": func(context.Context) []sight {
			revisions++
			return []sight{{status: status{State: "live", Revision: fmt.Sprint(revisions / 5)}}}
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				began := time.Now()
				must(t, look.until(t.Context(), func() error {
					if time.Since(began) < 5*time.Minute {
						return errors.New("not yet so")
					}
					return nil
				}))
			})
		})
	}
}

func TestAWaitOnEndlessWorkEndsWithThePatience(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		err := always(inState("starting")).until(t.Context(), func() error { return errors.New("not yet so") })
		contains(t, fmt.Sprint(err), "still so after "+patience.String())
	})
}

func TestOnlyACommandThatWaitsForTheLabIsEnded(t *testing.T) {
	tenMinutes := func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return errors.New("killed")
		case <-time.After(10 * time.Minute):
			return nil
		}
	}
	synctest.Test(t, func(t *testing.T) {
		paused := inState("waiting", closedGate{"paused"})
		must(t, always(paused).command(t.Context(), tenMinutes))

		began := time.Now()
		paused.waiters = "4711\n"
		contains(t, fmt.Sprint(always(paused).command(t.Context(), tenMinutes)), "server-1 is waiting: its reason", "killed")
		equal(t, "the time that it took", time.Since(began), mostIdleLooks*lookEvery)
	})
}
