package kube

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rke2-steward/rke2-steward/internal/admission"
)

// A kubelet may not give its own Node these labels, so a worker cannot pass for a server.
const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
	reportAnnotation  = Manager + "/report"
)

// Node is as much of a Node as the steward needs.
type Node struct {
	Name            string
	UID             types.UID
	APIServer, Etcd bool
	Ready           bool
	Version         string // of its kubelet
	Address         string
	Report          *Report // nil until a steward there has had a policy
}

// Report is what a steward publishes on its Node. Stewards of other releases read it, so fields are only ever added.
type Report struct {
	Policy   string `json:"policy,omitempty"` // the digest of its steward.yaml
	Live     string `json:"live,omitempty"`   // the digest of the policy that runs there
	Revision string `json:"revision,omitempty"`
	State    string `json:"state"`
	Reason   string `json:"reason,omitempty"`
	// Selectors is what its API server does now, which the namespaces' annotations must suit.
	Selectors admission.Selectors `json:"selectors,omitzero"`
	// Settings has a digest for each of RKE2's settings that must be the same on all servers.
	Settings map[string]string `json:"settings,omitempty"`
}

// IsServer reports whether the node runs an API server or etcd.
func (n Node) IsServer() bool { return n.APIServer || n.Etcd }

// Endpoint is where the node's API server listens.
func (n Node) Endpoint() string { return net.JoinHostPort(n.Address, "6443") }

func nodeOf(object *corev1.Node) Node {
	node := Node{Name: object.Name, UID: object.UID, Version: object.Status.NodeInfo.KubeletVersion}
	_, node.APIServer = object.Labels[controlPlaneLabel]
	_, node.Etcd = object.Labels[etcdLabel]
	node.Ready = slices.ContainsFunc(object.Status.Conditions, func(condition corev1.NodeCondition) bool {
		return condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue
	})
	for _, address := range slices.Backward(object.Status.Addresses) {
		if address.Type == corev1.NodeInternalIP {
			node.Address = address.Address
		}
	}
	if text, published := object.Annotations[reportAnnotation]; published && json.Unmarshal([]byte(text), &node.Report) != nil {
		node.Report = &Report{State: "unknown", Reason: "its report cannot be read"}
	}
	return node
}

// Node returns one node.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	object, err := get[corev1.Node](ctx, c, call{path: "/api/v1/nodes/" + name})
	return nodeOf(&object), err
}

// Servers returns the nodes that run an API server or etcd, dead ones included.
func (c *Client) Servers(ctx context.Context) ([]Node, error) {
	return c.nodes(ctx, controlPlaneLabel, etcdLabel+",!"+controlPlaneLabel)
}

// Nodes returns all nodes.
func (c *Client) Nodes(ctx context.Context) ([]Node, error) { return c.nodes(ctx, "") }

func (c *Client) nodes(ctx context.Context, selectors ...string) ([]Node, error) {
	var nodes []Node
	for _, selector := range selectors {
		err := list(ctx, c, call{path: "/api/v1/nodes", query: url.Values{"labelSelector": {selector}}}, func(object *corev1.Node) {
			nodes = append(nodes, nodeOf(object))
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(nodes, func(a, b Node) int { return strings.Compare(a.Name, b.Name) })
	return nodes, nil
}

// Publish puts a report on a Node, or takes it off if it is nil. It writes nothing if the Node has it already.
func (c *Client) Publish(ctx context.Context, node Node, report *Report) error {
	if text := jsonText(report); text != jsonText(node.Report) {
		return c.annotate(ctx, node.Name, reportAnnotation, text)
	}
	return nil
}

// jsonText is a value as JSON, or "" for none.
func jsonText[T any](value *T) string {
	data, err := json.Marshal(value)
	if value == nil || err != nil {
		return ""
	}
	return string(data)
}

// annotate sets one annotation of a Node, or removes it if the text is empty.
func (c *Client) annotate(ctx context.Context, node, key, text string) error {
	annotations := map[string]*string{key: nil}
	if text != "" {
		annotations[key] = &text
	}
	return c.send(ctx, call{
		verb: http.MethodPatch, path: "/api/v1/nodes/" + node, contentType: string(types.MergePatchType),
		body: map[string]map[string]map[string]*string{"metadata": {"annotations": annotations}},
	})
}
