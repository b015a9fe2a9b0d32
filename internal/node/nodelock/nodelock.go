// Package nodelock lets one steward process at a time work on a node, and lets
// the others end a holder that has been suspended.
package nodelock

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	// diskFile is the only lock under --root, and the one that the package's scripts take.
	diskFile = store.Dir + "/lock"
	// liveFile is locked as well on a live node, since the state folder may be removed under a holder. It holds the heartbeat.
	liveFile = store.RuntimeDir + "/.lock"

	beatInterval = time.Second
)

// ErrBusy means that another process has the node.
var ErrBusy = errors.New("another rke2-steward process is at work on this node")

// Lock is one node's lock. The kernel frees it when its holder ends.
type Lock struct {
	Tree hostfs.Tree
	Live bool
}

// Holder is the process that has the lock. It is the zero Holder if that is no steward with a heartbeat.
type Holder struct {
	PID int
	// Silent is the time since its last heartbeat.
	Silent time.Duration

	started uint64 // in clock ticks since boot, which tells it from a later process with its PID
}

// TryLock takes the lock, or fails at once with ErrBusy.
func (l Lock) TryLock() (unlock func(), err error) {
	if !l.Live {
		onDisk, err := l.take(diskFile)
		return func() { _ = onDisk.Close() }, err
	}
	live, err := l.take(liveFile)
	if err != nil {
		return nil, err
	}
	// A state folder that is gone, or on a full disk, must not block the way back.
	onDisk, err := l.take(diskFile)
	if errors.Is(err, ErrBusy) {
		return nil, errors.Join(err, live.Close())
	}
	stop := startHeartbeat(live)
	return func() {
		stop()
		_ = onDisk.Close()
		_ = live.Close()
	}, nil
}

func (l Lock) take(path string) (*os.File, error) {
	if err := l.Tree.MakePrivateDir(filepath.Dir(path)); err != nil {
		return nil, err
	}
	located, err := l.Tree.Locate(path)
	if err != nil {
		return nil, err
	}
	// Closing a file that was open for writing would wake the daemon, which watches the state folder.
	access := os.O_RDONLY
	if path == liveFile {
		access = os.O_WRONLY
	}
	file, err := os.OpenFile(located, os.O_CREATE|access, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", path, hostfs.Cause(err))
	}
	err = unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		err = ErrBusy
	}
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

// beatFormat has a PID, a start time and an uptime. Its width is fixed, so that each beat replaces all of the last.
const beatFormat = "%10d %20d %20d\n"

// startHeartbeat beats until stop is called. A suspended process stops beating, and one that is only slow does not.
func startHeartbeat(file *os.File) (stop func()) {
	started := startTime(os.Getpid())
	beat := func() {
		_, _ = file.WriteAt(fmt.Appendf(nil, beatFormat, os.Getpid(), started, clock.System{}.Uptime()), 0)
	}
	beat()

	ctx, cancel := context.WithCancel(context.Background())
	var beater sync.WaitGroup
	beater.Go(func() {
		for ctx.Err() == nil {
			clock.System{}.Sleep(ctx, beatInterval)
			beat()
		}
	})
	return func() {
		cancel()
		beater.Wait()
		_ = file.Truncate(0)
	}
}

// startTime is 0 for a process that does not exist.
func startTime(pid int) uint64 {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return stat.Starttime
}

// Holder reads the last heartbeat.
func (l Lock) Holder() Holder {
	var holder Holder
	var lastBeat time.Duration
	_, err := fmt.Sscan(string(l.Tree.Read(liveFile).Data), &holder.PID, &holder.started, &lastBeat)
	if err != nil || !holder.exists() {
		return Holder{}
	}
	holder.Silent = clock.System{}.Uptime() - lastBeat
	return holder
}

func (h Holder) exists() bool { return h.started != 0 && startTime(h.PID) == h.started }

// End kills a holder, which frees the lock. Nothing gentler would keep it from acting on
// stale facts when it wakes, and the journal makes every step safe against a kill.
func (l Lock) End(holder Holder) error {
	if !holder.exists() {
		return nil
	}
	return unix.Kill(holder.PID, unix.SIGKILL)
}
