package rehearse

import (
	"errors"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// candidate is a component that is to be rehearsed.
type candidate struct {
	rke2.Component
	// changed has the settings of the change, and live those that the component runs with.
	changed, live trial
	// changedFlags and liveFlags are as RKE2 passes them, before a trial alters any.
	changedFlags, liveFlags rke2.Flags
	suspects                []suspect
	refusal                 string
}

// choose returns the components to rehearse, and a result for each that should be rehearsed and cannot be.
// The caller closes each candidate's program.
func choose(after, loaded *rke2.Snapshot) (candidates []candidate, absent []store.Rehearsal) {
	always := rke2.Kubelet
	if after.Runs(rke2.KubeAPIServer) {
		always = rke2.KubeAPIServer
	}
	for _, component := range after.Components() {
		process, err := after.ProcessOf(component.Name)
		var candidate candidate
		if err == nil {
			candidate = candidateOf(component, process, after, loaded)
			if component.Name != always && !candidate.hasChanged() {
				continue
			}
			candidate.changed.program, err = after.OpenProgram(component.Name)
			candidate.live.program = candidate.changed.program
		}
		if err == nil {
			candidates = append(candidates, candidate)
			continue
		}
		hasItems := len(after.Config.Given(component.ArgKey)) > 0
		switch {
		case component.Name != always && (!hasItems || after.IsTurnedOffByServers(component)):
		case errors.Is(err, rke2.ErrHidden):
			absent = append(absent, unavailable(component.Name, ProcessHidden, "%v", err))
		case errors.Is(err, rke2.ErrNoProcess):
			absent = append(absent, unavailable(component.Name, NoProcess, "no %s runs here to take the binary from", component.Name))
		default:
			absent = append(absent, unavailable(component.Name, NoProcess, "it is not known which process is %s, since %v", component.Name, err))
		}
	}
	return candidates, absent
}

func (c candidate) hasChanged() bool { return len(c.suspects) > 0 || !c.changed.sameAs(c.live) }

func candidateOf(component rke2.Component, process rke2.Process, after, loaded *rke2.Snapshot) candidate {
	c := candidate{Component: component}
	if component.Name == rke2.Etcd {
		c.changed, c.live, c.suspects = etcdTrials(after, loaded)
		return c
	}
	flagsOf := func(node *rke2.Snapshot) rke2.Flags {
		if component.Name == rke2.KubeAPIServer {
			return node.WholeAPIServer(node.Config, loaded.Config).Flags
		}
		return process.Flags.Replacing(loaded.ItemsOf(component), node.ItemsOf(component))
	}
	c.changedFlags = flagsOf(after)
	c.liveFlags = asRunning(flagsOf(loaded), process)
	c.changed = trialOf(component, process, after, loaded, c.changedFlags)
	c.live = trialOf(component, process, loaded, loaded, c.liveFlags)
	c.suspects = slices.Concat(newItems(c.changedFlags, process), editedFiles(component, process, after, loaded))
	return c
}

// isNew reports whether a flag is an item of the operator's that the process was not started with.
func isNew(flag rke2.Flag, process rke2.Process) bool {
	return flag.File != "" && !slices.Contains(process.Flags.All(flag.Name).Values(), flag.Value)
}

// asRunning takes back the items that the process does not have. There are such where the steward never saw the
// config that RKE2 started on, and has only the edited one to go by.
func asRunning(flags rke2.Flags, process rke2.Process) rke2.Flags {
	running := slices.Clone(flags)
	for _, item := range flags {
		if isNew(item, process) {
			running = append(running.Without(item.Name), process.Flags.All(item.Name)...)
		}
	}
	return running
}
