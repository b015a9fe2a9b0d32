// Package twin has the exercises that only a scratch control plane can be given, since they write to it freely.
// It also has the door to that control plane. Package rehearse starts the processes.
package twin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Exercise asks the control plane to do one thing.
type Exercise struct {
	Name string
	Kind Kind
	// Needs is the component that does the work, unless that is the API server.
	Needs rke2.Program
	// Otherwise says what is so where the exercise fails.
	Otherwise string
	// Flag and Plugin are the API server's settings by which the rules know of the same loss of protection, if they do.
	Flag, Plugin string
	// IsSlow marks an exercise that takes seconds. It is given only to a component whose own settings have changed.
	IsSlow bool
	// IsPreliminary marks an exercise that every twin is given before the others.
	IsPreliminary bool
	// Steps are taken once, in order. Check is then tried until it passes.
	Steps []Step
	Check Check
}

// Kind says what it means for a change that an exercise fails only with that change.
type Kind int

// The kinds.
const (
	// Feature means that something stops working, which a person may accept.
	Feature Kind = iota
	// Protection means that something is allowed that was refused, which a person may accept.
	Protection
	// Vital means that the change is refused.
	Vital
)

// Step is one request that changes something. Its object is YAML.
type Step struct{ Verb, Path, Object string }

// Check returns nil once the control plane has done what was asked.
type Check func(context.Context, *kube.Client) error

// Outcome is how an exercise went.
type Outcome struct {
	Exercise
	// Err is nil if it has passed.
	Err  error
	Took time.Duration
	// Tries counts how often the twin was asked.
	Tries int
}

// WasStarved reports whether the twin has answered so slowly that a lack of results shows nothing.
func (o Outcome) WasStarved() bool {
	const slowestTry = 5 * pollInterval
	return o.HasTimedOut() && o.Took > time.Duration(o.Tries)*slowestTry
}

// HasTimedOut reports whether the exercise has failed for lack of a result, and not on a wrong one.
func (o Outcome) HasTimedOut() bool {
	_, isFinal := errors.AsType[finalError](o.Err)
	return o.Err != nil && !isFinal
}

// finalError is an answer that waiting would not change.
type finalError struct{ error }

func (e finalError) Unwrap() error { return e.error }

const pollInterval = 200 * time.Millisecond

// retry returns the last error that is not the end of ctx itself.
func retry(ctx context.Context, interval time.Duration, try func() error) error {
	var last error
	for {
		err := try()
		if _, isFinal := errors.AsType[finalError](err); err == nil || isFinal {
			return err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		select {
		case <-ctx.Done():
			return last
		case <-time.After(interval):
		}
	}
}

// Ready is the name of the first exercise.
const Ready = "ready"

// AwaitReady waits until the API server is ready, or ctx ends.
func AwaitReady(ctx context.Context, admin *kube.Client) Outcome {
	ready := Exercise{Name: Ready, Kind: Vital, IsPreliminary: true, Otherwise: "the API server does not become ready", Check: isReady}
	return ready.run(ctx, admin)
}

func isReady(ctx context.Context, admin *kube.Client) error {
	err := admin.Ready(ctx)
	if apierrors.IsUnauthorized(err) {
		return finalError{errors.New("it does not accept the administrator's certificate")}
	}
	return err
}

// AddOlderNode gives the twin a Node that has its ranges of addresses already. The controller manager judges those only as it starts.
func AddOlderNode(ctx context.Context, admin *kube.Client, ranges []netip.Prefix) {
	if len(ranges) == 0 {
		return
	}
	// The controller manager's error has this name in it.
	const node = `{metadata: {name: stand-in-for-your-first-node}, spec: {unschedulable: true, podCIDRs: %s}}`
	list, _ := json.Marshal(ranges)
	// Run reports an API server that stores nothing.
	_, _ = admin.Send(ctx, http.MethodPost, nodes, fmt.Sprintf(node, list))
}

// Run sets the scene, and then runs the exercises side by side until each has a result, or ctx ends.
// If the scene cannot be set, that is the only outcome.
func Run(ctx context.Context, admin *kube.Client, exercises []Exercise) []Outcome {
	set := scene.run(ctx, admin)
	if set.Err != nil {
		return []Outcome{set}
	}
	outcomes := make([]Outcome, len(exercises))
	var running sync.WaitGroup
	for i, exercise := range exercises {
		running.Go(func() { outcomes[i] = exercise.run(ctx, admin) })
	}
	running.Wait()
	return append(outcomes, set)
}

func (e Exercise) run(ctx context.Context, admin *kube.Client) Outcome {
	began := time.Now()
	steps, tries := e.Steps, 0
	err := retry(ctx, pollInterval, func() error {
		tries++
		// A step may be refused at first, while the API server's caches lack what an earlier step has made.
		for len(steps) > 0 {
			_, err := admin.Send(ctx, steps[0].Verb, steps[0].Path, steps[0].Object)
			if err != nil && !apierrors.IsAlreadyExists(err) {
				return err
			}
			steps = steps[1:]
		}
		if e.Check == nil {
			return nil
		}
		return e.Check(ctx, admin)
	})
	return Outcome{Exercise: e, Err: err, Took: time.Since(began), Tries: tries}
}

// errNotSo is the error of a check whose request has worked. It has nothing to add to the exercise's own words.
var errNotSo = errors.New("it is not so")

// shows is a Check that reads a path.
func shows(path string, holds func(yamldoc.Node) bool) Check {
	return func(ctx context.Context, admin *kube.Client) error {
		object, err := admin.Send(ctx, http.MethodGet, path, "")
		switch {
		case apierrors.IsNotFound(err):
			return errNotSo
		case err != nil:
			return err
		case !holds(object):
			return errNotSo
		}
		return nil
	}
}

// has is a Check that an object has a value, or a list has an item, at the end of some keys.
func has(path string, keys ...string) Check {
	return shows(path, func(object yamldoc.Node) bool { return len(object.Get(keys...).Elements()) > 0 })
}

func isGone(path string) Check {
	return func(ctx context.Context, admin *kube.Client) error {
		err := admin.Touch(ctx, path)
		if apierrors.IsNotFound(err) {
			return nil
		}
		return cmp.Or(err, errNotSo)
	}
}

// String says what has failed, with the API server's own words if it gave any.
func (o Outcome) String() string {
	if o.Err == nil || errors.Is(o.Err, errNotSo) {
		return o.Otherwise
	}
	const longest = 300
	return o.Otherwise + " (" + finding.Clip(o.Err.Error(), longest) + ")"
}
