package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func (a *app) rollbackCommand() *cobra.Command {
	var dryRun bool
	job := &job{app: a}
	command := &cobra.Command{
		Use: "rollback [POLICY]", Short: "Go back, even with the API down", Args: cobra.MaximumNArgs(1),
		Long: `Go back. It waits for no window or pause, and needs no API server. A server that still
serves waits for its turn, unless --force is given. One that is down goes back at once.

With no POLICY, it undoes a change that is under way; or takes a broken node back to
its last proven state; or goes to the policy before this one, and further back each time.
A node that has broken on its last proven state goes back from its last change instead.
Edits of yours that it undoes are kept, and it says where.

POLICY is the beginning of a name from "history", or "none" for no block at all.

--last undoes the last change instead, whether that was of the policy or your own edit of
RKE2's config. It says what it takes away; --dry-run says only that.

With --cluster, every node leaves the policy that is in this server's file, or one that was
delivered since. A delivered file is taken back too. With a POLICY, every node goes to it.

The node is then "held": the policy that it left is not tried again until that changes,
or until "apply --retry".`,
		Example:           "  rke2-steward rollback --dry-run\n  rke2-steward rollback --last\n  rke2-steward rollback --cluster",
		ValidArgsFunction: firstArgument(a.earlierPolicies),
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 {
				job.intent.Revision = args[0]
			}
			if job.intent.Last && job.intent.Revision != "" {
				return usageError{errors.New("give --last or a POLICY, not both")}
			}
			if job.cluster {
				return job.askCluster(command, store.Rollback)
			}
			if dryRun {
				return job.previewRollback(command.Context())
			}
			return job.run(command.Context(), store.Rollback)
		},
	}
	command.Flags().BoolVar(&job.intent.Accept, "accept", false, "also restore cluster identity settings, such as token, server and data-dir")
	command.Flags().BoolVar(&job.intent.Last, "last", false, "undo the last change, be it of the policy or of your own files")
	command.Flags().BoolVar(&dryRun, "dry-run", false, "show what would be removed and restored, and change nothing")
	command.Flags().DurationVar(&job.intent.Patience, "timeout", 10*time.Minute, "how long to wait for this node's turn")
	command.Flags().BoolVar(&job.intent.Force, "force", false, "do not wait for this server's turn, although another may be down")
	job.addClusterFlags(command)
	return command
}

type rollbackPreview struct {
	Changed  bool                `json:"changed"`
	Restart  bool                `json:"restart"`
	Policy   deploy.PolicyDigest `json:"policy"`
	Revision deploy.Revision     `json:"revision"`
	Previous deploy.Revision     `json:"previous"`
	Effects  []string            `json:"effects"`
	Notes    []string            `json:"notes"`
}

func (j *job) previewRollback(ctx context.Context) error {
	j.intent.Kind, j.intent.By = store.Rollback, who()
	node, planned, err := j.engine.PlanRollback(ctx, j.intent)
	if err != nil {
		return err
	}
	preview := rollbackPreview{Effects: []string{}, Notes: []string{}}
	if journal := node.State.Journal; journal != nil {
		preview.Changed, preview.Restart = true, journal.Phase != store.Preparing && !journal.NoRestart
		preview.Policy = journal.From.Policy
		preview.Revision, preview.Previous = journal.From.Revision, journal.To.Revision
		preview.Effects = append(preview.Effects, "undoes the change in progress: "+status.DescribeChange(node.Machine, *journal))
		return report(j.app, preview, preview.print, nil)
	}
	preview.Changed, preview.Restart = planned.Changes() || len(planned.Restores) > 0, planned.Restart
	preview.Policy = planned.To.Policy
	preview.Revision, preview.Previous = planned.To.Revision, planned.From.Revision
	preview.Effects = append(preview.Effects, planned.Effects(node.Snapshot)...)
	preview.Notes = append(preview.Notes, planned.Notes...)
	if hint := planned.LikelierWish(node.Run); hint != "" && j.intent.IsPlainRollback() {
		preview.Notes = append(preview.Notes, hint)
	}
	return report(j.app, preview, preview.print, nil)
}

func (p rollbackPreview) print() {
	for _, effect := range p.Effects {
		printLine("undo      %s", effect)
	}
	for _, note := range p.Notes {
		printLine("note      %s", note)
	}
	switch {
	case !p.Changed:
		printLine("A rollback would change nothing.")
	case p.Restart:
		fmt.Fprintf(stdout, "RKE2 would restart, into %s. Nothing was changed.\n", deploy.NameOf(p.Policy, p.Revision))
	default:
		fmt.Fprintf(stdout, "The node would have %s, with no restart. Nothing was changed.\n", deploy.NameOf(p.Policy, p.Revision))
	}
}
