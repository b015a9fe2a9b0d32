package kube

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// Cluster is the cluster at one moment, as a server sees it. A worker may read only Self.
type Cluster struct {
	Self       Node
	Servers    []Node // those that run an API server or etcd, dead ones included
	Namespaces map[string]Namespace
	Lock       Lock
	UpdatePSA  UpdatePSA
	Rules      map[string]StoredRule
}

// Cluster reads all that a change depends on. The lock comes first: its last holder published before it let go.
func (c *Client) Cluster(ctx context.Context, self string, isServer bool) (*Cluster, error) {
	var cluster Cluster
	var err error
	if isServer {
		if cluster.Lock, err = c.Lock(ctx); err != nil {
			return nil, err
		}
		// A server reports before it writes objects. In this order, whoever sees such a write also sees the report.
		if cluster.Namespaces, err = c.Namespaces(ctx); err != nil {
			return nil, err
		}
		if cluster.Rules, err = c.Rules(ctx); err != nil {
			return nil, err
		}
		if cluster.Servers, err = c.Servers(ctx); err != nil {
			return nil, err
		}
		if cluster.UpdatePSA, err = c.updatePSA(ctx); err != nil {
			return nil, err
		}
	}
	if cluster.Self, err = c.Node(ctx, self); IsNotFound(err) {
		cluster.Self, err = Node{Name: self}, nil // not registered yet, or a server without a kubelet
	}
	cluster.Self.checkRequest(c.trusted)
	return &cluster, err
}

// Servers lists the nodes that run an API server or etcd.
func (c *Client) Servers(ctx context.Context) ([]Node, error) {
	return c.nodes(ctx, controlPlaneLabel, etcdOnlySelector)
}

// ID tells one cluster from another, and from an empty one.
func (c *Cluster) ID() string { return string(c.Namespaces["kube-system"].UID) }

// Peers are the other servers.
func (c *Cluster) Peers() []Node {
	return slices.DeleteFunc(slices.Clone(c.Servers), func(node Node) bool { return node.Name == c.Self.Name })
}

// HasGuardingPeer reports whether another server's steward wants the guards of the namespaces.
func (c *Cluster) HasGuardingPeer() bool {
	return slices.ContainsFunc(c.Peers(), func(peer Node) bool { return peer.HasSteward() && peer.Report.Guards })
}

// HasUntriedPeer reports whether another server has yet to make the change that brings its policy's rules.
func (c *Cluster) HasUntriedPeer() bool {
	return slices.ContainsFunc(c.Peers(), func(peer Node) bool { return peer.HasSteward() && peer.Report.Untried })
}

// PeerSelectors is what the other API servers have published of their PodNodeSelector settings.
// A server with too many whitelists to publish is taken to have this server's own, if it runs the same policy.
func (c *Cluster) PeerSelectors(own admission.Selectors) []admission.Selectors {
	var all []admission.Selectors
	for _, peer := range c.Peers() {
		if !peer.APIServer || peer.Report == nil {
			continue
		}
		selectors := peer.Report.Selectors
		runsOurPolicy := c.Self.Report != nil && peer.Report.Live != "" && peer.Report.Live == c.Self.Report.Live
		if selectors.Unlisted && runsOurPolicy {
			selectors.Whitelists, selectors.Unlisted = own.Whitelists, false
		}
		all = append(all, selectors)
	}
	return all
}

// webhookConfiguration is as much of a validating or a mutating one as FailClosedWebhooks needs.
type webhookConfiguration struct {
	Webhooks []struct {
		Name          string
		FailurePolicy string
		ClientConfig  struct{ Service *struct{ Name string } }
	}
}

// FailClosedWebhooks names the admission webhooks behind a Service that refuse a request if they cannot be reached.
func (c *Client) FailClosedWebhooks(ctx context.Context) ([]string, error) {
	var names []string
	for _, resource := range []string{"mutatingwebhookconfigurations", "validatingwebhookconfigurations"} {
		path := "/apis/admissionregistration.k8s.io/v1/" + resource
		err := list(ctx, c, call{path: path}, func(configuration *webhookConfiguration) {
			for _, webhook := range configuration.Webhooks {
				if webhook.FailurePolicy == "Fail" && webhook.ClientConfig.Service != nil {
					names = append(names, webhook.Name)
				}
			}
		})
		if err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}
