package change

import (
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

const (
	// Rescan makes up for what no event tells of, such as a file on NFS or a sysctl.
	Rescan = 5 * time.Minute
	// What must be polled for is asked after firstPoll, and then less often, up to LastPoll.
	firstPoll, LastPoll = 500 * time.Millisecond, 30 * time.Second
	// startingPoll is the longest while RKE2 starts, since a new cluster's system namespaces cannot wait.
	startingPoll = 2 * time.Second
)

// Schedule is the daemon's pause after a pass.
type Schedule struct {
	// Delay is how long to wait if nothing happens.
	Delay time.Duration
	// polls counts the pauses in a row that were for polling.
	polls int
}

// After returns the schedule after one more pass. It is pure. The jitter, from 0 to 1, shortens a poll by up to half,
// so that nodes that wait for one thing do not all come back at once.
func (s Schedule) After(outcome Outcome, err error, now time.Time, jitter float64) Schedule {
	poll := store.Doubling{First: firstPoll, Longest: LastPoll}.After(s.polls)
	next := Schedule{Delay: poll - time.Duration(jitter*float64(poll/2)), polls: s.polls + 1}
	switch {
	case outcome.Busy:
		// A command that is killed or suspended leaves no event, only its journal.
		return Schedule{Delay: firstPoll, polls: s.polls}
	case err != nil:
		return next
	case !outcome.Status.Poll:
		next = Schedule{Delay: Rescan}
	case outcome.Status.State == status.Starting:
		next.Delay = min(next.Delay, startingPoll)
	}
	for _, deadline := range outcome.Status.Deadlines {
		next.Delay = min(next.Delay, deadline.Sub(now))
	}
	return next
}

// Watched lists the files and folders whose change is a reason for another pass, as this machine names them.
func (e *Engine) Watched() []string {
	paths := []string{rke2.ConfigDir, policy.Path, store.Dir}
	for _, unit := range []string{rke2.ServerUnit, rke2.AgentUnit} {
		// systemd renews this link at each start, which spares us every signal about every unit.
		paths = append(paths, "/run/systemd/units/invocation:"+unit, "/etc/systemd/system/"+unit+".d")
	}
	paths = append(paths, e.inputs...)
	for i, path := range paths {
		paths[i] = e.Observer.FS.Outside(path)
	}
	return paths
}

// inputsOf lists the files that have been read to assess a node, and those that would count if they were there.
func inputsOf(node *rke2.Snapshot) []string {
	paths := append(node.InputFiles(), node.Base.DropInDir(), node.Base.ManifestDir())
	paths = slices.Concat(paths, node.Base.FoundPlaces(), certs.Folders(node))
	paths = append(paths, node.Base.AutoDeployDir(), node.Base.ContainerdPath("config.toml"))
	for _, file := range node.Files.Files() {
		if strings.HasPrefix(file.Path, "/") && !strings.HasPrefix(file.Path, "/proc/") {
			paths = append(paths, file.Path)
		}
	}
	if strings.HasSuffix(node.Unit.Binary, "/rke2") {
		paths = append(paths, node.Unit.Binary)
	}
	return paths
}
