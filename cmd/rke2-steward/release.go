package main

import (
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (a *app) releaseCommand() *cobra.Command {
	job := &job{app: a}
	command := &cobra.Command{
		Use: "release", Short: "Remove all that the steward added, and only that", Args: cobra.NoArgs,
		Long: `Remove the block, the rendered files and the cluster's objects, through the same checks
and safe restart as any change. Shared objects go with the last server that needs them.

steward.yaml and any audit log stay, and the daemon puts nothing back until the next "apply".`,
		RunE: func(command *cobra.Command, _ []string) error { return job.run(command.Context(), store.Release) },
	}
	command.Flags().BoolVar(&job.intent.Keep, "keep", false, "leave what is in force as plain RKE2 config, with no restart")
	job.addFlags(command)
	return command
}
