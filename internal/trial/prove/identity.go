package prove

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// unitSurvives fails an RKE2 that exits again and again. Unless a drop-in limits its starts, its unit never counts as failed.
func unitSurvives(ctx context.Context, s Subject) Verdict {
	const mostExits = 3 // a sound RKE2 may exit once or twice while etcd elects a leader
	if s.ServiceErr != nil {
		return verdict(Pending, "%v", s.ServiceErr)
	}
	if s.Service.PID != 0 || s.Service.Running() {
		return passed()
	}
	if s.Verified() && !s.Service.GaveUp { // it was ended while healthy, as an upgrade does
		return verdict(Pending, "systemd is starting RKE2 again")
	}
	words, found := rke2.LastError(s.target.Journal(ctx, s.Unit.Name))
	if !found {
		words = "see `journalctl -u " + s.Unit.Name + "`"
	}
	if s.Service.GaveUp {
		return exited(rke2.Supervisor, "systemd has given up starting RKE2: %s", words)
	}
	if exitsSince(s.State.Inputs, s.Service) >= mostExits {
		return exited(rke2.Supervisor, "RKE2 exits at every start: %s", words)
	}
	return verdict(Pending, "RKE2 is not running: %s", words)
}

// exitsSince counts how often a unit that is down has exited after its last healthy start. systemd
// counts restarts for as long as nobody restarts the unit by hand, which may be for years. A count that has
// begun anew and passed the old one gives too few, which only puts the verdict off by some seconds.
func exitsSince(healthy store.Inputs, unit systemd.Unit) int {
	if unit.Restarts > healthy.Restarts {
		return unit.Restarts - healthy.Restarts
	}
	return unit.Restarts + 1 // the count has begun anew
}

func unitActive(_ context.Context, s Subject) Verdict {
	if !s.Service.Running() {
		return verdict(Pending, "%s is still %s", s.Unit.Name, s.Service.State)
	}
	return passed(s.Unit.Name + " is active")
}

// clockSlack allows for the kernel, which takes file times from a clock that lags by a tick.
const clockSlack = 50 * time.Millisecond

// isOfThisStart reports whether the RKE2 that runs has written the manifest.
func (s Subject) isOfThisStart(manifest rke2.Manifest) bool {
	return manifest.Written.Add(clockSlack).After(s.Service.Started)
}

func manifestRewritten(_ context.Context, s Subject) Verdict {
	manifest := s.Manifest
	fresh := s.isOfThisStart(manifest) || !s.Version.Has(rke2.RewritesManifest) && s.Service.Running()
	if !manifest.Exists() || !fresh {
		return verdict(Pending, "RKE2 has not written the API server's manifest yet")
	}
	if s.Expect.AdmissionFile == "" {
		return passed()
	}
	if file := manifest.Flags.Last(rke2.FlagAdmissionFile).Value; file != s.Expect.AdmissionFile {
		return verdict(Wrong, "RKE2 gave the API server %s, not %s", file, s.Expect.AdmissionFile)
	}
	for _, arg := range s.Expect.Args {
		if !slices.Contains(manifest.Flags.Args(), arg) {
			return verdict(Wrong, "RKE2 did not give the API server %s", rke2.ParseFlag(arg, manifest.Doc.Place).Shown())
		}
	}
	return passed("RKE2 has written a manifest that names " + s.Expect.AdmissionFile)
}

func apiServerRuns(_ context.Context, s Subject) Verdict {
	process, runs := podRuns(s, rke2.ComponentNamed(rke2.KubeAPIServer), s.Manifest)
	runs.Started = process.Started
	return runs
}

// newAPIServerAnswers keeps a proof from passing while some requests still meet the old process, which goes on answering for a while.
func newAPIServerAnswers(ctx context.Context, s Subject) Verdict {
	const tolerance = 1500 * time.Millisecond // both sides work it out from a boot time in whole seconds
	process, err := s.target.ProcessOf(rke2.KubeAPIServer)
	if err != nil {
		return verdict(Pending, "%v", err)
	}
	if s.target.HasRival(process) {
		return verdict(Pending, "an earlier API server is still running beside the new one")
	}
	started, err := s.client.Local().StartTime(ctx)
	if err != nil {
		return verdict(Pending, "%v", err)
	} else if started.Sub(process.Started).Abs() > tolerance {
		return verdict(Pending, "the API server that answers is not the one that runs the manifest")
	}
	return passed("the API server that answers runs that manifest")
}

// hasNoRival finds a second API server on the port of a node that has started well, such as a copy that someone has run by hand.
func hasNoRival(_ context.Context, s Subject) Verdict {
	process, err := s.target.ProcessOf(rke2.KubeAPIServer)
	if err != nil || !s.Verified() || !s.target.HasRival(process) {
		return passed()
	}
	return doubtful(Doubt{
		Cause:  "a second API server shares this one's port",
		Detail: fmt.Sprintf("RKE2's own is process %d", process.PID),
		Effect: "Some requests meet the other one, which may admit what the policy refuses.",
		Fix:    "find it with `pgrep -a kube-apiserver`, and end it",
	})
}

func sameCluster(_ context.Context, s Subject) Verdict {
	switch {
	case s.Cluster == nil:
		return verdict(Pending, "%v", s.ClusterErr)
	case s.Before.Cluster != "" && s.Cluster.ID() != s.Before.Cluster:
		return verdict(Wrong, "the API server serves another cluster than before, or an empty one")
	}
	return passed()
}
