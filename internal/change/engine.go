// Package change is the engine that commands and the daemon share. It plans, waits for this node's turn,
// and takes a change through its journal to a proof or a rollback.
//
// A pass gathers Facts, has Decide choose a Step for the Intent, executes that, saves the state, and
// gathers again. What is pending is derived from the node each time, and never kept in memory.
package change

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Engine works on one node. It is for one goroutine. The engine of a tree of files has only an Observer and a NodeLock.
type Engine struct {
	Observer observe.Observer
	NodeLock NodeLock
	Systemd  Systemd
	Handover Handover
	Dial     Dialer
	Etcd     Etcd
	Prober   Prober
	Rehearse Rehearser
	TryRules RuleTrier
	// OptedOut keeps the daemon from acting on requests of the cluster's.
	OptedOut bool
	// RefusesFiles keeps it from acting on those that come with a file.
	RefusesFiles bool

	// Say, if set, hears of each thing as it is done. It must not block, since the node may be in the middle of a change.
	Say func(Message)
	// Await, if set, hears what the engine is waiting for, again and again. It must not block either.
	Await func(what, detail string)
	// Pulse, if set, is called whenever the engine gets anywhere, at most a few minutes apart.
	Pulse func()

	previewed     previewCache
	watched       watchCache
	breaches      breachCache
	served        servedCache
	joined        joinCache
	settled       objects.Settled
	lastRehearsal *time.Duration // the uptime at which this process last tried one
	inputs        []string       // the files that the last assessment rested on
	outage        outage
}

// Message tells of one thing that was done.
type Message struct {
	Name, Detail string
	Took         time.Duration
	Trouble      bool
	// IsDetail says that a command prints the message only with --verbose. The daemon logs it all the same.
	IsDetail bool
	// Protection is set for the message that says what a change gains and loses. Detail has the same in one line.
	Protection []protection.Change
}

// job is one request on its way through the engine.
type job struct {
	*Engine
	intent   Intent
	progress Progress
	deadline time.Duration // as an uptime

	cluster    Cluster             // the connection that belongs to the present facts, or nil
	phaseBegan time.Duration       // as an uptime
	parcel     *kube.Parcel        // the open request's, once it has been read
	toldStep   string              // the step that was last published
	staleNotes []string            // those of the change that has failed, which are not true of its rollback
	races      map[store.Chore]int // how often another writer has come first in this pass
	written    map[string]bool     // the changes of objects that this pass has made, by name
}

// Run finishes any change in progress, and then takes the request as far as it can go within its patience.
func (e *Engine) Run(ctx context.Context, intent Intent) (Outcome, error) {
	j := e.newJob(intent)
	defer j.disconnect()
	if err := j.begin(ctx); err != nil {
		return Outcome{}, err
	}
	var told string
	for {
		last, facts, err := j.pass(ctx)
		if err != nil {
			return Outcome{}, err
		}
		outcome := outcomeOf(intent, facts.Facts)
		if last.Task == End {
			return outcome, nil
		}

		// The daemon's short passes are not worth a line.
		isGlance := facts.Busy && !facts.State.ChangeInProgress()
		if reason := outcome.Status.Reason; reason != told && !isGlance {
			told = reason
			j.say(Message{Name: "wait", Detail: reason})
		}
		j.await("waiting", outcome.Status.Reason)
		pause := time.Second
		if facts.Busy {
			pause = 200 * time.Millisecond
		}
		j.Observer.Clock.Sleep(ctx, pause)
		if ctx.Err() != nil {
			return Outcome{}, ctx.Err()
		}
	}
}

// Serve is one pass of the daemon: for the cluster's request while one is open, and otherwise for the node's policy.
func (e *Engine) Serve(ctx context.Context) (Outcome, error) {
	for {
		j, err := e.daemonsJob()
		if err != nil {
			return Outcome{}, err
		}
		last, facts, err := j.pass(ctx)
		j.disconnect()
		if err != nil {
			return Outcome{}, err
		}
		if last.Task != StartOver {
			return outcomeOf(j.intent, facts.Facts), nil
		}
	}
}

