package change

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A world is a cluster of fake machines on which the real engine runs. Each steward process is a coroutine that gives way
// at every write, API call and sleep. So only one runs at a time, and a seed decides all that happens.
type world struct {
	t       testing.TB
	random  *rand.Rand
	elapsed time.Duration

	machines, servers, workers []*machine
	api                        *apiObjects
	processes                  []*process
	running                    *process

	// podsRefusedBy, if set, is what refuses every test pod.
	podsRefusedBy string

	// verdictOnRules is what a twin makes of any new rules, and ruleTrials counts how often one was asked.
	verdictOnRules store.RuleVerdict
	ruleTrials     int

	// lateAfter is how long a start survives a lateFault.
	lateAfter time.Duration

	// fault, if set, is asked before each effect, and may fail it.
	fault func(effect) error
	// after, if set, is told of each effect that has happened. Its error is an answer that was lost.
	after func(effect) error

	lastEffect time.Duration
	log        []string
	watchdog
}

// An effect is a write to a disk, a call to the API or a restart.
type effect struct {
	on   *machine
	kind effectKind
	what string // a path, or the name of an object
}

type effectKind string

const (
	diskWrite      effectKind = "disk write"
	apiRead        effectKind = "API read"
	leaseWrite     effectKind = "Lease write"
	nodeWrite      effectKind = "Node write"
	namespaceWrite effectKind = "namespace write"
	ruleWrite      effectKind = "rule write"
	parcelWrite    effectKind = "parcel write"
	unitRestart    effectKind = "restart"
)

type process struct {
	on      *machine
	name    string
	isReady bool // a daemon that has done what must come before RKE2
	isIdle  bool // a daemon between two passes, which an event wakes
	wakeAt  time.Duration

	suspended   bool
	suspendedAt time.Duration
	ended       bool

	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool
}

var errKilled = errors.New("killed")

// newWorld has healthy machines, whose daemons run and have no policy.
func newWorld(t testing.TB, seed uint64, servers, workers int) *world {
	w := &world{t: t, random: rand.New(rand.NewPCG(seed, 0)), lateAfter: time.Minute, watchdog: newWatchdog()}
	w.api = newAPIObjects(w)
	for i := range servers {
		w.servers = append(w.servers, newMachine(w, fmt.Sprint("server-", i+1), true))
	}
	for i := range workers {
		w.workers = append(w.workers, newMachine(w, fmt.Sprint("worker-", i+1), false))
	}
	w.machines = slices.Concat(w.servers, w.workers)
	for _, m := range w.machines {
		m.startRKE2()
	}
	w.elapsed += time.Minute
	for _, m := range w.machines {
		m.startDaemon()
	}
	t.Cleanup(w.end)
	w.settle()
	return w
}

func (w *world) end() {
	for _, p := range w.processes {
		p.kill()
	}
	if w.t.Failed() {
		const shown = 120
		w.t.Log("\n" + strings.Join(w.log[max(0, len(w.log)-shown):], "\n"))
	}
}

func (w *world) note(format string, args ...any) {
	w.log = append(w.log, fmt.Sprintf("%8.2f ", w.elapsed.Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) spawn(on *machine, name string, body func(ctx context.Context)) *process {
	p := &process{on: on, name: on.name + " " + name, wakeAt: w.elapsed}
	p.resume, p.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			if cause := recover(); cause != nil && cause != any(errKilled) {
				panic(cause)
			}
		}()
		p.yield = yield
		body(context.Background())
	})
	w.processes = append(w.processes, p)
	return p
}

func (p *process) kill() {
	p.ended = true
	if p.on.world.running == p {
		panic(errKilled)
	}
	p.stop()
}

func (p *process) suspend() {
	p.suspended, p.suspendedAt = true, p.on.world.elapsed
}

// pause lets time pass for the process that runs. The test's own goroutine needs none.
func (w *world) pause(duration time.Duration) {
	p := w.running
	if p == nil {
		return
	}
	p.wakeAt = w.elapsed + duration
	if !p.yield(struct{}{}) {
		panic(errKilled)
	}
}

// do makes an effect happen, unless a fault comes in the way.
func (w *world) do(e effect, happen func() error) error {
	w.pause(time.Duration(w.random.IntN(30)) * time.Millisecond)
	if w.fault != nil && w.running != nil {
		if err := w.fault(e); err != nil {
			w.note("%s: %s of %s fails: %v", w.running.name, e.kind, e.what, err)
			w.refused(e, err)
			return err
		}
	}
	if err := happen(); err != nil {
		if errors.Is(err, errNoAnswer) {
			w.refused(e, err)
		}
		return err
	}
	if e.kind != apiRead {
		w.lastEffect = w.elapsed
	}
	if w.after != nil && w.running != nil {
		return w.after(e)
	}
	return nil
}

// step runs the process that is due first, unless that is after a limit.
func (w *world) step(limit time.Duration) bool {
	w.processes = slices.DeleteFunc(w.processes, func(p *process) bool { return p.ended })
	var first *process
	for _, p := range w.processes {
		if !p.suspended && (first == nil || p.wakeAt < first.wakeAt) {
			first = p
		}
	}
	if first == nil || first.wakeAt > limit {
		w.elapsed = limit
		return false
	}
	w.elapsed = max(w.elapsed, first.wakeAt)
	w.run(first)
	return true
}

func (w *world) run(p *process) {
	w.running = p
	_, alive := p.resume()
	w.running, p.ended = nil, !alive
	if p.ended && p == p.on.daemon {
		p.on.startDaemon().wakeAt += 2 * time.Second
	}
	if w.violation != "" {
		w.t.Fatal(w.violation)
	}
}

func (w *world) wait(duration time.Duration) {
	limit := w.elapsed + duration
	for w.step(limit) {
	}
}

// until runs the world up to the first moment at which a condition holds.
func (w *world) until(what string, holds func() bool) {
	w.t.Helper()
	limit := w.elapsed + time.Hour
	for !holds() {
		if !w.step(limit) {
			w.t.Fatalf("an hour has passed, and still not: %s", what)
		}
	}
}

// settle runs the world until every command has ended, and nothing is being written or has been for longer than any back-off.
func (w *world) settle() {
	w.t.Helper()
	const quiet = store.LongestBackoff + 10*time.Second
	began := w.elapsed
	w.until("at rest", func() bool {
		allAsleep := true
		for _, p := range w.processes {
			if p.ended || p.suspended {
				continue
			}
			if !p.isIdle {
				return false
			}
			allAsleep = allAsleep && p.on.expectsNothing && !p.on.woken
		}
		return allAsleep || w.elapsed-max(began, w.lastEffect) > quiet
	})
}

// refuse fails every effect of a kind with an error.
func (w *world) refuse(kind effectKind, err error) {
	w.fault = func(e effect) error {
		if e.kind == kind {
			return err
		}
		return nil
	}
}

func (w *world) saveEverywhere(policy string) {
	for _, m := range w.machines {
		m.save(policy)
	}
}

func (w *world) named(name string) *machine {
	return w.machines[slices.IndexFunc(w.machines, func(m *machine) bool { return m.name == name })]
}
