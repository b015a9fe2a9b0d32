package change

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// startDaemon plays the daemon's loop: a pass, and then a sleep that an event cuts short.
func (m *machine) startDaemon() *process {
	w := m.world
	m.daemon = w.spawn(m, "daemon", func(ctx context.Context) {
		self, engine, schedule := w.running, m.newEngine("daemon"), Schedule{}
		atBoot := Routine()
		atBoot.AtBoot = true
		_, _ = engine.Run(ctx, atBoot)
		self.isReady = true
		w.pause(0)
		for {
			m.woken = false
			began := w.elapsed
			outcome, err := engine.Serve(ctx)
			w.checkPass(m, began, outcome, err)

			schedule = schedule.After(outcome, err, m.Now(), w.random.Float64())
			delay := schedule.Delay
			if m.woken || outcome.Busy {
				delay = 2 * time.Second // a busy machine is slow to wake, which spares the tests many passes
			}
			m.expectsNothing = delay == Rescan
			self.isIdle = true
			w.pause(max(delay, 0))
			self.isIdle = false
		}
	})
	return m.daemon
}

func intent(kind store.Kind) Intent {
	return Intent{Ask: store.Ask{Kind: kind, By: "user test"}, Patience: 10 * time.Minute}
}

// saveAccepted saves a policy that accepts all that it loses, as someone does who deploys from Git.
func (w *world) saveAccepted(text string, machines ...*machine) {
	var entries []string
	for _, m := range machines {
		m.save(text)
		found, err := m.newEngine("plan").Look(context.Background())
		if err != nil {
			w.t.Fatal(err)
		}
		for _, loss := range found.Plan.Losses() {
			entries = append(entries, fmt.Sprintf("%s: step %d", loss, len(w.log)))
		}
	}
	slices.Sort(entries)
	entries = slices.CompactFunc(entries, func(a, b string) bool { return strings.Fields(a)[0] == strings.Fields(b)[0] })
	for _, m := range machines {
		m.save(text + "accept: {" + strings.Join(entries, ", ") + "}\n")
	}
}

// A command is a person's request, and how it ended.
type command struct {
	*process
	intent  Intent
	outcome Outcome
	err     error
}

// begin starts a command, and lets it read the node as it is at this moment.
func (m *machine) begin(intent Intent) *command {
	w, c := m.world, &command{intent: intent}
	w.note("%s: %+v", m.name, intent)
	c.process = w.spawn(m, string(intent.Kind), func(ctx context.Context) {
		c.outcome, c.err = m.newEngine(string(intent.Kind)).Run(ctx, intent)
		w.note("%s: %s ends with result %d, %v", m.name, intent.Kind, c.outcome.Ending, c.err)
	})
	w.sawCommand(m, c)
	w.run(c.process)
	return c
}

func (c *command) await() *command {
	c.on.world.t.Helper()
	c.on.world.until(c.name+" has ended", func() bool { return c.ended })
	return c
}

func (m *machine) run(intent Intent) *command {
	m.world.t.Helper()
	return m.begin(intent).await()
}

func (c *command) ends(result Ending) {
	c.on.world.t.Helper()
	if c.err != nil || c.outcome.Ending != result {
		c.on.world.t.Errorf("%s ends with result %d and %v, want result %d", c.name, c.outcome.Ending, c.err, result)
	}
}

func (c *command) fails(words ...string) {
	c.on.world.t.Helper()
	contains(c.on.world.t, fmt.Sprint(c.err), words...)
}

func (m *machine) status() *status.Status {
	found, err := m.newEngine("status").Look(context.Background())
	if err != nil {
		m.world.t.Fatal(err)
	}
	return found.Status()
}
