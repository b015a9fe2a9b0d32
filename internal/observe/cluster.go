package observe

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/etcd"
	"github.com/rke2-steward/rke2-steward/internal/kube"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// Access is the node's way into its cluster.
type Access struct {
	Client *kube.Client // nil until RKE2 has made its certificates
	Name   string       // of the Node
	User   string       // as whom the client acts
}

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

// Connect reads the cluster of a live node, once.
func (n *Node) Connect(ctx context.Context) {
	if n.Live && n.Client == nil && n.Dial() {
		n.Refresh(ctx)
	}
}

// Dial makes the Client: on a server as the administrator, and on a worker only as the kubelet.
func (n *Node) Dial() bool {
	config, err := n.credentials("agent/server-ca.crt", "agent/client-kubelet")
	if err == nil {
		n.Name = strings.TrimPrefix(config.Certificates[0].Leaf.Subject.CommonName, "system:node:")
	}
	if err == nil && n.Role != rke2.Worker {
		config, err = n.credentials("server/tls/server-ca.crt", "server/tls/client-admin")
	}
	if n.ClusterErr = err; err == nil {
		n.User = config.Certificates[0].Leaf.Subject.CommonName
		n.Client = kube.NewClient(config, append([]string{n.LocalAPI()}, n.State.Peers...)...)
	}
	return err == nil
}

// Refresh reads the cluster again.
func (n *Node) Refresh(ctx context.Context) {
	if n.Client != nil {
		if n.Cluster, n.ClusterErr = n.Client.Cluster(ctx, n.Name, n.Role != rke2.Worker); n.ClusterErr != nil {
			n.Cluster = nil
		}
	}
}

// Close drops the connections of the observation.
func (n *Node) Close() {
	if n.Client != nil {
		n.Client.Close()
	}
}

// Selectors is what the PodNodeSelector plugin does now, on each API server that is known to us.
func (n *Node) Selectors() []admission.Selectors {
	return append(n.Cluster.PeerSelectors(), n.RunningSelectors())
}

// Etcd asks the cluster's own etcd. With an external datastore it has no members.
func (n *Node) Etcd(ctx context.Context) (etcd.Health, error) {
	hasMembers := slices.ContainsFunc(n.Cluster.Servers, func(server kube.Node) bool { return server.Etcd })
	if !hasMembers && !n.Role.HasEtcd() {
		return etcd.Health{}, nil
	}
	return n.AskEtcd(ctx)
}

// AskEtcd is Etcd for a node that is known to use it. It needs no API server.
func (n *Node) AskEtcd(ctx context.Context) (etcd.Health, error) {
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
