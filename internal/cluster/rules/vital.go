package rules

import (
	"context"
	"fmt"
	"net/http"

	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

// Request is a write without which the cluster, or the steward, would not work.
type Request struct {
	// What names the request, in words that follow "refuses".
	What string
	// User is "" for the steward.
	User, Group        string
	Verb, Path, Object string
	// NeedsPod says that it is about the pod Sample, which only a twin has.
	NeedsPod bool
}

// Sample is the name of a pod in the namespace default, and of its service account.
const Sample = "sample"

// Touch is a merge patch that changes nothing of meaning.
const Touch = `{"metadata": {"annotations": {"rke2-steward/touched": ""}}}`

// Where the Leases are.
const (
	SystemLeases = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
	NodeLeases   = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
)

// Named is an object that has only a name.
func Named(name string) string { return fmt.Sprintf(`{"metadata": {"name": %q}}`, name) }

// Vital lists the requests of the steward, of one node's kubelet, and of the control plane.
func Vital(node string) []Request {
	const (
		post, patch, remove = http.MethodPost, http.MethodPatch, http.MethodDelete
		core                = "/api/v1/namespaces/default"
		pod                 = core + "/pods/" + Sample
		lock                = SystemLeases + "/" + kube.Manager
	)
	event := fmt.Sprintf(`{"metadata": {"generateName": "node."}, "involvedObject": {"kind": "Node", "name": %q}}`, node)
	binding := fmt.Sprintf(`{"metadata": {"name": %q}, "target": {"name": %q}}`, Sample, node)
	ownNode := "/api/v1/nodes/" + node

	by := func(name, group string, requests ...Request) []Request {
		for i := range requests {
			requests[i].User, requests[i].Group = name, group
		}
		return requests
	}
	all := []Request{
		{What: "the steward's creation of its Lease", Verb: post, Path: SystemLeases, Object: Named(kube.Manager)},
		{What: "the steward's update of its Lease", Verb: patch, Path: lock, Object: Touch},
		{What: "the steward's report on its Node", Verb: patch, Path: ownNode, Object: Touch},
		{What: "the steward's Events", Verb: post, Path: core + "/events", Object: event},
	}
	all = append(all, by("system:node:"+node, user.NodesGroup,
		Request{What: "a kubelet's registration of its Node", Verb: post, Path: "/api/v1/nodes", Object: Named(node)},
		Request{What: "a kubelet's update of its Node's status", Verb: patch, Path: ownNode + "/status", Object: Touch},
		Request{What: "a kubelet's creation of its Lease", Verb: post, Path: NodeLeases, Object: Named(node)},
		Request{What: "a kubelet's renewal of its Lease", Verb: patch, Path: NodeLeases + "/" + node, Object: Touch},
		Request{What: "a kubelet's Events", Verb: post, Path: core + "/events", Object: event},
		Request{What: "a kubelet's update of a pod's status", Verb: patch, Path: pod + "/status", Object: Touch, NeedsPod: true},
		Request{What: "a kubelet's removal of a pod that has ended", Verb: remove, Path: pod, NeedsPod: true},
		Request{What: "a kubelet's request for a pod's token", Verb: post, Path: core + "/serviceaccounts/" + Sample + "/token", Object: `{"spec": {}}`, NeedsPod: true},
	)...)
	all = append(all, by(user.KubeControllerManager, user.AllAuthenticated,
		Request{What: "the controller manager's renewal of its Lease", Verb: patch, Path: SystemLeases + "/kube-controller-manager", Object: Touch},
	)...)
	return append(all, by(user.KubeScheduler, user.AllAuthenticated,
		Request{What: "the scheduler's renewal of its Lease", Verb: patch, Path: SystemLeases + "/kube-scheduler", Object: Touch},
		Request{What: "the scheduler's binding of a pod", Verb: post, Path: pod + "/binding", Object: binding, NeedsPod: true},
	)...)
}

// Try sends the request as a dry run. It returns the API server's warnings.
func (r Request) Try(ctx context.Context, admin *kube.Client) ([]string, error) {
	if r.User != "" {
		admin = admin.ActingAs(r.User, r.Group)
	}
	return admin.Write(ctx, r.Verb, r.Path, []byte(r.Object), kube.DryRun)
}
