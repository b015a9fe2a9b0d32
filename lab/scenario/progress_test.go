package scenario_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	// lookEvery is the pause between two looks at a lab, and before the first. So a short wait costs no look.
	lookEvery = 5 * time.Second
	// mostIdleLooks make 45 s. The daemon polls at least every 30 s while it expects something.
	mostIdleLooks = 9
	// slowLook is ten times what a look at a node usually takes. A slower look shows that the machine is starved.
	slowLook = 3 * time.Second
	// longestCommand ends a command that hangs for no reason that a look can find.
	longestCommand = 30 * time.Minute
)

var errAtRest = errors.New("the lab has come to rest")

// A sight is what one look at a node finds.
type sight struct {
	node    string
	journal journal
	// status is empty on a node that is off or has no steward, and while the journal already shows a change.
	status status

	isStarting   bool // RKE2's unit
	isRehearsing bool
	hasSteward   bool // the daemon or a command runs
	// waiters are the running commands that wait for the steward or for RKE2, with their process ids.
	waiters string
	took    time.Duration
}

// isAtWork reports whether something is under way that may take minutes on a busy machine.
func (s sight) isAtWork() bool {
	switch {
	case s.journal.Phase == "stuck", s.status.State == "stuck":
		return false
	case s.journal.Phase != "", s.status.State == "changing":
		return s.hasSteward
	case s.isRehearsing:
		return true
	case s.status.State == "broken":
		return false
	}
	return s.isStarting || s.status.State == "starting" || slices.ContainsFunc(s.status.Waits, closedGate.opensByItself)
}

// A closedGate holds a change.
type closedGate struct{ Gate string }

func (g closedGate) opensByItself() bool {
	return slices.Contains([]string{"restarting", "unhealthy", "backoff"}, g.Gate)
}

// position is how far the node has got. It leaves out the status's reason, which may have a time in it.
func (s sight) position() string {
	return fmt.Sprintln(s.node, s.journal, s.waiters, s.status.State, s.status.Revision, s.status.Running, s.status.Waits, s.status.Last.Time)
}

func (s sight) String() string {
	switch {
	case s.status.State != "":
		return fmt.Sprintf("%s is %s: %s", s.node, s.status.State, s.status.Reason)
	case s.journal.Phase != "":
		return fmt.Sprintf("%s has a journal that is %s", s.node, s.journal.Phase)
	}
	return s.node + " has no status"
}

// progress decides, from one look after another, whether a wait is still worth its time.
type progress struct {
	// ofCommand says that the test waits for a command. A command that works, such as a linter, leaves the nodes idle.
	ofCommand bool
	reached   map[string]bool
	idleLooks int
}

// note takes a look at every node, and returns errAtRest once the lab has been idle for too long.
// Only a new position is progress, so a node that flaps between two states comes to rest too.
func (p *progress) note(sights []sight) error {
	if p.reached == nil {
		p.reached = map[string]bool{}
	}
	isIdle, hasWaiter := true, false
	var descriptions []string
	for _, s := range sights {
		if !p.reached[s.position()] {
			p.reached[s.position()] = true
			p.idleLooks = 0
		}
		if s.isAtWork() || s.took > slowLook {
			isIdle = false
		}
		hasWaiter = hasWaiter || s.waiters != ""
		descriptions = append(descriptions, s.String())
	}
	if isIdle && (hasWaiter || !p.ofCommand) {
		p.idleLooks++
	}
	if p.idleLooks < mostIdleLooks {
		return nil
	}
	return fmt.Errorf("%w, and has been idle for %s:\n  %s", errAtRest, mostIdleLooks*lookEvery, strings.Join(descriptions, "\n  "))
}

// A lookout looks at every node of a lab. With a nil lookout, only the deadline ends a wait.
type lookout func(context.Context) []sight

// watch runs do with a context that ends when the lab comes to rest. If do then fails, the error says so.
func (look lookout) watch(ctx context.Context, p progress, do func(context.Context) error) error {
	if look == nil {
		return do(ctx)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(lookEvery):
			}
			if err := p.note(look(ctx)); err != nil {
				cancel(err)
			}
		}
	}()
	defer func() {
		cancel(nil)
		<-ended
	}()
	err := do(ctx)
	if cause := context.Cause(ctx); err != nil && errors.Is(cause, errAtRest) {
		return errors.Join(cause, err)
	}
	return err
}

// until calls try until it succeeds, the lab comes to rest, or the patience ends.
func (look lookout) until(ctx context.Context, try func() error) error {
	return look.watch(ctx, progress{}, func(ctx context.Context) error { return rig.Until(ctx, patience, try) })
}

// command runs a command, and ends it if it waits for a lab that has come to rest.
func (look lookout) command(ctx context.Context, run func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, longestCommand)
	defer cancel()
	return look.watch(ctx, progress{ofCommand: true}, run)
}

func lookoutOver(machines ...rig.Node) lookout {
	return func(ctx context.Context) (sights []sight) {
		for _, machine := range machines {
			sights = append(sights, lookAt(ctx, machine))
		}
		return sights
	}
}

// lookScript prints a word for each sign of work, and then the waiters.
const lookScript = `set +e
systemctl is-active rke2-server rke2-agent | grep -qx activating && echo starting
systemctl list-units --plain --no-legend --state=active,activating '*rehearsal*' | grep -q . && echo rehearsing
pgrep -x rke2-steward >/dev/null && echo steward
echo waiters:
pgrep -f '^[^ ]*(rke2-steward (apply|restart|rollback|release|status .*--wait)|systemctl (re)?start rke2-)'
true`

func lookAt(ctx context.Context, machine rig.Node) sight {
	began := time.Now()
	s := sight{node: machine.Name, journal: node{Node: machine}.journal()}
	if output, err := machine.Sh(ctx, lookScript); err == nil {
		signs, waiters, _ := strings.Cut(output, "waiters:\n")
		words := strings.Fields(signs)
		s.isStarting = slices.Contains(words, "starting")
		s.isRehearsing = slices.Contains(words, "rehearsing")
		s.hasSteward = slices.Contains(words, "steward")
		s.waiters = waiters
	}
	if !s.isAtWork() || s.journal.Phase == "" {
		output, _ := machine.Sh(ctx, "rke2-steward status -o json 2>/dev/null")
		_ = json.Unmarshal([]byte(output), &s.status) // A node that is off has none.
	}
	s.took = time.Since(began)
	return s
}
