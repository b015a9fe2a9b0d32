package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change"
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
	return report(j.app, result, func() { printOutcome(j.intent, outcome) }, exitFor(outcome.Ending))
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
			printMessage(out, message)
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
