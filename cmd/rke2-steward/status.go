package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func (a *app) statusCommand() *cobra.Command {
	var cluster, verify, wait bool
	var timeout time.Duration
	command := &cobra.Command{
		Use: "status", Short: "Show what the node enforces, what waits and why, and when its certificates expire", Args: cobra.NoArgs,
		Long: `Show what the node enforces, what waits and why.

--cluster --wait follows a rollout to its end. It exits 0 when every node is live on its
current file, 1 when a node has failed, is halted or needs a person, and 3 on the timeout.`,
		Example: "  rke2-steward status\n  rke2-steward status --cluster --wait --timeout 30m",
		RunE: func(command *cobra.Command, _ []string) error {
			switch {
			case wait && (!cluster || verify):
				return usageError{errors.New("--wait goes with --cluster alone; on one node, `rke2-steward apply` waits")}
			case cluster && verify:
				return usageError{errors.New("--verify proves only the node that it runs on; run it on each server, without --cluster")}
			case !wait && command.Flags().Changed("timeout"):
				return usageError{errors.New("--timeout is for --cluster --wait")}
			case wait:
				return a.awaitRollout(command.Context(), timeout)
			case verify:
				return a.verify(command.Context())
			case cluster:
				return a.clusterStatus(command.Context())
			}
			a.awaitNode()
			found, err := a.engine.Look(command.Context())
			if err != nil {
				return err
			}
			now := a.statusReportOf(command.Context(), found)
			result := change.EndingOf(now.Status)
			if now.State == status.Held && found.Node.State.HeldFor(store.PolicyFailed) {
				result = change.Failed
			}
			return report(a, now, func() { a.printStatus(now) }, exitFor(result))
		},
	}
	command.Flags().BoolVar(&cluster, "cluster", false, "show every node, and the cluster's lock (on a server)")
	command.Flags().BoolVar(&wait, "wait", false, "with --cluster, wait until the rollout has ended")
	command.Flags().DurationVar(&timeout, "timeout", clusterTimeout, "how long --wait waits")
	command.Flags().BoolVar(&verify, "verify", false, "send the proof's requests now, and print the evidence")
	return command
}

type statusReport struct {
	*status.Status
	Enforces inspect.Enforcement `json:"enforces"`
	Next     string              `json:"next"`

	isDaemonStopped bool
}

func (a *app) statusReportOf(ctx context.Context, found *status.Assessment) statusReport {
	now := statusReport{Status: found.Status(), Enforces: a.enforcement(found.Node), isDaemonStopped: a.isDaemonStopped(ctx)}
	now.Next = a.nextAfterStatus(found.Node, now.Status, now.isDaemonStopped)
	return now
}

// isDaemonStopped is false for a tree, and where systemd does not say.
func (a *app) isDaemonStopped(ctx context.Context) bool {
	if !a.isLive() {
		return false
	}
	daemon, err := systemd.Look(ctx, "rke2-steward.service")
	return err == nil && daemon.Stopped()
}

func (a *app) printStatus(now statusReport) {
	// In an outage the cause comes first.
	isDown := now.State == status.Broken || now.State == status.Stuck
	if !isDown || a.isVerbose {
		a.printEnforcement(now.Enforces)
	}
	rows := [][]string{{"State", a.told.news(now.Line())}, {"Node", fmt.Sprintf("%s, RKE2 %s", now.Role, now.RKE2)}}
	add := func(name, value string, show bool) {
		if show {
			rows = append(rows, []string{name, a.told.news(value)})
		}
	}
	add("Policy", string(now.Live), now.Live != "")
	add("In the file", "policy "+string(now.Policy)+", which is not in force", now.Policy != "" && now.Policy != now.Live)
	needsRevision := a.isVerbose || now.Live == "" || now.Running != now.Revision
	add("Revision", now.Revision.Name()+", in "+now.BlockFile, now.Revision != "" && needsRevision)
	add("Running", "revision "+now.Running.Name(), now.Running != now.Revision)
	add("Wanted", "revision "+now.Wanted.Name(), now.Wanted != now.Revision && a.isVerbose)
	add("Change began", stamp(now.Began), !now.Began.IsZero())
	add("Proven", stamp(now.Proven), !now.Proven.IsZero() && !isDown)
	add("On probation", "a component's exit still rolls the change back, until "+stamp(now.ProbationEnds), !now.ProbationEnds.IsZero() && !isDown)
	add("Paused", "yes", now.Paused)
	add("Config", "restart pending", now.RestartPending)
	if start := now.NextStart; start != nil {
		add("Next start", describeNextStart(*start, now.Findings), true)
	}
	if now.Certificates != nil {
		add("Certificates", now.Certificates.String(), true)
		for _, one := range now.Certificates.All {
			add("  "+string(one.Name), clock.Date(one.Expires), a.isVerbose)
		}
	}
	for _, wait := range now.Waits {
		add("Waits for", string(wait.Gate)+": "+wait.Reason, true)
	}
	if rehearsal := now.Rehearsal; rehearsal != nil {
		add("Rehearsal", string(rehearsal.Result)+": "+rehearsal.Detail, true)
	}
	if last := now.Last; last != nil {
		add("Last change", stamp(last.Time)+", "+status.Describe(*last), true)
	}
	add("Daemon", "not running, so only commands change anything", now.isDaemonStopped)
	printTable(rows)
	fmt.Fprintln(stdout)
	// The row State has that cause, and the next step its fix.
	printFindings(slices.DeleteFunc(slices.Clone(now.Findings), func(found finding.Finding) bool {
		return found.Code == finding.NodeBroken && found.Message == now.Reason && strings.HasPrefix(now.Next, found.Fix)
	}))
	printNext(now.Next)
}

// describeNextStart leaves the cause to the finding that has it.
func describeNextStart(start kube.NextStart, findings finding.List) string {
	isCause := func(found finding.Finding) bool { return strings.HasSuffix(start.Cause, found.Message) }
	if slices.ContainsFunc(findings, isCause) {
		return string(start.Result) + ", for the reason below"
	}
	return string(start.Result) + ": " + start.Cause
}
