package kube

import (
	"context"
	"encoding/json"
	"net"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A kubelet may not give its own Node these labels, so a worker cannot pass for a server.
const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
)

const (
	reportAnnotation    = Manager + "/report"
	answerAnnotation    = Manager + "/answer"
	unmanagedAnnotation = Manager + "/unmanaged"
	rollCallAnnotation  = Manager + "/roll-call"
	requestAnnotation   = Manager + "/request"
	// queuedLabel marks the workers that the servers must look at, so that they need not list all.
	queuedLabel      = Manager + "/queued"
	workerSelector   = "!" + controlPlaneLabel + ",!" + etcdLabel
	etcdOnlySelector = etcdLabel + ",!" + controlPlaneLabel
)

// Node is as much of a Node as the steward needs.
type Node struct {
	Name            string
	UID             types.UID
	APIServer, Etcd bool
	Ready           bool
	Version         string // of its kubelet
	Address         string
	PodRanges       []string
	Answer          *Answer
	ResourceVersion string
	Report          *Report // nil until a steward there has had a policy
	Unmanaged       *Report // what a daemon says until then
	RollCall        RollCall
	// Request is checked only on a Cluster's Self. Distrust is then why it must not be acted on, or "".
	Request  *store.Request
	Distrust string
	// IsAskedByRoot says that root on a server has signed the request.
	IsAskedByRoot bool

	sealed *envelope
}

// IsServer reports whether the node runs an API server or etcd.
func (n Node) IsServer() bool { return n.APIServer || n.Etcd }

// Endpoint is where the node's API server listens.
func (n Node) Endpoint() string { return net.JoinHostPort(n.Address, "6443") }

func nodeOf(object *corev1.Node) Node {
	node := Node{Name: object.Name, UID: object.UID, ResourceVersion: object.ResourceVersion, Version: object.Status.NodeInfo.KubeletVersion}
	node.PodRanges = object.Spec.PodCIDRs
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
	if unmanaged := (Report{Unmanaged: true}); json.Unmarshal([]byte(object.Annotations[unmanagedAnnotation]), &unmanaged) == nil {
		node.Unmanaged = &unmanaged
	}
	node.readRequest(object.Annotations[requestAnnotation])
	node.RollCall = RollCall(object.Annotations[rollCallAnnotation])
	if json.Unmarshal([]byte(object.Annotations[answerAnnotation]), &node.Answer) != nil {
		node.Answer = nil
	}
	return node
}

// Node returns one node.
func (c *Client) Node(ctx context.Context, name string) (Node, error) {
	object, err := get[corev1.Node](ctx, c, call{path: "/api/v1/nodes/" + name})
	return nodeOf(&object), err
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

// QueuedWorkers returns the workers that ask for a turn, have one, or have failed.
func (c *Client) QueuedWorkers(ctx context.Context) ([]Node, error) {
	return c.nodes(ctx, queuedLabel+","+workerSelector)
}

// CountWorkers returns the number of all workers.
func (c *Client) CountWorkers(ctx context.Context) (count int, err error) {
	workers := call{path: "/api/v1/nodes", query: url.Values{"labelSelector": {workerSelector}}, accept: metadataOnly}
	err = list(ctx, c, workers, func(*struct{}) { count++ })
	return count, err
}

// AnyNode reports whether some node has these labels.
func (c *Client) AnyNode(ctx context.Context, selector string) (bool, error) {
	query := url.Values{"labelSelector": {selector}, "limit": {"1"}}
	nodes, err := get[page[struct{}]](ctx, c, call{path: "/api/v1/nodes", query: query, accept: metadataOnly})
	return len(nodes.Items) > 0, err
}
