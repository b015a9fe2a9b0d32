package rehearse

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// sleeper is a clock that moves only while someone sleeps.
type sleeper struct {
	clock.Clock
	slept time.Duration
}

func (s *sleeper) Now() time.Time { return time.Unix(1000, 0).Add(s.slept) }

func (s *sleeper) Sleep(_ context.Context, duration time.Duration) { s.slept += duration }

func TestWhenAComponentHasAcceptedItsSettings(t *testing.T) {
	const never = time.Hour
	const loaded, asks, fails = "Loaded 12 validating admission controller(s)\n", "attempting to acquire leader lease\n", "Error: bad flag\n"
	apiServer := trial{name: rke2.KubeAPIServer, accepts: admissionLoaded}
	manager := trial{name: rke2.ControllerManager, accepts: asksForLease}
	scheduler := trial{name: rke2.Scheduler}
	for _, c := range []struct {
		name    string
		trial   trial
		files   testtree.Files
		exitsAt time.Duration
		refusal string
	}{
		{"the API server loads admission, and then exits", apiServer, testtree.Files{"/output": loaded + fails}, 0, ""},
		{"the API server exits", apiServer, testtree.Files{"/output": fails}, time.Second, "bad flag"},
		{"the API server hangs", apiServer, nil, never, "it neither gets through its start nor exits within 30s"},
		{"the controller manager asks for its lease", manager, testtree.Files{"/output": asks}, never, ""},
		{"the controller manager asks, and then exits", manager, testtree.Files{"/output": asks + fails}, exitGrace, "bad flag"},
		{"the scheduler writes its config", scheduler, testtree.Files{"/root" + writtenConfig: "kind: x"}, 0, ""},
		{"the scheduler ends in plain words", scheduler, testtree.Files{"/output": "usage\nno such flag\n"}, 0, "no such flag"},
	} {
		dir := testtree.Dir(t, c.files)
		timer := &sleeper{}
		look := func(context.Context, string) (systemd.Unit, error) {
			if timer.slept >= c.exitsAt {
				return systemd.Unit{State: "inactive"}, nil
			}
			return systemd.Unit{State: "active"}, nil
		}
		got := c.trial.await(t.Context(), systemd.Sandbox{Root: dir + "/root", Output: dir + "/output"}, look, timer)
		if got != (outcome{refusal: c.refusal}) {
			t.Errorf("%s: %+v", c.name, got)
		}
	}
}

func TestATrialThatCannotBeWatchedIsNoRefusal(t *testing.T) {
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	noBus := errors.New("no D-Bus")
	for lookErr, want := range map[error]error{noBus: noBus, nil: context.Canceled} {
		look := func(context.Context, string) (systemd.Unit, error) { return systemd.Unit{State: "active"}, lookErr }
		if got := (trial{}).await(ended, systemd.Sandbox{}, look, &sleeper{}); got != (outcome{err: want}) {
			t.Errorf("%+v, want %v", got, want)
		}
	}
}

func TestARefusalFailsAChangeOnlyIfWhatIsLivePasses(t *testing.T) {
	place := finding.Place{File: "config.yaml", Line: 2}
	refused := candidate{Component: rke2.ComponentNamed(rke2.Scheduler), refusal: "bad qps", suspects: []suspect{{place, "qps", "x"}}}
	for _, c := range []struct {
		live   outcome
		result store.RehearsalResult
		detail string
		place  finding.Place
	}{
		{outcome{}, Failed, "bad qps", place},
		{outcome{refusal: "no key"}, Unavailable, "the flags that it runs with now fail it too: kube-scheduler: no key", place},
		{outcome{err: errors.New("no D-Bus")}, Unavailable, "kube-scheduler: no D-Bus", finding.Place{}},
	} {
		got := refused.verdict(c.live)
		if got.Result != c.result || !strings.HasPrefix(got.Detail, c.detail) || got.Place != c.place {
			t.Errorf("with %+v live: %+v", c.live, got)
		}
	}
}
