package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

func (a *app) unlockCommand() *cobra.Command {
	return &cobra.Command{
		Use: "unlock", Short: "Free the cluster's lock from a holder that will not come back", Args: cobra.NoArgs,
		Long: `Free the cluster's lock. It never expires while its holder has a Node.

Look at "status --cluster" first. The other servers still wait for one that is down.`,
		RunE: func(command *cobra.Command, _ []string) error {
			node, client, err := a.connect(command.Context(), "unlock")
			if err != nil {
				return err
			}
			defer client.Close()
			holder := node.Cluster.Lock.Holder
			overdue := func(grant kube.Grant) bool { return grant.Until.Before(node.Now) }
			workers := slices.ContainsFunc(node.Cluster.Lock.Workers, overdue)
			err = kube.UpdateLock(command.Context(), client, func(lock *kube.Lock) error {
				if lock.Holder != holder {
					return fmt.Errorf("the lock has just passed from %q to %q, so it was left alone", holder, lock.Holder)
				}
				lock.Holder = ""
				lock.Workers = slices.DeleteFunc(lock.Workers, overdue)
				return nil
			})
			if err != nil {
				return err
			}
			return report(a, changedReport{holder != "" || workers}, func() {
				if workers {
					fmt.Fprintln(stdout, "Workers' turns that had run out are ended.")
				}
				if holder == "" {
					fmt.Fprintln(stdout, "The lock was free already.")
				} else {
					fmt.Fprintf(stdout, "The lock is free; %s had it.\n", finding.Printable(holder))
				}
			}, nil)
		},
	}
}
