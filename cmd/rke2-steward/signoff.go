package main

import (
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

// signOffCommand is for the package's script, since a daemon cannot tell a removal from a stop.
func (a *app) signOffCommand() *cobra.Command {
	return &cobra.Command{
		Use: "sign-off", Short: "Tell the cluster that the steward is being removed from this node", Args: cobra.NoArgs, Hidden: true,
		RunE: func(command *cobra.Command, _ []string) error {
			return a.engine.SignOff(command.Context(), kube.DaemonRemoved)
		},
	}
}
