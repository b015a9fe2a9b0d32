// Package agent is the daemon's loop: wake, let the engine run, publish.
package agent

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/metrics"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/systemd"
	"github.com/rke2-steward/rke2-steward/watcher"
)

const (
	// secondLook is how soon a pass follows one that has found other files to watch.
	secondLook = 100 * time.Millisecond
	// hung is longer than the engine goes without a pulse, even when every call times out.
	hung = 5 * time.Minute
)

// Agent is the daemon.
type Agent struct {
	engine  *change.Engine
	metrics *metrics.Collector
	log     logrus.FieldLogger

	pulse    atomic.Int64 // when the engine last got anywhere, in Unix nanoseconds; 0 while idle
	schedule change.Schedule
	line     string
	findings finding.List
	blocker  *kube.Source
}

// New makes a daemon of an engine.
func New(engine *change.Engine, metrics *metrics.Collector, log logrus.FieldLogger) *Agent {
	a := &Agent{engine: engine, metrics: metrics, log: log}
	engine.Say = a.logStep
	engine.Pulse = func() { a.pulse.Store(time.Now().UnixNano()) }
	return a
}

// Alive reports whether the loop is idle, or getting somewhere.
func (a *Agent) Alive() bool {
	pulse := a.pulse.Load()
	return pulse == 0 || time.Since(time.Unix(0, pulse)) < hung
}

// Run works until ctx ends. A change under way is then left to its journal.
func (a *Agent) Run(ctx context.Context) error {
	files, err := watcher.New(ctx)
	if err != nil {
		return err
	}
	folder := pinStateFolder(a.engine.Observer.FS.Outside(store.Dir))
	defer folder.close()
	go systemd.Watchdog(ctx, a.Alive)

	// RKE2 waits for our READY at boot, so this much is done first, and nothing that needs RKE2.
	atBoot := change.Routine()
	atBoot.AtBoot = true
	if _, err := a.engine.Run(ctx, atBoot); err != nil {
		a.log.WithError(err).Error("cannot prepare the files for RKE2's start")
	}
	systemd.Ready()

	cluster := newClusterWatch(a.engine, a.log)
	cluster.ensure(ctx)
	var watched []string
	for ctx.Err() == nil {
		delay := a.pass(ctx, files.Trouble())
		if folder.isLost() {
			return errors.New(store.Dir + " was removed or replaced; the daemon exits, so that systemd starts it with the new one")
		}
		// The list is of what the pass has read. What is new on it may have changed unseen.
		paths := a.engine.Watched()
		files.Watch(paths...)
		isNew := func(path string) bool { return !slices.Contains(watched, path) }
		if slices.ContainsFunc(paths, isNew) {
			delay = min(delay, secondLook)
		}
		watched = paths
		a.pulse.Store(0)
		cluster.ensure(ctx)
		cluster.followRules(ctx)
		cluster.followBlocker(ctx, a.blocker)
		if delay >= change.LastPoll {
			debug.FreeOSMemory()
		}
		select {
		case <-ctx.Done():
		case <-files.Changed:
		case <-cluster.changed:
		case <-time.After(delay):
		}
	}
	if err := a.engine.SignOff(context.WithoutCancel(ctx), kube.DaemonStopped); err != nil {
		a.log.WithError(err).Warn("cannot tell the cluster that the daemon stops")
	}
	return nil
}

// pass runs the engine once, and returns how long to wait if nothing happens. watchTrouble is the watcher's.
func (a *Agent) pass(ctx context.Context, watchTrouble error) time.Duration {
	outcome, err := a.engine.Serve(ctx)
	switch {
	case ctx.Err() != nil:
		return 0
	case outcome.Busy:
	case err != nil:
		a.metrics.Set(nil)
		a.show("error: "+err.Error(), logrus.ErrorLevel)
	default:
		if watchTrouble != nil {
			outcome.Status.Findings.Add(rescanFinding(watchTrouble))
		}
		a.publish(outcome.Status)
		a.blocker = outcome.Status.Blocker
	}
	a.schedule = a.schedule.After(outcome, err, time.Now(), rand.Float64())
	return a.schedule.Delay
}

// rescanFinding is in the daemon's log and metrics. `status` is another process, and knows nothing of the daemon's watches.
func rescanFinding(trouble error) finding.Finding {
	return finding.InotifyUnavailable.At(finding.Place{}, "the daemon rescans its files every second, since %v", trouble).
		So("An edit is seen up to a second later.").
		Do("raise the limit that is named; the daemon then goes back to inotify by itself")
}

// publish logs only what is new since the last pass.
func (a *Agent) publish(now *status.Status) {
	a.metrics.Set(now)
	levels := map[finding.Severity]logrus.Level{finding.Error: logrus.ErrorLevel, finding.Warning: logrus.WarnLevel, finding.Info: logrus.InfoLevel}
	for _, found := range now.Findings {
		if !slices.Contains(a.findings, found) {
			a.log.WithFields(logrus.Fields{"code": found.Code, "place": found.Place.String(), "fix": found.Fix}).Log(levels[found.Severity], found.Message)
		}
	}
	a.findings = now.Findings

	level := logrus.InfoLevel
	if slices.Contains([]status.State{status.Refused, status.Held, status.Broken, status.Stuck}, now.State) {
		level = logrus.ErrorLevel
	}
	if line := now.Line(); now.RestartPending {
		a.show(line+" (restart pending)", level)
	} else {
		a.show(line, level)
	}
}

func (a *Agent) show(line string, level logrus.Level) {
	if a.tellSystemd(line); line != a.line {
		a.line = line
		a.log.WithFields(nil).Log(level, line)
	}
}

func (a *Agent) logStep(step change.Message) {
	entry, level := a.log.WithField("step", step.Name), logrus.InfoLevel
	if step.Took > 0 {
		entry = entry.WithField("took", step.Took.Round(100*time.Millisecond))
	}
	if step.Trouble {
		level = logrus.WarnLevel
	}
	entry.Log(level, step.Detail)
	a.tellSystemd(string(status.Changing) + ": " + step.Name + ": " + step.Detail)
}

// tellSystemd sets the line of `systemctl status`, which any user can read.
func (a *Agent) tellSystemd(line string) {
	systemd.Status(finding.Printable(a.engine.Observer.Secrets.Scrub(line)))
}
