package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Compose completes a request as a person has typed it, from the files and the history of the server that they are on.
// meant are the nodes that it is for.
func Compose(node *observe.Node, meant []kube.Node, ask store.Ask, patience time.Duration) (store.Request, error) {
	request := store.Request{Kind: ask.Kind, By: ask.By, Revision: ask.Revision, Accept: ask.Accept, Retry: ask.Retry}
	request.ID, request.Server = store.RequestID(newName()), node.Name
	request.Made, request.Expires = node.Now, node.Now.Add(patience)
	request.Policy = node.PolicyDigest()
	inForce := pending.InForce(node.Run)
	switch {
	case request.Kind == store.Restart || request.Kind == store.Release || request.Kind == store.Plan:
	case request.Kind == store.Apply && request.Policy == "":
		return request, fmt.Errorf("this server has no valid %s, so there is no policy to ask for; see `rke2-steward check`", policy.Path)
	case request.Kind == store.Apply:
	case request.Revision == deploy.NoRevision:
		request.Policy = ""
	case request.Revision != "":
		goal, err := plan.Named(node.State, inForce, request.Revision)
		request.Policy = goal.Policy
		// A policy may have no files on this server, and some elsewhere. To ask for `none` would take those out.
		request.Revision = cmp.Or(string(goal.Revision), string(goal.Policy))
		return request, err
	default:
		left, err := fileToLeave(node, meant)
		request.Policy = left.Policy
		if left.IsRewording {
			request.Rewording = left.Made
		}
		return request, err
	}
	return request, nil
}

// fileToLeave is the one that was saved or delivered last. A delivery need not have reached this server.
// A file that was saved has only its Policy.
func fileToLeave(node *observe.Node, meant []kube.Node) (kube.Delivered, error) {
	delivered := rollout.LastDelivery(meant)
	if !slices.ContainsFunc(meant, func(one kube.Node) bool { return one.Name == node.Name }) {
		return sharedFile(meant, delivered)
	}
	if delivered.Policy != "" && !delivered.Made.Before(ageOfFile(node)) {
		return delivered, nil
	}
	// The file says which policy is being rolled out, even if this server's turn has not come yet.
	own := cmp.Or(node.PolicyDigest(), pending.InForce(node.Run).Policy)
	if own == "" {
		return kube.Delivered{}, errors.New("this server has no policy to leave; name the policy to go to, or `none`")
	}
	return kube.Delivered{Policy: own}, nil
}

// ageOfFile is when the node's file was saved or delivered. One that a rollback has put back is older than any delivery that a node still has.
func ageOfFile(node *observe.Node) time.Time {
	if own := node.Delivered(); own != nil {
		return own.Made
	}
	if node.PolicyFile() == node.State.Restored {
		return time.Time{}
	}
	return node.Files.Stat(policy.Path).Modified
}

// sharedFile is fileToLeave for nodes that this server is not among.
func sharedFile(nodes []kube.Node, delivered kube.Delivered) (kube.Delivered, error) {
	policies := sets.New[deploy.PolicyDigest]()
	isAllDelivered := true
	for _, node := range nodes {
		if node.Wants() != "" {
			policies.Insert(node.Wants())
			isAllDelivered = isAllDelivered && node.Report.Delivered.Policy != ""
		}
	}
	switch {
	case len(policies) == 0:
		return kube.Delivered{}, errors.New("none of these nodes has a policy to leave")
	case isAllDelivered || len(policies) == 1 && policies.Has(delivered.Policy):
		return delivered, nil
	case len(policies) == 1:
		return kube.Delivered{Policy: policies.UnsortedList()[0]}, nil
	}
	return kube.Delivered{}, errors.New("these nodes have different policies, so it is not clear which to leave; name fewer nodes, or the policy to go to")
}

// ParcelOf packs a file for the other nodes. It vouches for this server's own file, unless someone has changed that since a delivery.
func ParcelOf(node *observe.Node, draft observe.Draft) kube.Parcel {
	parcel := kube.Parcel{Name: draft.Name, Data: draft.Data}
	if len(node.State.Deliveries) == 0 || node.Delivered() != nil {
		parcel.Replaces = node.PolicyFile()
	}
	return parcel
}

// Describe says what a request asks of each node.
func Describe(request store.Request) string {
	switch {
	case request.Kind == store.Restart && request.OnlyPending:
		return "restart RKE2 if something is pending"
	case request.Kind == store.Restart:
		return "restart RKE2"
	case request.Kind == store.Release:
		return "remove the steward's work"
	case request.Kind == store.Plan:
		return fmt.Sprintf("check and rehearse policy %s", request.Policy)
	case request.Kind == store.Apply && request.Accept:
		return fmt.Sprintf("accept and apply policy %s", request.Policy)
	case request.Kind == store.Apply:
		return fmt.Sprintf("apply policy %s", request.Policy)
	case !request.Rewording.IsZero():
		return fmt.Sprintf("take back the last delivery of policy %s", request.Policy)
	case request.Revision == "":
		return fmt.Sprintf("go back from policy %s", request.Policy)
	case request.Revision == deploy.NoRevision:
		return "take the steward's block out"
	}
	return fmt.Sprintf("go back to policy %s", request.Policy)
}
