package gate

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

func stopped(_ context.Context, s Situation) Verdict {
	switch {
	case s.ServiceErr != nil:
		return closed("%v", s.ServiceErr).polled().forPerson()
	case s.Service.Stopped():
		return closed("%s is stopped, and the steward never starts it", s.Unit.Name).forPerson()
	}
	return Verdict{}
}

func writable(_ context.Context, s Situation) Verdict {
	for _, path := range append([]string{store.StateFile}, s.Paths...) {
		if err := s.FS.CheckWritable(path); err != nil {
			return closed("%v", err).polled().forPerson()
		}
	}
	if s.State.Unsaved != "" {
		return closed("the steward's state is not on the disk: %s", s.State.Unsaved).polled()
	}
	return Verdict{}
}

// settling waits for files to stand still: the first half of a policy is often a valid policy too.
func settling(_ context.Context, s Situation) Verdict {
	const quiet = 2 * time.Second
	if s.Locked {
		return Verdict{}
	}
	for _, path := range slices.Concat(s.InputFiles(), s.NamedFiles().Paths(rke2.Credentials), []string{policy.Path}) {
		if s.FS.BeingWritten(path) {
			return closed("%s is open for writing", path).until(s.Now.Add(time.Second))
		}
		if changed := s.Files.Stat(path).Changed; s.Unattended && !s.BeforeFirstStart() && s.Now.Sub(changed).Abs() < quiet {
			return closed("%s was saved a moment ago", path).until(changed.Add(quiet))
		}
	}
	return Verdict{}
}

func paused(_ context.Context, s Situation) Verdict {
	switch {
	case s.Paused != "":
		return closed("paused by %s; `rke2-steward resume` ends that", s.Paused).forPerson()
	case s.Cluster != nil && s.Cluster.Lock.Paused != "":
		return closed("the cluster was paused by %s; `rke2-steward resume --cluster` ends that", s.Cluster.Lock.Paused).forPerson()
	}
	return Verdict{}
}

func previewed(_ context.Context, s Situation) Verdict {
	if s.Unpreviewed != "" && (s.Up() || !s.Restart) {
		return closed("the cluster's workloads cannot be listed: %s", s.Unpreviewed).polled()
	}
	return Verdict{}
}

const stillGoverns = " (the settings in force govern the change that loosens them)"

func manual(_ context.Context, s Situation) Verdict {
	verdict := manualUnder(s, s.Node.Restart())
	if verdict.Reason != "" && s.Policy != nil && !s.Policy.Restart.Manual {
		verdict.Reason += stillGoverns
	}
	return verdict
}

func manualUnder(s Situation, restart restart.Rules) Verdict {
	if s.Unattended && restart.Manual {
		return closed("restart.mode is manual; run `rke2-steward apply`").forPerson()
	}
	return Verdict{}
}

// window needs both a window in force and one of the file's.
func window(_ context.Context, s Situation) Verdict {
	var verdict Verdict
	if inForce := s.RestartInForce(); inForce != nil {
		verdict = windowUnder(s, *inForce)
	}
	if verdict.Reason != "" && s.RestartLoosening() != "" {
		verdict.Reason += stillGoverns
		return verdict
	}
	return cmp.Or(windowUnder(s, s.Node.Restart()), verdict)
}

func windowUnder(s Situation, restart restart.Rules) Verdict {
	var next time.Time
	for _, window := range restart.Windows {
		if opens := window.Next(s.Now); next.IsZero() || opens.Before(next) {
			next = opens
		}
	}
	if next.After(s.Now) {
		return closed("the next window opens on %s", next.Format("Mon 2006-01-02 15:04 MST")).until(next)
	}
	return Verdict{}
}

// outage leaves it to a person when the cluster is to have no API for minutes. A window is a person's word too.
func outage(_ context.Context, s Situation) Verdict {
	restart := s.Node.Restart()
	if !s.Unattended || restart.Manual || len(restart.Windows) > 0 || !s.Cost.StopsClusterForMinutes() {
		return Verdict{}
	}
	return closed("a restart would take the only server's API away for %s; `rke2-steward plan` says why. "+
		"At a good time, run `rke2-steward apply`, or `restart` for your own edits; or set restart.windows", s.Cost.Outage()).forPerson()
}

func restarting(_ context.Context, s Situation) Verdict {
	if s.Up() && !s.Service.Running() {
		return closed("someone else's start or restart of %s is under way", s.Unit.Name).polled()
	}
	return Verdict{}
}

// unhealthy keeps a change from being blamed, and rolled back, for what was wrong before it.
func unhealthy(_ context.Context, s Situation) Verdict {
	if s.Unhealthy != "" && s.Service.Running() {
		return closed("the node is not healthy: %s", s.Unhealthy).polled()
	}
	return Verdict{}
}

func upgrade(_ context.Context, s Situation) Verdict {
	if unsafe := s.WritableByOthers(s.Unit.Binary); s.Unit.Binary != "" && unsafe != "" {
		return closed("others than root may write %[1]s, and a restart runs %[2]s as root; see that this is RKE2's own program, "+
			"and run `chown root %[1]s; chmod go-w %[1]s`", unsafe, s.Unit.Binary).forPerson()
	}
	running := s.Manifest.Version
	if s.Config.Text("kube-apiserver-image") != "" || !running.Known() {
		running = rke2.Version{}
		if s.Cluster != nil {
			running, _ = rke2.ParseVersion(s.Cluster.Self.Version)
		}
	}
	if s.Version.Differs(running) {
		return closed("RKE2 %s is installed and %s runs, so a restart would be an upgrade; do that yourself first", s.Version, running).forPerson()
	}
	return Verdict{}
}

func limit(_ context.Context, s Situation) Verdict { return limitUnder(s, s.Node.Restart()) }

func limitUnder(s Situation, restart restart.Rules) Verdict {
	if next, restarts := s.State.NextRestart(s.Now, restart.MaxPerHour); !next.IsZero() {
		return closed("%d changes have restarted RKE2 in the last hour, and restart.maxPerHour is %d", restarts, restart.MaxPerHour).until(next)
	}
	return Verdict{}
}

func backoff(_ context.Context, s Situation) Verdict {
	if last := s.State.Backoff; last.Work == string(s.Inputs) && last.Lasts(s.Now) {
		return closed("the last attempt was given up: %s", last.Reason).until(last.Until)
	}
	return Verdict{}
}
