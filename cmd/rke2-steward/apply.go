package main

import (
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (a *app) applyCommand() *cobra.Command {
	var file string
	job := &job{app: a}
	command := &cobra.Command{
		Use: "apply", Short: "Make the policy live now, showing each step", Args: cobra.NoArgs,
		Long: `Make the policy live: check it, rehearse it, wait for this node's turn, restart RKE2
if that is needed, and prove the result. If the proof fails, the change is rolled back.

With --root, and before RKE2's first start, it only puts the files in place.

With --cluster, every node that has this server's policy in its own file applies it.`,
		Example: "  rke2-steward apply -f steward.yaml\n  rke2-steward apply --retry\n  rke2-steward apply --accept --cluster",
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if job.cluster {
				return job.askCluster(command, store.Apply)
			}
			if job.intent.Draft, err = readDraft(file); err != nil {
				return err
			}
			return job.run(command.Context(), store.Apply)
		},
	}
	command.Flags().StringVarP(&file, "file", "f", "", "install `FILE` as the policy, unless it would be refused")
	command.Flags().BoolVar(&job.intent.Retry, "retry", false, "try a policy again that was rolled back, here or on another node")
	job.addFlags(command)
	job.addClusterFlag(command)
	return command
}
