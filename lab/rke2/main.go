// Command rke2 stands in for the real rke2 binary on a lab node.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"

	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// version is set by the lab at link time, to match the Kubernetes binaries.
var version string

func main() {
	log.SetFlags(0)
	if err := run(os.Args[1:]); err != nil && !errors.Is(err, context.Canceled) {
		log.Fatalf("level=fatal msg=%q", err)
	}
}

func run(args []string) error {
	switch {
	case len(args) == 1 && args[0] == "--version":
		fmt.Printf("rke2 version %s (%s)\ngo version %s\n", version, strings.Repeat("0", 40), runtime.Version())
		return nil
	case len(args) > 0 && (args[0] == "server" || args[0] == "agent"):
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT)
		defer stop()
		return standin.Run(ctx, version, args[0], args[1:])
	}
	return errors.New("the stand-in knows only server, agent and --version")
}
