package rehearse

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

var (
	readiness   = twin.Exercise{Name: twin.Ready, Kind: twin.Vital, IsPreliminary: true, Otherwise: "it is not ready"}
	deployments = twin.Exercise{Name: "deployments", Needs: rke2.ControllerManager, Otherwise: "no pods"}
	anonymous   = twin.Exercise{Name: "anonymous", Kind: twin.Protection, Flag: "anonymous-auth", Otherwise: "anyone gets in"}
)

func passesIn(seconds time.Duration, exercise twin.Exercise) outcomeWithin {
	return outcomeWithin{twin.Outcome{Exercise: exercise, Took: seconds * time.Second}, 12 * time.Second}
}

func fails(exercise twin.Exercise) outcomeWithin {
	return outcomeWithin{twin.Outcome{Exercise: exercise, Err: errors.New("late"), Took: 12 * time.Second, Tries: 50}, 12 * time.Second}
}

func readyWith(outcomes ...outcomeWithin) run {
	return run{outcomes: append([]outcomeWithin{passesIn(3, readiness)}, outcomes...)}
}

func (r run) until(name rke2.Program, words string) run {
	r.exit = &exit{name: name, words: words}
	return r
}

func line(number int) finding.Place { return finding.Place{File: "c", Line: number} }

func TestOnlyWhatWorksWithoutAChangeCountsAgainstIt(t *testing.T) {
	both := planes{candidates: map[rke2.Program]candidate{
		rke2.KubeAPIServer:     {suspects: []suspect{{line(1), "event-ttl", "2h"}, {line(2), "anonymous-auth", "true"}}},
		rke2.ControllerManager: {suspects: []suspect{{line(3), "v", "2"}, {line(4), "root-ca-file", "/ca"}, {line(5), "controllers", "ttl"}}},
	}}
	neverReady := run{outcomes: []outcomeWithin{fails(readiness)}}
	managerExits := readyWith().until(rke2.ControllerManager, "error parsing root-ca-file")
	noPods := readyWith(fails(deployments))
	starved := fails(deployments)
	starved.Tries = 3

	for name, c := range map[string]struct {
		changed, live run
		want, detail  string // want is the result, the cause and the line
	}{
		"all works":               {readyWith(passesIn(1, deployments)), run{}, "passed  0", "passes 2 exercises"},
		"a feature is lost":       {noPods, readyWith(passesIn(1, deployments)), "harmful  5", "no pods"},
		"a protection is lost":    {readyWith(fails(anonymous)), readyWith(passesIn(1, anonymous)), "harmful  2", "anyone gets in"},
		"it was lost before":      {noPods, noPods, "passed  0", "passes 1 exercises; with and without the change, no pods"},
		"the node is busy":        {noPods, readyWith(passesIn(7, deployments)), "unavailable twin-stalls 0", "too busy"},
		"the twin was starved":    {readyWith(starved), readyWith(passesIn(1, deployments)), "unavailable twin-stalls 0", "too busy"},
		"it loses its Lease":      {readyWith().until(rke2.Scheduler, "Leaderelection lost"), readyWith(), "unavailable twin-stalls 0", "too busy"},
		"the other twin ended":    {noPods, noPods.until(rke2.ControllerManager, "no"), "unavailable twin-stalls 0", "nothing better"},
		"it is never ready":       {neverReady, readyWith(), "failed  0", "it is not ready"},
		"neither is ready":        {neverReady, neverReady, "unavailable twin-stalls 0", "nothing better"},
		"a late exit":             {managerExits, readyWith(), "failed  4", "error parsing root-ca-file"},
		"both exit":               {managerExits, managerExits, "unavailable live-flags-fail 4", "fail it too"},
		"an exit with no control": {managerExits, neverReady, "unavailable twin-stalls 0", "nothing better"},
		"it is killed":            {readyWith().until(rke2.KubeAPIServer, ""), run{}, "unavailable twin-stalls 0", "was killed"},
		"its etcd exits":          {readyWith().until(rke2.Etcd, "no space"), run{}, "unavailable sandbox 0", "no space"},
		"it cannot be started":    {run{err: errors.New("no network of its own")}, run{}, "unavailable sandbox 0", "no network of its own"},
	} {
		result := both.compare(c.changed, c.live)
		got := fmt.Sprint(result.Result, " ", result.Cause, " ", result.Place.Line)
		if got != c.want || !strings.Contains(result.Detail, c.detail) {
			t.Errorf("%s: %s, %q; want %s, %q", name, got, result.Detail, c.want, c.detail)
		}
		if isCompared := c.live.outcomes != nil; c.changed.needsComparison() != isCompared {
			t.Errorf("%s: needsComparison is %t", name, !isCompared)
		}
	}
}

func TestALateErrorIsBlamedOnTheFlagWithTheMostOfItsWords(t *testing.T) {
	suspects := []suspect{{line(1), "event-ttl", "2h"}, {line(2), "proxy-client-cert-file", "/a"}, {line(3), "proxy-client-key-file", "/b"}}
	for refusal, want := range map[string]int{
		"no PEM data in certificate input": 2,
		"no PEM data in key input":         3,
		"the proxy is unusable":            0,
		"something is wrong":               0,
	} {
		if got := blameOrGuess(refusal, suspects); got != line(want) {
			t.Errorf("%q: %v, want line %d", refusal, got, want)
		}
	}
}

func TestAFaultOnTheTwinOutranksARehearsalThatCouldNotRun(t *testing.T) {
	for _, c := range [][3]store.RehearsalResult{
		{Passed, Passed, Passed}, {Passed, Unavailable, Unavailable}, {Unavailable, Passed, Unavailable},
		{Unavailable, Harmful, Harmful}, {Unavailable, Failed, Failed},
	} {
		if got := withTwin(store.Rehearsal{Result: c[0]}, store.Rehearsal{Result: c[1]}); got.Result != c[2] {
			t.Errorf("%s alone and %s on the twin: %s", c[0], c[1], got.Result)
		}
	}
}
