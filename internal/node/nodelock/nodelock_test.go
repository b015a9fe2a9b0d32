package nodelock

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const holderVariable = "NODELOCK_TEST_ROOT"

// TestMain makes the test's own binary a holder, until its input ends.
func TestMain(m *testing.M) {
	root := os.Getenv(holderVariable)
	if root == "" {
		os.Exit(m.Run())
	}
	_, err := Lock{Tree: hostfs.New(root), Live: true}.TryLock()
	fmt.Println(err)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func heldByAnother(t *testing.T) (Lock, *exec.Cmd) {
	root := t.TempDir()
	holder := exec.CommandContext(t.Context(), os.Args[0])
	holder.Env = append(os.Environ(), holderVariable+"="+root)
	_, inErr := holder.StdinPipe()
	output, outErr := holder.StdoutPipe()
	if err := errors.Join(inErr, outErr, holder.Start()); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = holder.Wait() })
	if said, _ := bufio.NewReader(output).ReadString('\n'); said != "<nil>\n" {
		t.Fatal(said)
	}
	return Lock{Tree: hostfs.New(root), Live: true}, holder
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(time.Minute)
	for ticker := time.NewTicker(10 * time.Millisecond); !holds(); <-ticker.C {
		if time.Now().After(deadline) {
			t.Fatal("never so: " + what)
		}
	}
}

func TestTheLockOutlivesTheStateFolder(t *testing.T) {
	lock, _ := heldByAnother(t)
	if err := lock.Tree.Remove(store.Dir); err != nil {
		t.Fatal(err)
	}
	if _, err := lock.TryLock(); !errors.Is(err, ErrBusy) {
		t.Error(err)
	}
}

func TestTheLockOfAPackageScriptCountsAndHasNoHolderToEnd(t *testing.T) {
	tree := hostfs.New(t.TempDir())
	unlock, err := Lock{Tree: tree}.TryLock()
	if err != nil {
		t.Fatal(err)
	}
	defer unlock()
	live := Lock{Tree: tree, Live: true}
	if _, err := live.TryLock(); !errors.Is(err, ErrBusy) || live.Holder() != (Holder{}) {
		t.Error(err, live.Holder())
	}
}

func TestASuspendedHolderFallsSilentAndCanBeEnded(t *testing.T) {
	lock, holder := heldByAnother(t)
	var before time.Duration
	eventually(t, "it beats", func() bool {
		silent := lock.Holder().Silent
		hasBeaten := silent < before
		before = silent
		return hasBeaten
	})
	if err := holder.Process.Signal(syscall.SIGSTOP); err != nil {
		t.Fatal(err)
	}
	eventually(t, "it is silent", func() bool { return lock.Holder().Silent > 2*beatInterval })
	if err := lock.End(lock.Holder()); err != nil {
		t.Fatal(err)
	}
	eventually(t, "the lock is free", func() bool {
		unlock, err := lock.TryLock()
		if err == nil {
			unlock()
		}
		return err == nil
	})
}

func TestALaterProcessWithTheHoldersPIDIsLeftAlone(t *testing.T) {
	lock, _ := heldByAnother(t)
	earlier := lock.Holder()
	earlier.started--
	if err := lock.End(earlier); err != nil || earlier.exists() || !lock.Holder().exists() {
		t.Error(err, lock.Holder())
	}
}
