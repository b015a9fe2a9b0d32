package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

type changedReport struct {
	Changed bool `json:"changed"`
}

func (a *app) pauseCommand() *cobra.Command {
	return a.pauseSwitch(true, "pause", "Pause all changes but a rollback, across reboots",
		"Paused. A restart that is under way is still proven or rolled back.")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.pauseSwitch(false, "resume", "End a pause", "Resumed.")
}

func (a *app) pauseSwitch(pause bool, name, short, done string) *cobra.Command {
	var cluster bool
	command := &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			note, set := "", a.pauseNode
			if pause {
				note = string(who()) + " at " + stamp(time.Now())
			}
			if cluster {
				set = a.pauseCluster
			}
			changed, err := set(command.Context(), note)
			if err != nil {
				return err
			}
			return report(a, changedReport{changed}, func() { fmt.Fprintln(stdout, done) }, nil)
		},
	}
	command.Flags().BoolVar(&cluster, "cluster", false, "for every node, not only this one (on a server)")
	return command
}

// pauseNode pauses with a note of who did, or resumes if the note is empty.
func (a *app) pauseNode(_ context.Context, note string) (changed bool, err error) {
	memory := a.engine.Observer.Store()
	pausedBy, err := memory.Paused()
	switch {
	case err != nil:
		return false, err
	case (pausedBy == "") == (note == ""):
		return false, nil
	case note == "":
		return true, memory.Resume()
	}
	return true, memory.Pause(note)
}

func (a *app) pauseCluster(ctx context.Context, note string) (changed bool, err error) {
	_, client, err := a.connect(ctx, "--cluster")
	if err != nil {
		return false, err
	}
	defer client.Close()
	err = kube.UpdateLock(ctx, client, func(lock *kube.Lock) error {
		if changed = (lock.Paused == "") != (note == ""); changed {
			lock.Paused = note
		}
		return nil
	})
	return changed, err
}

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
					printLine("Workers' turns that had run out are ended.")
				}
				if holder == "" {
					printLine("The lock was free already.")
				} else {
					printLine("The lock is free; %s had it.", holder)
				}
			}, nil)
		},
	}
}
