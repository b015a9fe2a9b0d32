package observe

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// credentials reads certificates past the snapshot, so that they never count among the inputs.
func (m Machine) credentials(ca, stem string) (*tls.Config, error) {
	var parts [3][]byte
	for i, path := range []string{ca, stem + ".crt", stem + ".key"} {
		file := m.FS.Read(m.Base.DataPath(path))
		if file.Err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", file.Path, file.Err)
		}
		parts[i] = file.Data
	}
	return kube.TLSConfig(parts[0], parts[1], parts[2])
}

const kubeletCredential = "agent/client-kubelet"

// Dial makes a client that acts as the administrator on a server, and only as the kubelet on a worker.
// It fails until RKE2 has made its certificates.
func Dial(node *Node) (*kube.Client, error) {
	config, err := node.credentials("agent/server-ca.crt", kubeletCredential)
	if err == nil && node.Role != rke2.Worker {
		config, err = node.credentials("server/tls/server-ca.crt", "server/tls/client-admin")
	}
	if err != nil {
		return nil, err
	}
	client := kube.NewClient(config, append([]string{node.LocalAPI()}, node.State.Peers...)...)
	// Without the file no request is trusted, and all else works.
	client.Trust(node.FS.Read(node.Base.DataPath("agent/client-ca.crt")).Data)
	return client, nil
}

// ClusterReader reads all of the cluster that a change depends on.
type ClusterReader interface {
	Cluster(ctx context.Context, self string, isServer bool) (*kube.Cluster, error)
}

// WithCluster returns the observation with the cluster, or else with the reason why that cannot be read.
func (n *Node) WithCluster(ctx context.Context, reader ClusterReader) *Node {
	if n.Name == "" {
		return n.WithoutCluster(errors.New("RKE2 has not made the kubelet's certificate yet"))
	}
	cluster, err := reader.Cluster(ctx, n.Name, n.Role != rke2.Worker)
	if err != nil {
		return n.WithoutCluster(err)
	}
	node := *n
	node.Cluster, node.ClusterErr = cluster, nil
	return &node
}

// WithoutCluster returns the observation with the reason why the cluster cannot be read.
func (n *Node) WithoutCluster(reason error) *Node {
	node := *n
	node.Cluster, node.ClusterErr = nil, reason
	return &node
}

// WithReport returns the observation as it is once the node has published a report.
func (n *Node) WithReport(report *kube.Report) *Node {
	node, cluster := *n, *n.Cluster
	cluster.Self.Report, cluster.Self.Unmanaged = report, nil
	if report != nil && report.Unmanaged {
		cluster.Self.Report, cluster.Self.Unmanaged = nil, report
	}
	node.Cluster = &cluster
	return &node
}

// Selectors is what the PodNodeSelector plugin does now, on each API server that is known to us.
func (n *Node) Selectors() []admission.Selectors {
	own := n.RunningSelectors()
	return append(n.Cluster.PeerSelectors(own), own)
}

// Etcd asks the cluster's own etcd. With an external datastore it has no members.
func Etcd(ctx context.Context, n *Node) (etcd.Health, error) {
	hasMembers := slices.ContainsFunc(n.Cluster.Servers, func(server kube.Node) bool { return server.Etcd })
	if !hasMembers && !n.Role.HasEtcd() {
		return etcd.Health{}, nil
	}
	return AskEtcd(ctx, n)
}

// AskEtcd is Etcd for a node that is known to use it. It needs no API server.
func AskEtcd(ctx context.Context, n *Node) (etcd.Health, error) {
	config, err := n.credentials("server/tls/etcd/server-ca.crt", "server/tls/etcd/client")
	if err != nil {
		return etcd.Health{}, err
	}
	config.ServerName = ""
	return etcd.Ask(ctx, config, n.etcdEndpoints())
}

// etcdEndpoints does not go by the Nodes' addresses, which a cloud provider may set to ones that etcd does not listen on.
func (m Machine) etcdEndpoints() []string {
	if !m.Role.HasEtcd() {
		return m.Manifest.Flags.Items("etcd-servers").Values()
	}
	var endpoints []string
	for _, host := range rke2.Loopbacks() {
		endpoints = append(endpoints, "https://"+net.JoinHostPort(host, "2379"))
	}
	return endpoints
}
