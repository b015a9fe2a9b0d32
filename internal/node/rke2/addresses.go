package rke2

import (
	"cmp"
	"encoding/json"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// Loopbacks are the addresses on which a component of the node may listen. RKE2 picks one by the node's first address
// for the kubelet, and by the first service CIDR for etcd. The config need not give either, so both are tried.
func Loopbacks() []string { return []string{"127.0.0.1", "::1"} }

// boundHost is the one host that a bind address names. It is "" if the address stands for all, or is no address.
func boundHost(address string) string {
	if bound := net.ParseIP(address); bound != nil && !bound.IsUnspecified() {
		return bound.String()
	}
	return ""
}

// LocalAPI is the host and port of this node's API server or, where it has none, of RKE2's load balancer.
func (s *Snapshot) LocalAPI() string {
	host, port := "127.0.0.1", 6443
	if s.Role.HasAPIServer() {
		// An API server that listens on every address does so in both IP families.
		host = cmp.Or(boundHost(s.Manifest.Flags.Last("bind-address").Value), host)
	} else if balancer := s.kubeletsServer(); balancer != "" {
		return balancer
	} else if supervisor, err := strconv.Atoi(s.Base.Text("lb-server-port")); err == nil {
		port = supervisor - 1
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

// SupervisorPort is the one through which nodes join.
const SupervisorPort = "9345"

// LocalSupervisor is the host and port of a server's own supervisor, or of a worker's load balancer for those of the servers.
func (s *Snapshot) LocalSupervisor() string {
	loopback, _, _ := net.SplitHostPort(s.LocalAPI())
	if s.Role == Worker {
		return net.JoinHostPort(loopback, cmp.Or(s.Base.Text("lb-server-port"), "6444"))
	}
	return net.JoinHostPort(cmp.Or(boundHost(s.Base.Text("bind-address")), loopback), SupervisorPort)
}

// kubeletsServer is the host and port in the kubelet's kubeconfig, or "".
func (s *Snapshot) kubeletsServer() string {
	file := s.Files.Read(s.Base.DataPath("agent/kubelet.kubeconfig"))
	doc, _ := yamldoc.Parse(file.Path, file.Data)
	for _, cluster := range doc.Get("clusters").Items {
		if server, err := url.Parse(cluster.Get("cluster", "server").Text); err == nil {
			return server.Host
		}
	}
	return ""
}

// ServerNeededAtStart returns the `server` URL if RKE2's next start depends on it, or "".
// A node that runs never uses that URL, so it can be stale for months.
func (s *Snapshot) ServerNeededAtStart() string {
	server := strings.TrimSuffix(s.Base.Text("server"), "/")
	if s.Role == Worker {
		if s.remembersServersBehind(server) {
			return ""
		}
		return server
	}
	isEtcdMember := s.Role.HasEtcd() && s.Files.Exists(s.Base.DataPath("server/db/etcd/member/wal"))
	if isEtcdMember || s.Base.Text("datastore-endpoint") != "" {
		return ""
	}
	return server
}

// UsesOtherServersEtcd reports whether the API server that runs here keeps its data in the etcd of other servers.
func (s *Snapshot) UsesOtherServersEtcd() bool {
	return s.Role == ControlPlane && s.Manifest.Exists() && s.Base.Text("server") != "" && s.Base.Text("datastore-endpoint") == ""
}

// remembersServersBehind reports whether a worker has saved the servers' own addresses. It drops them when `server` changes.
func (s *Snapshot) remembersServersBehind(server string) bool {
	var saved struct {
		ServerURL       string
		ServerAddresses []string
	}
	file := s.Files.Read(s.Base.DataPath("agent/etc/rke2-agent-load-balancer.json"))
	return json.Unmarshal(file.Data, &saved) == nil && saved.ServerURL == server && len(saved.ServerAddresses) > 0
}
