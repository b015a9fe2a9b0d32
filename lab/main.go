// Command lab boots RKE2-like nodes on this machine, with the steward installed.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func main() {
	lab := rig.Lab{Name: "default", Progress: os.Stderr}
	root := &cobra.Command{Use: "lab", Short: "Boot RKE2-like nodes on this machine", SilenceUsage: true, SilenceErrors: true}
	root.PersistentFlags().StringVar(&lab.Name, "name", lab.Name, "which lab, when there are several")
	root.CompletionOptions.DisableDefaultCmd = true
	root.AddCommand(upCommand(&lab), execCommand(&lab), downCommand(&lab), demoCommand(), tablesCommand(&lab))

	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	err := root.ExecuteContext(ctx)
	stop()
	if status, passed := errors.AsType[exitStatus](err); passed {
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "lab:", err)
		os.Exit(1)
	}
}

// exitStatus is that of a command on a node, which has said for itself what went wrong.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprint("exit status ", int(s)) }

func upCommand(lab *rig.Lab) *cobra.Command {
	var options rig.Options
	command := &cobra.Command{
		Use: "up", Short: "Boot server-1.. and worker-1.., with the steward installed and no policy", Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if options.Servers < 1 || options.Servers > 9 || options.Workers < 0 || options.Workers > 9 {
				return errors.New("a lab has 1 to 9 servers and 0 to 9 workers")
			}
			return lab.Up(command.Context(), options)
		},
	}
	command.Flags().IntVar(&options.Servers, "servers", 1, "number of servers")
	command.Flags().IntVar(&options.Workers, "workers", 0, "number of workers")
	command.Flags().StringVar(&options.Kubernetes, "kubernetes", rig.DefaultKubernetes, "one of "+strings.Join(rig.Minors(), ", "))
	command.Flags().BoolVar(&options.IPv6, "ipv6", false, "give the nodes only IPv6 addresses")
	command.Flags().BoolVar(&options.CgroupV2, "cgroup-v2", false, "boot the nodes on cgroup v2, also on a hybrid host")
	command.Flags().BoolVar(&options.NoSteward, "no-steward", false, "leave the steward out")
	return command
}

func execCommand(lab *rig.Lab) *cobra.Command {
	return &cobra.Command{
		Use: "exec NODE -- COMMAND...", Short: "Run a command on a node", Args: cobra.MinimumNArgs(2),
		RunE: func(command *cobra.Command, args []string) error {
			remote, err := lab.Node(args[0]).Command(command.Context(), args[1:]...)
			if err != nil {
				return err
			}
			remote.Stdin, remote.Stdout, remote.Stderr = os.Stdin, os.Stdout, os.Stderr
			err = remote.Run()
			if exit, exited := errors.AsType[*exec.ExitError](err); exited {
				return exitStatus(exit.ExitCode())
			}
			return err
		},
	}
}

func downCommand(lab *rig.Lab) *cobra.Command {
	return &cobra.Command{
		Use: "down", Short: "End the lab and delete its disks", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return lab.Down() },
	}
}
