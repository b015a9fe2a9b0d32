// Package rehearse starts the node's own binaries with the settings that a change would give them, while the live
// ones go on serving. First each judges its settings by itself, in a sandbox. Then the control plane runs as a whole, as a twin.
package rehearse

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// The results of a rehearsal.
const (
	Passed store.RehearsalResult = "passed"
	Failed store.RehearsalResult = "failed"
	// Harmful means that everything starts, and that the change has Effects.
	Harmful     store.RehearsalResult = "harmful"
	Unavailable store.RehearsalResult = "unavailable"
)

// What can make a rehearsal unavailable. docs/reference/rehearsal.md says what each means.
const (
	NoProcess     store.Obstacle = "no-process"
	ProcessHidden store.Obstacle = "process-hidden"
	OtherRelease  store.Obstacle = "other-release"
	NoSandbox     store.Obstacle = "sandbox"
	SELinux       store.Obstacle = "selinux"
	LiveFlagsFail store.Obstacle = "live-flags-fail"
	LowMemory     store.Obstacle = "low-memory"
	TwinStalls    store.Obstacle = "twin-stalls"
	NoTwin        store.Obstacle = "no-twin"
)

// Run rehearses each component whose inputs in after are not those that it runs with. loaded is the node as RKE2
// started on it. The API server, or else the kubelet, is always rehearsed, so that every run shows whether a rehearsal can run.
func Run(ctx context.Context, after, loaded *rke2.Snapshot) store.Rehearsal {
	if running := after.RunningVersion(); after.Version.Differs(running) {
		return unavailable("", OtherRelease, "the binaries that run are of %s, not of %s", running, after.Version)
	}
	candidates, results := choose(after, loaded)
	var changed []trial
	for _, candidate := range candidates {
		defer candidate.changed.program.Close()
		changed = append(changed, candidate.changed)
	}

	var refused []candidate
	var live []trial
	for i, outcome := range runAll(ctx, changed) {
		candidate := candidates[i]
		if outcome.refusal == "" {
			results = append(results, outcome.result(candidate.Name))
			continue
		}
		candidate.refusal = outcome.refusal
		refused, live = append(refused, candidate), append(live, candidate.live)
	}
	// What is live must pass, or the fault may be the rehearsal's.
	for i, outcome := range runAll(ctx, live) {
		results = append(results, refused[i].verdict(outcome))
	}

	result := summary(results, after.RunningVersion())
	if result.Result == Passed && !slices.ContainsFunc(candidates, candidate.hasChanged) {
		result.Detail = fmt.Sprintf("%s %s accepts its flags, and no component's own settings have changed", candidates[0].Name, after.RunningVersion())
	}
	if result.Result != Failed && result.Cause != LiveFlagsFail && changesControlPlane(candidates) {
		result = withTwin(result, tryOnTwin(ctx, after, loaded))
	}
	result.Detail = after.Config.Redact(result.Detail)
	return result
}

func unavailable(name rke2.Program, cause store.Obstacle, format string, args ...any) store.Rehearsal {
	return store.Rehearsal{Result: Unavailable, Component: string(name), Cause: cause, Detail: fmt.Sprintf(format, args...)}
}

// result is for a trial that the component has not refused.
func (o outcome) result(name rke2.Program) store.Rehearsal {
	switch {
	case o.err != nil && selinuxEnforces():
		return unavailable(name, SELinux, "%s: %v; SELinux is enforcing", name, o.err)
	case o.err != nil:
		return unavailable(name, NoSandbox, "%s: %v", name, o.err)
	}
	return store.Rehearsal{Result: Passed, Component: string(name)}
}

// verdict is for a component that has refused the change, given what it made of the settings that are live.
func (c candidate) verdict(live outcome) store.Rehearsal {
	if live.err != nil {
		return live.result(c.Name)
	}
	result := store.Rehearsal{Result: Failed, Component: string(c.Name), Detail: c.refusal}
	if live.refusal != "" {
		result = unavailable(c.Name, LiveFlagsFail, "the flags that it runs with now fail it too: %s: %s", c.Name, live.refusal)
	}
	result.Place = blame(c.refusal, c.suspects)
	return result
}

// summary is the worst of the components' results. Of those that could not run, one that hides a refusal comes first.
func summary(results []store.Rehearsal, version rke2.Version) store.Rehearsal {
	for _, isWorst := range []func(store.Rehearsal) bool{
		func(one store.Rehearsal) bool { return one.Result == Failed },
		func(one store.Rehearsal) bool { return one.Cause == LiveFlagsFail },
		func(one store.Rehearsal) bool { return one.Result == Unavailable },
	} {
		if i := slices.IndexFunc(results, isWorst); i >= 0 {
			return results[i]
		}
	}
	var names []string
	for _, one := range results {
		names = append(names, one.Component)
	}
	if len(names) == 1 {
		return store.Rehearsal{Result: Passed, Detail: fmt.Sprintf("%s %s accepts the new flags", names[0], version)}
	}
	return store.Rehearsal{Result: Passed, Detail: fmt.Sprintf("%s of %s accept the new flags", strings.Join(names, ", "), version)}
}

func changesControlPlane(candidates []candidate) bool {
	return slices.ContainsFunc(candidates, func(c candidate) bool { return slices.Contains(controlPlane, c.Name) && c.hasChanged() })
}

// withTwin joins the result of the components by themselves, of which none has refused, with that of the twin.
func withTwin(alone, twin store.Rehearsal) store.Rehearsal {
	hasFoundFault := twin.Result == Failed || twin.Result == Harmful
	switch {
	case hasFoundFault:
		return twin
	case alone.Result == Unavailable:
		return alone
	case twin.Result == Unavailable:
		return twin
	}
	alone.Detail += "; " + twin.Detail
	return alone
}
