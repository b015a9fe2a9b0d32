package observe

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// credentials reads certificates past the snapshot, so that they never count among the inputs.
func (n *Node) credentials(ca, stem string) (*tls.Config, error) {
	var pem [3][]byte
	for i, path := range []string{ca, stem + ".crt", stem + ".key"} {
		file := n.FS.Read(n.Base.DataPath(path))
		if file.Err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", file.Path, file.Err)
		}
		pem[i] = file.Data
	}
	return kube.TLSConfig(pem[0], pem[1], pem[2])
}

// Dial makes a client that acts as the administrator on a server, and only as the kubelet on a worker.
// It sets the node's Name. It fails until RKE2 has made its certificates.
func Dial(node *Node) (*kube.Client, error) {
	config, err := node.credentials("agent/server-ca.crt", "agent/client-kubelet")
	if err != nil {
		return nil, err
	}
	node.Name = strings.TrimPrefix(config.Certificates[0].Leaf.Subject.CommonName, "system:node:")
	if node.Role != rke2.Worker {
		config, err = node.credentials("server/tls/server-ca.crt", "server/tls/client-admin")
		if err != nil {
			return nil, err
		}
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

// ReadCluster adds the cluster to the observation, or else the reason why it cannot be read.
func (n *Node) ReadCluster(ctx context.Context, reader ClusterReader) {
	n.Cluster, n.ClusterErr = reader.Cluster(ctx, n.Name, n.Role != rke2.Worker)
	if n.ClusterErr != nil {
		n.Cluster = nil
	}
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
func (n *Node) etcdEndpoints() []string {
	if !n.Role.HasEtcd() {
		return n.Manifest.Flags.Items("etcd-servers").Values()
	}
	var endpoints []string
	for _, host := range rke2.Loopbacks() {
		endpoints = append(endpoints, "https://"+net.JoinHostPort(host, "2379"))
	}
	return endpoints
}
