package rke2

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
)

// The steward runs components' programs as root, and believes what they say. So a process counts as a component only on
// evidence that no user and no pod can forge: the container runtime's word for a static pod, and systemd's for RKE2 and its kubelet.

// The reasons for which a component's process is not found, besides a container runtime that does not answer.
var (
	ErrNoProcess = errors.New("no process runs the manifest")
	ErrHidden    = errors.New("/proc hides other processes (hidepid), and the steward lacks CAP_SYS_PTRACE to see them")
)

// PodLister lists the static pods of a component. cri.Runtime.StaticPods is the real one.
type PodLister func(runtime cri.Runtime, ctx context.Context, component string) ([]cri.Pod, error)

// Machine is what runs on a live node. It asks about each component once, so that an observation does not change. It is for one goroutine.
type Machine struct {
	listPods PodLister
	main     Process // RKE2's own; the zero Process while RKE2 does not run

	pods map[Program]podsAnswer
	all  []procfs.ProcStat
}

// NewMachine takes RKE2's PID as systemd has just given it, or 0.
func NewMachine(listPods PodLister, mainPID int) *Machine {
	main, _ := ProcessAt(mainPID)
	return &Machine{listPods: listPods, main: main, pods: map[Program]podsAnswer{}}
}

type podsAnswer struct {
	pods []cri.Pod
	err  error
}

// Runtime is the node's container runtime. RKE2's own comes second, since the key may be an edit that is still pending.
func (s *Snapshot) Runtime() cri.Runtime {
	const own = "/run/k3s/containerd/containerd.sock"
	if endpoint := s.Base.Text("container-runtime-endpoint"); endpoint != "" {
		return cri.Runtime{strings.TrimPrefix(endpoint, "unix://"), own}
	}
	return cri.Runtime{own}
}

func (s *Snapshot) podsOf(name Program) ([]cri.Pod, error) {
	m := s.machine
	answer, isKnown := m.pods[name]
	if !isKnown {
		answer.pods, answer.err = m.listPods(s.Runtime(), context.Background(), string(name))
		m.pods[name] = answer
	}
	return answer.pods, answer.err
}

func (m *Machine) processes() []procfs.ProcStat {
	if m.all == nil {
		procs, _ := procfs.AllProcs()
		for _, proc := range procs {
			if stat, err := proc.Stat(); err == nil {
				m.all = append(m.all, stat)
			}
		}
	}
	return m.all
}

// family is RKE2's process and its descendants outside containers, parents first. RKE2 runs as its own child when it logs to a file.
func (m *Machine) family() []procfs.ProcStat {
	// RKE2 may have ended since systemd named it, and another process may have its PID.
	family := slices.DeleteFunc(slices.Clone(m.processes()), func(stat procfs.ProcStat) bool {
		return stat.PID != m.main.PID || stat.Starttime != m.main.ticks
	})
	for i := 0; i < len(family); i++ {
		for _, stat := range m.processes() {
			if stat.PPID == family[i].PID && shareNamespace(stat.PID, m.main.PID, "mnt") {
				family = append(family, stat)
			}
		}
	}
	return family
}

// ProcessOf finds the process of one of the node's components. After a hand edit a static pod's process need
// not have the manifest's flags, since the kubelet may leave a pod with the same uid alone.
func (s *Snapshot) ProcessOf(name Program) (Process, error) {
	switch {
	case s.machine == nil:
		return Process{}, ErrNoProcess
	case name == Kubelet:
		return s.machine.kubelet()
	}
	manifest := s.ManifestOf(name)
	if !manifest.Exists() {
		return Process{}, ErrNoProcess
	}
	pods, err := s.podsOf(name)
	if err != nil {
		return Process{}, err
	}
	// If someone has taken the uid out of the manifest, the kubelet has made one up.
	hasUID := manifest.UID != ""
	for _, pod := range pods {
		if pod.PID == 0 || hasUID && pod.UID != manifest.UID {
			continue
		}
		process, err := ProcessAt(pod.PID)
		if err != nil || hasUID || process.Has(manifest.Flags) {
			return process, err
		}
	}
	return Process{}, ErrNoProcess
}

