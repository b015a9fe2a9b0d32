package prove

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// A component that answers /healthz may still do no work. These exercises look at the work.

// leasesAreRenewed waits until some controller manager, and some scheduler, has led since this node's own started.
// Each answers while it waits for the Lease, and meets most of its settings only once it has that.
func leasesAreRenewed(ctx context.Context, s Subject) Verdict {
	all := passed()
	for _, component := range auxiliaries(s) {
		// auxiliariesHealthy has judged a component that is down.
		process, err := s.target.ProcessOf(component.Name)
		if err == nil && !s.Undoing && electsLeader(component, process.Flags) {
			all.add(leaseIsRenewed(ctx, s, component, process))
		}
	}
	return all
}

// electsLeader is false for a scheduler with a config file, which may name any Lease.
func electsLeader(component rke2.Component, flags rke2.Flags) bool {
	return component.Name != rke2.KubeProxy && !flags.Last("leader-elect").IsOff() && !flags.Has("config")
}

func leaseIsRenewed(ctx context.Context, s Subject, component rke2.Component, process rke2.Process) Verdict {
	const (
		// A leader that exits on its settings does so within a second.
		leastTerm = 2 * time.Second
		// patience lets a few leaders come and go. The times on a Lease are by its holder's clock, so lateness alone fails nothing.
		patience = 2 * time.Minute
	)
	namespace := cmp.Or(process.Flags.Last("leader-elect-resource-namespace").Value, "kube-system")
	name := cmp.Or(process.Flags.Last("leader-elect-resource-name").Value, string(component.Name))
	term, err := s.client.Local().Term(ctx, namespace, name)

	isCurrent := term.Renewed.After(process.SurelyStarted()) && s.Now.Sub(term.Renewed) < patience
	hasLasted := term.Renewed.Sub(term.Began) >= leastTerm
	if err == nil && isCurrent && hasLasted {
		return passed(fmt.Sprintf("the Lease of %s is being renewed", component.Title))
	}
	if s.Now.Sub(process.Started) > patience {
		return doubtful(Doubt{
			Cause:  fmt.Sprintf("no server renews the Lease of %s", component.Title),
			Detail: "Lease " + namespace + "/" + name,
			Effect: "Its work may not be done anywhere in the cluster.",
			Fix:    fmt.Sprintf("read the log of %s on each server, and compare their clocks", component.Name),
		})
	}
	found := verdict(Pending, "the Lease of %s is not being renewed yet", component.Title)
	found.About = component.Name
	return found
}

// readAnyLog reads the log of one of this node's static pods. Any of them may just be being replaced.
func readAnyLog(ctx context.Context, s Subject) error {
	const patience = 5 * time.Second
	ctx, cancel := s.target.WithTimeout(ctx, patience)
	defer cancel()

	var first error
	for _, name := range []rke2.Program{rke2.Scheduler, rke2.KubeProxy, rke2.KubeAPIServer} {
		if !s.Runs(name) {
			continue
		}
		err := s.client.Local().TouchLog(ctx, "kube-system", string(name)+"-"+s.Name)
		if err == nil {
			return nil
		}
		first = cmp.Or(first, err)
	}
	return first
}

// servesLogs shows that the API server still reaches the kubelet, as `kubectl logs` and `exec` need.
func servesLogs(ctx context.Context, s Subject) Verdict {
	// RKE2's tunnel to the kubelet comes back some seconds after the rest.
	const tunnelIsBack = time.Minute
	if !s.Before.ServesLogs || s.Undoing {
		return passed()
	}
	err := readAnyLog(ctx, s)
	process, _ := s.target.ProcessOf(rke2.KubeAPIServer) // api-server-runs has found it.
	switch {
	case err == nil:
		return passed("the API server serves a pod's log, as it did before")
	case s.Now.Sub(process.Started) < tunnelIsBack || s.Now.Sub(s.Service.Started) < tunnelIsBack:
		return verdict(Pending, "`kubectl logs` does not work yet: %v", err)
	}
	return verdict(Wrong, "`kubectl logs` worked before the change, and now fails: %v", err)
}
