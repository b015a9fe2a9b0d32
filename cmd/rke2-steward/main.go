// Command rke2-steward keeps one policy file live on an RKE2 node.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// exitCode ends the program without a further word.
type exitCode int

const (
	exitFailed  exitCode = 1
	exitUsage   exitCode = 2
	exitWaiting exitCode = 3
)

func (c exitCode) Error() string { return fmt.Sprint("exit status ", int(c)) }

// usageError is a mistake on the command line.
type usageError struct{ error }

func main() { os.Exit(run()) }

// softMemoryLimit has the collector work harder, and not let the heap double, once a policy is very large.
const softMemoryLimit = 100 << 20

func run() int {
	runtime.MemProfileRate = 0 // Nothing reads the samples, and their table takes over 1 MiB.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(softMemoryLimit)
	}
	app := &app{stopShowingWaits: func() {}}
	ctx := app.untilInterrupted()
	command, err := app.rootCommand().ExecuteContextC(ctx)
	app.stopShowingWaits()
	if err == nil {
		return 0
	} else if code, isCode := errors.AsType[exitCode](err); isCode {
		return int(code)
	}
	if _, wrongUsage := errors.AsType[usageError](err); wrongUsage || !app.started {
		fmt.Fprintf(stderr, "rke2-steward: %v\nSee `%s --help`.\n", err, command.CommandPath())
		return int(exitUsage)
	}
	if ctx.Err() != nil {
		err = errInterrupted
	}
	if app.isDaemon && logsToJournal() {
		fmt.Fprint(stderr, priorityPrefix(logrus.ErrorLevel))
	}
	fmt.Fprintln(stderr, "rke2-steward:", err)
	if app.json() {
		_ = writeJSON(stdout, struct {
			Error string `json:"error"`
		}{err.Error()})
	}
	return int(exitFailed)
}

// app is what all commands share.
type app struct {
	target
	output    string
	isVerbose bool
	// told is for the report. The steps before it count too, except where they may have scrolled away.
	told told

	started  bool // the command line has been accepted
	isDaemon bool
	// windsDown is set by what has to tell the cluster of its end, within a deadline of its own. No signal but a second one cuts that short.
	windsDown atomic.Bool
	engine    *change.Engine

	stopShowingWaits func()
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "rke2-steward",
		Short: "Keep an admission policy live on an RKE2 node, and restart RKE2 safely",
		Long: `rke2-steward renders /etc/rancher/rke2/steward.yaml into RKE2's config and makes it
live: checked first, one server at a time, proven, and rolled back if not.

With the daemon running, saving the policy is all it takes. Begin with "check" and "init",
which change nothing.

Exit status: 0 fine; 1 errors found, or the change was refused or failed;
2 wrong usage; 3 still waiting.`,
		Version: buildVersion(), SilenceUsage: true, SilenceErrors: true,
		PersistentPreRunE: func(*cobra.Command, []string) error {
			a.stopShowingWaits = a.progressWriter().ShowWaits()
			return a.start()
		},
	}
	flags := root.PersistentFlags()
	flags.StringVar(&a.root, "root", "", "work on a node's file tree in `DIR`: no systemd, no cluster, no restart")
	flags.StringVar(&a.node, "node", "", "with --root or --config-dir, take the files for those of the node with this `NAME`")
	flags.StringVar(&a.version, "rke2-version", "", "assume this RKE2 `VERSION`, such as v1.34.1+rke2r1")
	flags.StringVarP(&a.output, "output", "o", "text", "`FORMAT` of the report: text or json")
	flags.BoolVar(&a.isVerbose, "verbose", false, "also print each check of the proof, each object that is written, each node's steps, and the revisions")
	cobra.EnableCommandSorting = false
	root.AddCommand(
		a.checkCommand(), a.initCommand(), a.explainCommand(), a.planCommand(), a.applyCommand(), a.restartCommand(),
		a.statusCommand(), a.namespacesCommand(), a.testTokenCommand(),
		a.historyCommand(), a.showCommand(), a.rollbackCommand(), a.adoptCommand(), a.releaseCommand(),
		a.pauseCommand(), a.resumeCommand(), a.unlockCommand(), a.bundleCommand(),
		a.runCommand(), a.signOffCommand(), doorCommand(), schemaCommand(), a.versionCommand(),
	)
	root.AddCommand(packagingCommands()...)
	completeFlags(root)
	return root
}

func (a *app) start() (err error) {
	if a.output != "text" && a.output != "json" {
		return fmt.Errorf("--output is text or json, not %q", a.output)
	}
	if a.engine, err = a.newEngine(); err != nil {
		return err
	}
	a.engine.Observer.Secrets = secrets
	a.engine.Await = screen.Await
	a.started = true
	return nil
}

func (a *app) json() bool { return a.output == "json" }

// who names the person at the keyboard, for the history.
func who() store.Actor {
	if name := os.Getenv("SUDO_USER"); name != "" {
		return store.Actor("user " + name)
	} else if current, err := user.Current(); err == nil {
		return store.Actor("user " + current.Username)
	}
	return store.Actor(fmt.Sprint("uid ", os.Getuid()))
}

// interruptGrace is how long a command gets to end by itself after a signal. Work that never
// looks at its context, such as judging a large file or reading a pipe, is cut off after that.
const interruptGrace = time.Second

var errInterrupted = errors.New("interrupted; the daemon, or the next command, finishes any change that was under way")

// untilInterrupted returns a context that ends at SIGINT or SIGTERM. A second signal ends the process at once.
// To be ended at any moment does no harm, since every step of a change is in its journal.
func (a *app) untilInterrupted() context.Context {
	ctx, stopListening := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	context.AfterFunc(ctx, func() {
		stopListening()
		time.Sleep(interruptGrace)
		if a.windsDown.Load() {
			return
		}
		// The command may be stuck on the very stream that the message goes to.
		time.AfterFunc(interruptGrace, exitAsFailed)
		screen.Await("", "")
		fmt.Fprintln(stderr, "rke2-steward:", errInterrupted)
		exitAsFailed()
	})
	return ctx
}

func exitAsFailed() { os.Exit(int(exitFailed)) }

// fileGoesWithFlag is the Args of a command that takes a file only with -f.
func fileGoesWithFlag(command *cobra.Command, args []string) error {
	if len(args) > 0 {
		return fmt.Errorf("a file goes after -f, as in `%s -f %s`", command.CommandPath(), args[0])
	}
	return nil
}
