package rke2

import (
	"bufio"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Sockets has the listening TCP sockets of each network namespace, by inode, as they were when first asked for.
// The kernel takes milliseconds to list them, so the processes of one look share a Sockets.
type Sockets map[string]map[string]netip.AddrPort

// Listeners returns the addresses on which a process itself listens. Any user can take a port that is free, and answer for it.
func (s Sockets) Listeners(process Process) []netip.AddrPort {
	namespace, err := os.Readlink(procPath(process.PID, "ns/net"))
	if err != nil {
		return nil // It has ended.
	}
	if len(s[namespace]) == 0 {
		s[namespace] = map[string]netip.AddrPort{}
		maps.Copy(s[namespace], listeningSockets(procPath(process.PID, "net/tcp")))
		maps.Copy(s[namespace], listeningSockets(procPath(process.PID, "net/tcp6")))
	}
	files := openFiles(process.PID)
	var own []netip.AddrPort
	for inode, address := range s[namespace] {
		if slices.Contains(files, "socket:["+inode+"]") {
			own = append(own, address)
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

// HostsOf returns those of an endpoint's hosts at which a process itself answers.
func (s Sockets) HostsOf(process Process, endpoint Endpoint) []string {
	listeners := s.Listeners(process)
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
