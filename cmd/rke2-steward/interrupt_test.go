package main

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestASignalEndsACommandThatIsNotLookingForOne(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		root := t.TempDir()
		draft := root + "/draft.yaml"
		if err := syscall.Mkfifo(draft, 0o600); err != nil {
			t.Fatal(err)
		}
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		var output strings.Builder
		command := exec.CommandContext(ctx, "rke2-steward", "plan", "--root", root, "-f", draft)
		command.Stderr = &output
		if err := command.Start(); err != nil {
			t.Fatal(err)
		}
		// This returns once the command has opened the pipe, from which it then reads for ever.
		writer, err := os.OpenFile(draft, os.O_WRONLY, 0)
		if err != nil {
			t.Fatal(err)
		}
		defer writer.Close()
		if err := command.Process.Signal(signal); err != nil {
			t.Fatal(err)
		}
		err = command.Wait()
		if command.ProcessState.ExitCode() != int(exitFailed) || !strings.Contains(output.String(), "interrupted") {
			t.Errorf("after %s: %v: %s", signal, err, &output)
		}
	}
}
