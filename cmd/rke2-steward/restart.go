package main

import (
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (a *app) restartCommand() *cobra.Command {
	job := &job{app: a}
	command := &cobra.Command{
		Use: "restart", Short: "Restart RKE2 safely, to load your own edits of its config", Args: cobra.NoArgs,
		Long: `Restart RKE2 with the same checks, rehearsal, turn and proof as a change of policy.
If the node does not come back, your edits are set aside and the last proven files restored.

With --cluster, the servers restart one at a time and then the workers, until one fails.`,
		RunE: func(command *cobra.Command, _ []string) error {
			if job.cluster {
				return job.askCluster(command, store.Restart)
			}
			if err := a.needLive("restart"); err != nil {
				return err
			}
			return job.run(command.Context(), store.Restart)
		},
	}
	job.addFlags(command)
	job.addClusterFlag(command)
	return command
}
