package rke2

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// Process is a component that runs on this machine.
type Process struct {
	PID     int
	Started time.Time
	Flags   Flags

	ticks uint64 // its start since the boot, which tells it from a later process with its PID
}

// SurelyStarted is a moment that is not before the process's start. The kernel gives its boot time in whole seconds, so Started may be early.
func (p Process) SurelyStarted() time.Time { return p.Started.Add(time.Second) }

// ProcessAt reads a process, whatever it is. ProcessOf knows which one is a component.
func ProcessAt(pid int) (Process, error) {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Process{}, whyNoProcess()
	}
	args, _ := proc.CmdLine()
	stat, err := proc.Stat()
	if err != nil || len(args) == 0 {
		return Process{}, whyNoProcess() // It has just ended.
	}
	seconds, _ := stat.StartTime()
	process := Process{PID: pid, Started: time.UnixMilli(int64(seconds * 1000)), ticks: stat.Starttime}
	for _, arg := range args[1:] {
		process.Flags = append(process.Flags, ParseFlag(arg, finding.Place{}))
	}
	return process, nil
}

func whyNoProcess() error {
	if _, err := os.ReadFile("/proc/1/comm"); err != nil {
		return ErrHidden
	}
	return ErrNoProcess
}

func procPath(pid int, name string) string { return filepath.Join("/proc", strconv.Itoa(pid), name) }

// Has reports whether the process was started with just these flags.
func (p Process) Has(flags Flags) bool { return slices.Equal(p.Flags.Args(), flags.Args()) }

// shareNamespace reports whether two processes are in the same namespace of a kind, such as mnt or net.
func shareNamespace(a, b int, kind string) bool {
	ofA, err := os.Readlink(procPath(a, "ns/"+kind))
	ofB, _ := os.Readlink(procPath(b, "ns/"+kind))
	return err == nil && ofA == ofB
}

func openFiles(pid int) []string {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return nil
	}
	targets, _ := proc.FileDescriptorTargets() // A process that has ended has none.
	return targets
}
