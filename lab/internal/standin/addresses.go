package standin

import (
	"net"
	"net/url"
	"strings"
)

func isIPv6(addressOrCIDR string) bool { return strings.Contains(addressOrCIDR, ":") }

func loopbackLike(addressOrCIDR string) string {
	if isIPv6(addressOrCIDR) {
		return "::1"
	}
	return "127.0.0.1"
}

// first is the first item of a setting that may be a list, or several items with commas between them.
func (f Flags) first(name string) string {
	item, _, _ := strings.Cut(strings.Join(f[name], ","), ",")
	return item
}

func (n *node) serviceCIDRs() string {
	switch {
	case len(n.flags["service-cidr"]) > 0:
		return strings.Join(n.flags["service-cidr"], ",")
	case isIPv6(n.ip):
		return "fd00:43::/112"
	}
	return "10.43.0.0/16"
}

func (n *node) podCIDRs() string {
	switch {
	case len(n.flags["cluster-cidr"]) > 0:
		return strings.Join(n.flags["cluster-cidr"], ",")
	case isIPv6(n.ip):
		return "fd00:42::/56"
	}
	return "10.42.0.0/16"
}

// serverLoopback is where etcd and the control plane are reached. It follows the first service CIDR.
func (n *node) serverLoopback() string {
	firstCIDR, _, _ := strings.Cut(n.serviceCIDRs(), ",")
	return loopbackLike(firstCIDR)
}

// agentLoopback is where the kubelet's health port and the load balancer listen. It follows the node's address.
func (n *node) agentLoopback() string { return loopbackLike(n.ip) }

// apiAddress is this node's API server, or its load balancer if it has none.
func (n *node) apiAddress() string {
	if n.runsAPIServer() {
		return net.JoinHostPort(n.serverLoopback(), "6443")
	}
	return net.JoinHostPort(n.agentLoopback(), "6443")
}

// advertisedAddress is empty unless the config names an address. The API server then looks for one itself.
func (n *node) advertisedAddress() string {
	for _, name := range []string{"advertise-address", "node-external-ip", "node-ip"} {
		if address := n.flags.first(name); address != "" {
			return address
		}
	}
	return ""
}

// joinHost is the host in the `server` setting; it is empty on a cluster's first server.
func (n *node) joinHost() string {
	address, err := url.Parse(n.flags.last("server", ""))
	if err != nil {
		return ""
	}
	return address.Hostname()
}

func httpsURL(host, port string) string { return "https://" + net.JoinHostPort(host, port) }