func (e *Engine) newJob(intent Intent) *job {
	return &job{Engine: e, intent: intent, deadline: e.uptime() + intent.Patience, progress: Progress{Failed: map[store.Chore]bool{}}}
}

// begin notes how things stand when a person asks, before any wait.
func (j *job) begin(ctx context.Context) error {
	if !j.intent.By.IsPerson() {
		return nil
	}
	state, err := j.Observer.Store().Outline()
	if err != nil {
		return err
	}
	j.progress.EventsBefore, j.progress.EventsAtBegin = state.Totals.Events, state.Totals.Events
	if !j.intent.Accept || j.intent.Kind == store.Rollback {
		return nil
	}
	node, err := j.Observer.Files(ctx, j.intent.Draft)
	if err != nil {
		return err
	}
	j.progress.Shown = plan.Make(node, j.request(Facts{State: node.State})).Content
	return nil
}

// pass takes the node if it is free, and does one step after another until Decide says to wait or to end.
func (j *job) pass(ctx context.Context) (Step, gathered, error) {
	unlock, err := j.NodeLock.TryLock()
	busy := errors.Is(err, nodelock.ErrBusy)
	if err == nil {
		defer unlock()
	} else if !busy {
		return Step{}, gathered{}, err
	}
	j.progress.Pass, j.phaseBegan = Pass{}, j.uptime()
	j.races, j.written = map[store.Chore]int{}, map[string]bool{}

	// A change that widens and then narrows takes about fifty. The steps of a journal have their own deadlines.
	const mostSteps = 200
	facts, err := j.gather(ctx, busy)
	for steps := 0; err == nil && steps < mostSteps; {
		j.pulse()
		step := Decide(j.intent, facts.Facts)
		if step.Task == Wait || step.Task == End || step.Task == StartOver {
			return step, facts, nil
		}
		if !step.Task.onlyLooks() && step.Task != Resume {
			steps++
		}
		j.tellActivity(step, facts)
		facts, err = j.take(ctx, step, facts)
	}
	return Step{}, gathered{}, cmp.Or(err, errors.New("the node keeps changing while the steward looks at it"))
}

// take executes a step, saves the state, and returns the facts for the next. It is the only place that saves.
func (j *job) take(ctx context.Context, step Step, facts gathered) (gathered, error) {
	factsStillHold, err := j.execute(ctx, step, &facts)
	if err != nil {
		return gathered{}, err
	}
	if !facts.Busy && !step.Task.onlyLooks() {
		unsaved := facts.State.Unsaved
		if err := j.Observer.Store().Save(facts.State); err != nil {
			return gathered{}, err
		}
		if facts.State.Unsaved != "" && unsaved == "" {
			j.say(Message{Name: "save", Detail: "going on from memory: " + facts.State.Unsaved, Trouble: true})
		}
		// The gates and the status go by whether the disk has the state.
		factsStillHold = factsStillHold && (unsaved == "") == (facts.State.Unsaved == "")
	}
	if step.Task == Resume && step.Action.needsPause() {
		j.Observer.Clock.Sleep(ctx, pauseAfter(step.Action, facts.Seen.Proof))
	}
	if ctx.Err() != nil {
		return gathered{}, ctx.Err()
	}
	if !factsStillHold {
		return j.gather(ctx, facts.Busy)
	}
	facts.Progress = j.progress
	return facts, nil
}

func (e *Engine) say(message Message) {
	if e.Say != nil {
		e.Say(message)
	}
}

func (e *Engine) pulse() {
	if e.Pulse != nil {
		e.Pulse()
	}
}

func (e *Engine) uptime() time.Duration { return e.Observer.Clock.Uptime() }
