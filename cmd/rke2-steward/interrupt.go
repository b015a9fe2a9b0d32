package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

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
