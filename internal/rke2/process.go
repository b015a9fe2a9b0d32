package rke2

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
)

// Process is a kube-apiserver that runs on this machine.
type Process struct {
	PID     int
	Started time.Time
}

// Process finds the API server that runs the manifest: it has the manifest's
// flags, and mounts from the kubelet's folder for the manifest's uid.
func (m Manifest) Process() (Process, bool) {
	all, _ := procfs.AllProcs()
	for _, proc := range all {
		if name, _ := proc.Comm(); name != "kube-apiserver" {
			continue
		}
		var flags Flags
		args, _ := proc.CmdLine()
		for _, arg := range args[min(1, len(args)):] {
			flags = append(flags, ParseFlag(arg, m.Doc.Place))
		}
		mounts, _ := os.ReadFile(filepath.Join("/proc", strconv.Itoa(proc.PID), "mountinfo"))
		if !slices.Equal(flags.Args(), m.Flags.Args()) || !bytes.Contains(mounts, []byte("/"+m.UID+"/")) {
			continue
		}
		if stat, err := proc.Stat(); err == nil {
			seconds, _ := stat.StartTime()
			return Process{proc.PID, time.UnixMilli(int64(seconds * 1000))}, true
		}
	}
	return Process{}, false
}
