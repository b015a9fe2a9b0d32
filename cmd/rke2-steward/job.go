package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/show/terminal"
)

// job is a command that changes the node: it runs the engine until the request is done or refused, or has waited long enough.
type job struct {
	*app
	intent change.Intent
	// cluster says that every node is to be asked.
	cluster bool
	// These go with it.
	scope                  fleet.Scope
	overwrite, onlyPending bool
}

type jobReport struct {
	Changed bool `json:"changed"`
	// Installed says whether the file of -f is now the policy.
	Installed  *bool               `json:"installed,omitempty"`
	Protection []protection.Change `json:"protection,omitempty"`
	*status.Status
	Events []store.Event `json:"events"`
}

func (j *job) addFlags(command *cobra.Command) {
	command.Flags().BoolVar(&j.intent.Accept, "accept", false, "accept, this once, the risks of the policy and config as they are now")
	command.Flags().BoolVar(&j.intent.Force, "force", false, "do not wait for the window, a pause, the lock or other servers; it names what it skips")
	command.Flags().DurationVar(&j.intent.Patience, "timeout", 10*time.Minute, "how long to wait for this node's turn")
}

func (j *job) run(ctx context.Context, kind store.Kind) error {
	j.intent.Kind, j.intent.By = kind, who()
	j.awaitNode()
	flush := j.printMessages()
	outcome, err := j.engine.Run(ctx, j.intent)
	flush()
	if err != nil {
		return err
	}
	result := jobReport{Changed: outcome.Changed, Protection: outcome.Protection, Status: outcome.Status, Events: outcome.Events}
	if j.intent.Draft != nil {
		result.Installed = &outcome.DraftInstalled
	}
	return report(j.app, result, func() { j.printOutcome(outcome) }, exitFor(outcome.Ending))
}

// printMessages prints from a goroutine of its own, so that a pager or Ctrl-S cannot hold a rollback up.
func (j *job) printMessages() (flush func()) {
	out := j.progressWriter()
	const backlog = 1000 // many times what a change says
	messages := make(chan change.Message, backlog)
	j.engine.Say = func(message change.Message) {
		select {
		case messages <- message:
		default:
		}
	}
	var printer sync.WaitGroup
	printer.Go(func() {
		for message := range messages {
			if j.isVerbose || !message.IsDetail {
				j.told.news(message.Detail)
				printMessage(out, message)
			}
		}
	})
	return func() {
		close(messages)
		printer.Wait()
	}
}

func printMessage(out *terminal.Stream, message change.Message) {
	if message.Protection != nil {
		printProtection(out, message.Protection)
		return
	}
	colour := terminal.Green
	switch {
	case message.Trouble:
		colour = terminal.Yellow
	case message.Name == "wait":
		colour = terminal.Plain
	}
	rest := " " + finding.Printable(message.Detail)
	if message.Took > 0 {
		rest = fmt.Sprintf("%-63s %5.1fs", rest, message.Took.Seconds())
	}
	out.Paint(colour, fmt.Sprintf("%-9s", message.Name))
	fmt.Fprintln(out, rest)
}

func exitFor(result change.Ending) error {
	if result == change.StillWaiting {
		return exitWaiting
	}
	return failedIf(result == change.Failed)
}

func (a *app) applyCommand() *cobra.Command {
	var file string
	job := &job{app: a}
	command := &cobra.Command{
		Use: "apply", Short: "Make the policy live now, showing each step", Args: fileGoesWithFlag,
		Long: `Make the policy live: check it, rehearse it, wait for this node's turn, restart RKE2
if that is needed, and prove the result. If the proof fails, the change is rolled back.

With --root, and before RKE2's first start, it only puts the files in place.

With -f and --cluster, every node checks and rehearses FILE. Unless one refuses it, they
all install it, and restart in turn if they have to. With --cluster alone, every node that
has this server's policy in its own file applies it.`,
		Example: "  rke2-steward apply -f steward.yaml\n  rke2-steward apply --retry\n  rke2-steward apply -f steward.yaml --cluster --first worker-1",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if job.intent.Draft, err = readDraft(file); err != nil {
				return err
			}
			if job.cluster && file != "" {
				return job.deliver(command, false)
			}
			if job.cluster {
				return job.askCluster(command, store.Apply)
			}
			return job.run(command.Context(), store.Apply)
		},
	}
	command.Flags().StringVarP(&file, "file", "f", "", "install `FILE` as the policy, unless it would be refused")
	command.Flags().BoolVar(&job.intent.Retry, "retry", false, "try a policy again that was rolled back, here or on another node")
	job.addFlags(command)
	job.addClusterFlags(command)
	job.addOverwriteFlag(command)
	return command
}

func (a *app) restartCommand() *cobra.Command {
	job := &job{app: a}
	var isDryRun bool
	command := &cobra.Command{
		Use: "restart", Short: "Restart RKE2 safely, to load your own edits of its config", Args: cobra.NoArgs,
		Long: `Restart RKE2 with the same checks, rehearsal, turn and proof as a change of policy.
If the node does not come back, your edits are set aside and the last proven files restored.
The daemon does the same if a component exits in the next five minutes.

A restart also renews the certificates that are near their end, or past it.

With --cluster, the servers restart one at a time and then the workers, until one fails.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if isDryRun && (job.cluster || job.intent.Force) {
				return usageError{errors.New("--dry-run is for this node alone, and shows what it would wait for; leave out --cluster and --force")}
			}
			if job.cluster {
				return job.askCluster(command, store.Restart)
			}
			if err := a.needLive("restart"); err != nil {
				return err
			}
			if isDryRun {
				return job.planRestart(command.Context())
			}
			return job.run(command.Context(), store.Restart)
		},
	}
	command.Flags().BoolVar(&isDryRun, "dry-run", false, "only show and rehearse what the restart would load, start anew and refuse")
	command.Flags().BoolVar(&job.onlyPending, "pending", false, "with --cluster, pass over the nodes that have nothing to load")
	job.addFlags(command)
	job.addClusterFlags(command)
	return command
}

func (j *job) planRestart(ctx context.Context) error {
	j.awaitNode()
	found, err := j.engine.PlanRestart(ctx, store.Ask{Kind: store.Restart, By: who(), Accept: j.intent.Accept})
	if err != nil {
		return err
	}
	planned := planReportOf(found)
	return report(j.app, planned, planned.print, failedIf(planned.Findings.HasErrors()))
}

func (a *app) releaseCommand() *cobra.Command {
	job := &job{app: a}
	command := &cobra.Command{
		Use: "release", Short: "Remove all that the steward added, and only that", Args: cobra.NoArgs,
		Long: `Remove the block, the rendered files and the cluster's objects, through the same checks
and safe restart as any change. Shared objects go with the last server that needs them.

steward.yaml and any audit log stay, and the daemon puts nothing back until the next "apply".
With --cluster, every node does so in turn. Each then needs its own "apply" to come back.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if job.cluster {
				return job.askCluster(command, store.Release)
			}
			return job.run(command.Context(), store.Release)
		},
	}
	command.Flags().BoolVar(&job.intent.Keep, "keep", false, "leave what is in force as plain RKE2 config, with no restart")
	job.addFlags(command)
	job.addClusterFlags(command)
	return command
}
