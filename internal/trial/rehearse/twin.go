package rehearse

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

const (
	// startPatience is for the API server. One whose start hook fails takes 30 s to exit.
	startPatience = 75 * time.Second
	// The exercises get a multiple of the time that the API server took, since that shows how busy the node is.
	leastPatience, mostPatience = 12 * time.Second, 60 * time.Second
	patiencePerStart            = 4
	slowAllowance               = 10 * time.Second
)

// tryOnTwin runs the control plane with a change. If anything fails there, it runs the one in force too, and compares the two.
func tryOnTwin(ctx context.Context, after, loaded *rke2.Snapshot) store.Rehearsal {
	if reason := whyNoTwin(after, loaded); reason != "" {
		return store.Rehearsal{Result: Passed, Detail: "no twin was tried, since " + reason}
	}
	if reason := whyNoRoom(); reason != "" {
		return unavailable("", LowMemory, "no twin was started, since %s", reason)
	}
	both, err := planesOf(after, loaded)
	defer both.close()
	if err != nil {
		return unavailable("", NoProcess, "no twin was started, since %v", err)
	}
	ctx, cancel := context.WithTimeout(ctx, twinLimit)
	defer cancel()

	changed := runPlane(ctx, both.changed, append(both.exercises(), policyHolds))
	var live run
	if changed.needsComparison() {
		live = runPlane(ctx, both.live, changed.worthRepeating())
	}
	if ctx.Err() != nil {
		return unavailable("", TwinStalls, "the twin has not finished within %s", twinLimit)
	}
	return both.compare(changed, live)
}

func whyNoRoom() string {
	if free, isKnown := freeMemory(); isKnown && free < twinMemory {
		return fmt.Sprintf("it may take %d MiB of memory, and %d MiB are free", twinMemory/mebibyte, free/mebibyte)
	}
	return ""
}

// run is what became of one twin.
type run struct {
	// err is what kept the twin from being started.
	err  error
	exit *exit
	// outcomes begin with the API server's readiness.
	outcomes []outcomeWithin
}

// outcomeWithin is an outcome, and the time that its exercise was given.
type outcomeWithin struct {
	twin.Outcome
	patience time.Duration
}

func (r run) failures() []outcomeWithin {
	return slices.DeleteFunc(slices.Clone(r.outcomes), func(one outcomeWithin) bool { return one.Err == nil })
}

func (r run) needsComparison() bool {
	if r.exit != nil {
		return r.exit.words != "" && r.exit.name != rke2.Etcd
	}
	return r.err == nil && len(r.failures()) > 0
}

// worthRepeating are the exercises that have failed, other than those that every twin begins with.
func (r run) worthRepeating() []twin.Exercise {
	var exercises []twin.Exercise
	for _, failure := range r.failures() {
		isCutShort := r.exit != nil && failure.IsSlow
		if !failure.IsPreliminary && !isCutShort {
			exercises = append(exercises, failure.Exercise)
		}
	}
	return exercises
}

// policyHolds is given its Check once the twin runs.
var policyHolds = twin.Exercise{Name: "policy", Kind: twin.Vital, Otherwise: "the API server does not do what its config says"}

// onPlane starts a plane's etcd and API server. Once those are ready, work goes on with the result.
func onPlane(ctx context.Context, p plane, work func(e *enclosure, admin *kube.Client, result *run)) run {
	config, err := adminCredentials(p.config)
	if err != nil {
		return run{err: err}
	}
	e, err := openEnclosure(ctx)
	defer e.close(ctx)
	if err == nil {
		err = e.start(ctx, p, rke2.Etcd, rke2.KubeAPIServer)
	}
	if err != nil {
		return run{err: err}
	}
	admin := kube.NewClientThrough(e.door.Dial, config)
	defer admin.Close()

	var result run
	var ready twin.Outcome
	result.exit = e.while(ctx, startPatience, func(ctx context.Context) { ready = twin.AwaitReady(ctx, admin) })
	result.outcomes = []outcomeWithin{{ready, startPatience}}
	if result.exit == nil && ready.Err == nil {
		work(e, admin, &result)
	}
	return result
}

func runPlane(ctx context.Context, p plane, exercises []twin.Exercise) run {
	return onPlane(ctx, p, func(e *enclosure, admin *kube.Client, result *run) {
		twin.AddOlderNode(ctx, admin, p.givenRanges)
		// As in RKE2, these two start once the API server is ready.
		if result.err = e.start(ctx, p, rke2.ControllerManager, rke2.Scheduler); result.err == nil {
			result.exercise(ctx, p, e, admin, exercises)
		}
	})
}

func (r *run) exercise(ctx context.Context, p plane, e *enclosure, admin *kube.Client, exercises []twin.Exercise) {
	ready := r.outcomes[0]
	exercises = slices.Clone(exercises)
	for i, exercise := range exercises {
		if exercise.Name == policyHolds.Name {
			exercises[i].Check = p.expectationsHold(e.rootOf(rke2.KubeAPIServer))
		}
	}
	patience := min(max(patiencePerStart*ready.Took, leastPatience), mostPatience)
	if slices.ContainsFunc(exercises, func(exercise twin.Exercise) bool { return exercise.IsSlow }) {
		patience += slowAllowance
	}
	r.exit = e.while(ctx, patience, func(ctx context.Context) {
		for _, outcome := range twin.Run(ctx, admin, exercises) {
			r.outcomes = append(r.outcomes, outcomeWithin{outcome, patience})
		}
	})
}

func adminCredentials(node *rke2.Snapshot) (*tls.Config, error) {
	read := func(name string) []byte {
		return node.Files.Head(node.Base.DataPath("server/tls/"+name), hostfs.MaxFileSize)
	}
	config, err := kube.TLSConfig(read("server-ca.crt"), read("client-admin.crt"), read("client-admin.key"))
	if err != nil {
		return nil, fmt.Errorf("the administrator's certificate cannot be used: %w", err)
	}
	return config, nil
}

// expectationsHold is the live proof's own test of admission, anonymous requests and the audit log. No other Check reads the node's files.
func (p plane) expectationsHold(root string) twin.Check {
	return func(ctx context.Context, admin *kube.Client) error {
		target := prove.Twin{Config: p.config, Flags: p.trials[rke2.KubeAPIServer].flags, Admin: admin, Node: twin.Node, Root: root}
		if verdict := prove.OnTwin(ctx, target, policy.Sections.Expect(p.config)); !verdict.Healthy() {
			return errors.New(verdict.Reason)
		}
		return nil
	}
}
