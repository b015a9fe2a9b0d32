package rehearse

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/systemd"
)

const (
	scratchDir = store.RuntimeDir
	// limit is ten times what a busy node takes. A PodNodeSelector file can make the API server hang for ever.
	limit        = 30 * time.Second
	pollInterval = 100 * time.Millisecond
	// exitGrace is how long the controller manager gets to exit all the same, since it starts things side by side.
	exitGrace = 300 * time.Millisecond
)

// outcome is what a component made of a trial. It has accepted it if both fields are empty.
type outcome struct {
	refusal string // its reason for not starting
	err     error  // what kept us from asking
}

// runAll runs the trials side by side, each in a sandbox of its own.
func runAll(ctx context.Context, trials []trial) []outcome {
	sweep()
	outcomes := make([]outcome, len(trials))
	var running sync.WaitGroup
	for i, trial := range trials {
		name := newName()
		dir := filepath.Join(scratchDir, name)
		// This reads the node's files, which only one goroutine may do.
		sandbox, err := trial.sandbox(name, dir)
		running.Go(func() {
			defer os.RemoveAll(dir)
			if err != nil {
				outcomes[i] = outcome{err: err}
				return
			}
			outcomes[i] = trial.run(ctx, sandbox)
		})
		if selinuxEnforces() {
			running.Wait() // Each has a copy of its binary in /run, which may be small.
		}
	}
	running.Wait()
	return outcomes
}

func newName() string { return "rke2-steward-rehearsal-" + strings.ToLower(rand.Text()[:8]) }

// sweep removes what a rehearsal that was killed left behind.
func sweep() {
	dirs, _ := filepath.Glob(scratchDir + "/rke2-steward-rehearsal-*")
	for _, dir := range dirs {
		if info, err := os.Stat(dir); err == nil && time.Since(info.ModTime()) > 2*twinLimit {
			_ = os.RemoveAll(dir)
		}
	}
}

func (t trial) run(ctx context.Context, sandbox systemd.Sandbox) outcome {
	if err := sandbox.Start(ctx); err != nil {
		return outcome{err: fmt.Errorf("systemd cannot start it: %w", err)}
	}
	defer sandbox.Stop(context.WithoutCancel(ctx))
	return t.await(ctx, sandbox, systemd.Look, clock.System{})
}

// await watches a sandbox until the component has accepted its settings or has exited, or the limit is over.
func (t trial) await(ctx context.Context, sandbox systemd.Sandbox, look func(context.Context, string) (systemd.Unit, error), timer clock.Clock) outcome {
	var acceptedAt time.Time
	for deadline := timer.Now().Add(limit); timer.Now().Before(deadline); {
		unit, err := look(ctx, sandbox.Name)
		if err != nil {
			return outcome{err: err}
		}
		output, _ := os.ReadFile(sandbox.Output)
		if acceptedAt.IsZero() && t.accepts != nil && t.accepts.Match(output) {
			acceptedAt = timer.Now()
		}
		// Whatever the API server does next is about the etcd that it lacks.
		isAPIServer := t.name == rke2.KubeAPIServer
		hasSurvived := !unit.Stopped() && timer.Now().Sub(acceptedAt) > exitGrace
		switch {
		case !acceptedAt.IsZero() && (isAPIServer || hasSurvived):
			return outcome{}
		case unit.Stopped():
			written, _ := os.ReadFile(sandbox.Root + writtenConfig)
			return t.ended(string(output), len(written) > 0)
		}
		timer.Sleep(ctx, pollInterval)
		if ctx.Err() != nil {
			return outcome{err: ctx.Err()}
		}
	}
	return outcome{refusal: fmt.Sprintf("it neither gets through its start nor exits within %s", limit)}
}

// ended judges the output of a component that has exited.
func (t trial) ended(output string, hasWrittenConfig bool) outcome {
	words := lastWords(output)
	switch {
	case hasWrittenConfig, t.stopsAt != nil && t.stopsAt.MatchString(words):
		return outcome{}
	case words == "":
		return outcome{err: errors.New("it ended with no output; see `journalctl -u 'rke2-steward-rehearsal-*'`")}
	}
	return outcome{refusal: words}
}

// lastWords are those of a component that has exited. They are "" only if it has printed nothing.
func lastWords(output string) string {
	lines := strings.FieldsFunc(output, func(r rune) bool { return r == '\n' })
	if len(lines) == 0 {
		return ""
	}
	if words, hasError := rke2.LastError(lines); hasError {
		return words
	}
	if words, hasError := rke2.LastComplaint(lines); hasError {
		return words
	}
	return lines[len(lines)-1]
}
