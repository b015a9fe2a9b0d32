package rehearse

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
	"github.com/rke2-steward/rke2-steward/systemd"
)

const (
	mebibyte = 1 << 20
	// twinMemory is the most that a twin may take, about twice what it needs. It starts only while that much is free.
	twinMemory = 768 * mebibyte
	// twinLimit bounds all twins of one rehearsal together. The daemon's watchdog allows five minutes.
	twinLimit = 200 * time.Second
)

// enclosure is a twin's network, with the components that have been started in it.
type enclosure struct {
	unit    systemd.Enclosure
	door    *twin.Door
	started []started
}

type started struct {
	name   rke2.Program
	unit   string
	pid    int // 0 if it had ended at the first look
	output string
}

// openEnclosure starts an empty one. The caller closes it, also after an error.
func openEnclosure(ctx context.Context) (*enclosure, error) {
	name := newName()
	dir := filepath.Join(scratchDir, name)
	socket := filepath.Join(dir, "door")
	e := &enclosure{unit: systemd.Enclosure{
		Name:      name + ".service",
		Program:   fmt.Sprintf("/proc/%d/exe", os.Getpid()),
		Args:      []string{twin.DoorCommand, socket},
		Dir:       dir,
		MemoryMax: twinMemory,
		Limit:     twinLimit,
	}}
	// Left to itself, systemd would make this folder readable for all.
	if err := hostfs.New("/").MakePrivateDir(scratchDir); err != nil {
		return e, err
	}
	if err := e.unit.Start(ctx); err != nil {
		return e, fmt.Errorf("systemd cannot start it: %w", err)
	}
	door, err := twin.OpenDoor(ctx, socket)
	if err != nil {
		return e, fmt.Errorf("it does not open (%w); see `journalctl -u %s`", hostfs.Cause(err), e.unit.Name)
	}
	e.door = door

	// Where systemd may not make a network, it goes on without one. The twin would then write to the live etcd.
	unit, err := systemd.Look(ctx, e.unit.Name)
	network := networkOf(unit.PID)
	if err != nil || network == "" || network == networkOf(os.Getpid()) {
		return e, errors.New("systemd has given it no network of its own")
	}
	return e, nil
}

func networkOf(pid int) string {
	name, _ := os.Readlink(fmt.Sprintf("/proc/%d/ns/net", pid)) // A process that has ended has none.
	return name
}

func (e *enclosure) close(ctx context.Context) {
	e.unit.Stop(context.WithoutCancel(ctx))
	if e.door != nil {
		_ = e.door.Close() // Nothing was sent.
	}
}

// start starts components, in order. Their scratch files are in the enclosure's folder, and go with that.
func (e *enclosure) start(ctx context.Context, plane plane, names ...rke2.Program) error {
	for _, name := range names {
		t, isInPlane := plane.trials[name]
		if !isInPlane {
			continue
		}
		unitName := filepath.Base(e.unit.Dir) + "-" + string(name)
		sandbox, err := t.sandbox(unitName, filepath.Join(e.unit.Dir, string(name)))
		if err != nil {
			return err
		}
		sandbox.Inside = &e.unit
		sandbox.Limit = twinLimit
		sandbox.NoPreallocation = name == rke2.Etcd // It would set aside 128 MB for its log.
		if err := sandbox.Start(ctx); err != nil {
			return fmt.Errorf("systemd cannot start %s: %w", name, err)
		}
		unit, err := systemd.Look(ctx, sandbox.Name)
		if err != nil {
			return err
		}
		e.started = append(e.started, started{name: name, unit: sandbox.Name, pid: unit.PID, output: sandbox.Output})
	}
	return nil
}

// rootOf is where this machine sees a component's files.
func (e *enclosure) rootOf(name rke2.Program) string {
	i := slices.IndexFunc(e.started, func(one started) bool { return one.name == name })
	return fmt.Sprintf("/proc/%d/root", e.started[i].pid)
}

// exit is a component that has ended. It has no words if it was killed.
type exit struct {
	name  rke2.Program
	words string
}

// firstEnded is nil while all components run. Those that were started later may have ended for lack of an earlier one.
func (e *enclosure) firstEnded() *started {
	for _, one := range e.started {
		if networkOf(one.pid) == "" {
			return &one
		}
	}
	return nil
}

func (s started) exit(ctx context.Context) *exit {
	// systemd learns of the end a moment after the process has gone.
	unit, err := systemd.Look(ctx, s.unit)
	for err == nil && unit.PID != 0 {
		clock.System{}.Sleep(ctx, pollInterval)
		unit, err = systemd.Look(ctx, s.unit)
	}
	if !unit.HasExited {
		return &exit{name: s.name}
	}
	output, _ := hostfs.Tail(hostfs.New("/"), s.output, 256<<10) // With no output there are no words.
	return &exit{name: s.name, words: lastWords(output)}
}

// while gives some work a time limit, and ends it early if a component ends. It returns that exit, or nil.
func (e *enclosure) while(ctx context.Context, patience time.Duration, work func(context.Context)) *exit {
	ofWork, cancel := context.WithTimeout(ctx, patience)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		for ofWork.Err() == nil && e.firstEnded() == nil {
			clock.System{}.Sleep(ofWork, pollInterval)
		}
		cancel()
	})
	work(ofWork)
	cancel()
	watcher.Wait()
	if ended := e.firstEnded(); ended != nil {
		return ended.exit(ctx)
	}
	return nil
}

// freeMemory is in bytes. It reports false if the kernel does not say.
func freeMemory() (uint64, bool) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0, false
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemAvailableBytes == nil {
		return 0, false
	}
	return *info.MemAvailableBytes, true
}
