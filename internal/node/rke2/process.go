package rke2

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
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

// Listeners returns the TCP addresses on which the process itself listens. Any user can take a port that is free, and answer for it.
func (p Process) Listeners() []netip.AddrPort {
	files := openFiles(p.PID)
	var own []netip.AddrPort
	for _, table := range []string{"net/tcp", "net/tcp6"} {
		for inode, address := range listeningSockets(procPath(p.PID, table)) {
			if slices.Contains(files, "socket:["+inode+"]") {
				own = append(own, address)
			}
		}
	}
	return own
}

// listeningSockets reads a table of the kernel's, and gives the addresses by inode. The kernel lists listening sockets
// first, so this stops at the first connection. A busy node has a hundred thousand, and procfs would read them all.
func listeningSockets(table string) map[string]netip.AddrPort {
	const addressColumn, stateColumn, inodeColumn = 1, 3, 9
	const listening = "0A"
	file, err := os.Open(table)
	if err != nil {
		return nil
	}
	defer file.Close()
	sockets := map[string]netip.AddrPort{}
	lines := bufio.NewScanner(file)
	lines.Scan() // the heading
	for lines.Scan() {
		fields := strings.Fields(lines.Text())
		if len(fields) <= inodeColumn || fields[stateColumn] != listening {
			break
		}
		sockets[fields[inodeColumn]] = socketAddress(fields[addressColumn])
	}
	return sockets
}

// socketAddress reads the kernel's form, such as 0100007F:2808. Each four bytes of the host are in the machine's own order.
func socketAddress(text string) netip.AddrPort {
	hostText, portText, _ := strings.Cut(text, ":")
	host, _ := hex.DecodeString(hostText)
	for word := range slices.Chunk(host, 4) {
		binary.NativeEndian.PutUint32(word, binary.BigEndian.Uint32(word))
	}
	address, _ := netip.AddrFromSlice(host)
	port, _ := strconv.ParseUint(portText, 16, 16)
	return netip.AddrPortFrom(address.Unmap(), uint16(port))
}

// HostsOf returns those of an endpoint's hosts at which the process itself answers.
func (p Process) HostsOf(endpoint Endpoint) []string {
	listeners := p.Listeners()
	var hosts []string
	for _, host := range endpoint.Hosts {
		address, _ := netip.ParseAddr(host)
		answers := func(listener netip.AddrPort) bool {
			bound := listener.Addr()
			// A socket that is bound to :: takes both IP families.
			takesAny := bound.IsUnspecified() && (bound.Is6() || address.Is4())
			return strconv.Itoa(int(listener.Port())) == endpoint.Port && (bound == address || takesAny)
		}
		if slices.ContainsFunc(listeners, answers) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}