func (m *Machine) kubelet() (Process, error) {
	for _, stat := range m.family() {
		process, err := ProcessAt(stat.PID)
		// The key kubelet-path may give the program another name.
		hasItsKubeconfig := filepath.Base(process.Flags.Last("kubeconfig").Value) == "kubelet.kubeconfig"
		isStillThatProcess := err == nil && process.ticks == stat.Starttime
		if isStillThatProcess && (stat.Comm == string(Kubelet) || hasItsKubeconfig) {
			return process, nil
		}
	}
	return Process{}, whyNoProcess()
}

// OpenProgram opens the program that a component runs. A path in /proc would not do, since the
// process may end and a user's may get its PID. So the machine is asked again once the file is open.
func (s *Snapshot) OpenProgram(name Program) (*os.File, error) {
	process, err := s.ProcessOf(name)
	if err != nil {
		return nil, err
	}
	program, err := os.Open(procPath(process.PID, "exe"))
	if err != nil {
		return nil, whyNoProcess()
	}
	later := *s
	later.machine = &Machine{listPods: s.machine.listPods, main: s.machine.main, pods: map[Program]podsAnswer{}}
	again, err := later.ProcessOf(name)
	if err != nil || again.PID != process.PID || again.ticks != process.ticks {
		_ = program.Close() // It was only opened.
		return nil, ErrNoProcess
	}
	return program, nil
}

// HasRival reports whether another API server has the same port in the same network. One from before a restart keeps its
// connections for a while, and with permit-port-sharing it also takes new ones.
func (s *Snapshot) HasRival(server Process) bool {
	port := server.Flags.Last("secure-port").Value
	others := s.machine.copiesListeningOn(port)
	pods, _ := s.podsOf(KubeAPIServer) // The runtime has answered, or there would be no server.
	for _, pod := range pods {
		others = append(others, pod.PID)
	}
	return slices.ContainsFunc(others, func(pid int) bool {
		if pid == 0 || pid == server.PID {
			return false
		}
		other, err := ProcessAt(pid)
		hasSamePort := other.Flags.Last("secure-port").Value == port
		return err == nil && hasSamePort && shareNamespace(pid, server.PID, "net")
	})
}

// copiesListeningOn finds API servers that were started by hand. A name is no evidence, but only root can share root's port.
func (m *Machine) copiesListeningOn(port string) []int {
	var pids []int
	for _, stat := range m.processes() {
		if stat.Comm != string(KubeAPIServer) || !isRoots(stat.PID) {
			continue
		}
		if hosts := (Sockets{}).HostsOf(Process{PID: stat.PID}, Endpoint{Hosts: Loopbacks(), Port: port}); len(hosts) > 0 {
			pids = append(pids, stat.PID)
		}
	}
	return pids
}

func isRoots(pid int) bool {
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return false
	}
	status, err := proc.NewStatus()
	return err == nil && status.UIDs[0] == 0
}

// Importing returns the archive in agent/images that RKE2 has open, or "". RKE2 imports
// them all at every start, before it starts the kubelet. The words that it logs for that vary by release.
func (s *Snapshot) Importing() string {
	dir := s.Base.ImagesDir()
	entries, _ := s.Files.List(dir)
	if s.machine == nil || len(entries) == 0 {
		return ""
	}
	var open []string
	for _, stat := range s.machine.family() {
		open = append(open, openFiles(stat.PID)...)
	}
	// A .txt file lists images to pull, which the policy's registries may hold up.
	open = slices.DeleteFunc(open, func(path string) bool { return filepath.Ext(path) == ".txt" })
	for _, entry := range entries {
		archive := s.Files.Stat(filepath.Join(dir, entry.Name))
		if slices.ContainsFunc(open, func(path string) bool { return hostfs.Within(path, archive.Target) }) {
			return archive.Path
		}
	}
	return ""
}
