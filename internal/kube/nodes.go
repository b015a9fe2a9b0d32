package kube

import (
	"context"
	"encoding/json"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rke2-steward/rke2-steward/internal/admission"
)

// A kubelet may not give its own Node these labels, so a worker cannot pass for a server.
const (
	controlPlaneLabel = "node-role.kubernetes.io/control-plane"
	etcdLabel         = "node-role.kubernetes.io/etcd"
)

const (
	reportAnnotation = Manager + "/report"
	answerAnnotation = Manager + "/answer"
	// queuedLabel marks the workers that the servers must look at, so that they need not list all.
	queuedLabel    = Manager + "/queued"
	workerSelector = "!" + controlPlaneLabel + ",!" + etcdLabel
)

// Node is as much of a Node as the steward needs.
type Node struct {
	Name            string
	UID             types.UID
	APIServer, Etcd bool
	Ready           bool
	Version         string // of its kubelet
	Address         string
	Answer          *Answer
	version         string
	Report          *Report // nil until a steward there has had a policy
}

// Report is what a steward publishes on its Node. Stewards of other releases read it, so fields are only ever added.
type Report struct {
	Policy   string `json:"policy,omitempty"` // the digest of its steward.yaml
	Live     string `json:"live,omitempty"`   // the digest of the policy that runs there
	Revision string `json:"revision,omitempty"`
	State    string `json:"state"`
	Reason   string `json:"reason,omitempty"`
	Turn     string `json:"turn,omitempty"`   // set while it waits only for its turn, and while it has it
	Failed   string `json:"failed,omitempty"` // the digest of a policy that failed there
	// Selectors is what its API server does now, which the namespaces' annotations must suit.
	Selectors admission.Selectors `json:"selectors,omitzero"`
	// Settings has a digest for each of RKE2's settings that must be the same on all servers.
	Settings map[string]string `json:"settings,omitempty"`
}

// Answer is what the servers say to a worker, on its Node.
type Answer struct {
	Turn  string    `json:"turn,omitempty"`
	Wait  string    `json:"wait,omitempty"`  // why it does not have that turn
	Until time.Time `json:"until,omitzero"`  // when the turn that it has runs out
	Retry string    `json:"retry,omitempty"` // the digest of a policy to try again
}

// Asks is the turn that the node waits for or has, or "".
func (n Node) Asks() string {
	if n.Report == nil {
		return ""
	}
	return n.Report.Turn
}

// Wants is the digest of the node's policy, or "".
func (n Node) Wants() string {
	if n.Report == nil {
		return ""
	}
	return n.Report.Policy
}

// IsServer reports whether the node runs an API server or etcd.
func (n Node) IsServer() bool { return n.APIServer || n.Etcd }

// Endpoint is where the node's API server listens.
func (n Node) Endpoint() string { return net.JoinHostPort(n.Address, "6443") }

func nodeOf(object *corev1.Node) Node {
	node := Node{Name: object.Name, UID: object.UID, version: object.ResourceVersion, Version: object.Status.NodeInfo.KubeletVersion}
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

// nodePatch is a merge patch, in which a nil value removes its key.
type nodePatch struct {
	Version     string             `json:"resourceVersion,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations"`
}

func (c *Client) patchNode(ctx context.Context, name string, patch nodePatch) error {
	return c.send(ctx, call{verb: http.MethodPatch, path: "/api/v1/nodes/" + name, contentType: string(types.MergePatchType), body: map[string]nodePatch{"metadata": patch}})
}

// Publish puts a report on a Node, or takes it off if it is nil. It writes nothing if the Node has it already.
func (c *Client) Publish(ctx context.Context, node Node, report *Report) error {
	if jsonText(report) == jsonText(node.Report) {
		return nil
	}
	patch := nodePatch{Labels: map[string]*string{queuedLabel: nil}, Annotations: map[string]*string{reportAnnotation: nil}}
	if report != nil {
		patch.Annotations[reportAnnotation] = new(jsonText(report))
		if !node.IsServer() && report.Turn+report.Failed != "" {
			patch.Labels[queuedLabel] = new("")
		}
	}
	if report == nil || report.Turn != node.Asks() || node.Report != nil && report.Failed != node.Report.Failed {
		patch.Annotations[answerAnnotation] = nil // it was to another question
	}
	return c.patchNode(ctx, node.Name, patch)
}

// Reply answers a worker, unless it has that answer already. It fails if the Node changed after it was read.
func (c *Client) Reply(ctx context.Context, worker Node, answer *Answer) error {
	if jsonText(answer) == jsonText(worker.Answer) {
		return nil
	}
	return c.patchNode(ctx, worker.Name, nodePatch{Version: worker.version, Annotations: map[string]*string{answerAnnotation: new(jsonText(answer))}})
}

// jsonText is a value as JSON, or "" for none.
func jsonText[T any](value *T) string {
	data, err := json.Marshal(value)
	if value == nil || err != nil {
		return ""
	}
	return string(data)
}
