package rollout

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// NewRequest returns the request on the node's Node, if it can be trusted and has not been taken before. Otherwise it is nil.
func NewRequest(node *observe.Node) *store.Request {
	if node.Cluster == nil {
		return nil
	}
	self := node.Cluster.Self
	if self.Request == nil || self.Distrust != "" {
		return nil
	}
	// The report remembers it even if the state has been lost.
	wasTaken := slices.Contains(node.State.Taken, self.Request.ID) || self.ReplyTo(self.Request.ID).ID != ""
	if wasTaken {
		return nil
	}
	return self.Request
}

// replyOf is what the node's report says of the last request. One that cannot be trusted is answered, and never stored.
func replyOf(node *observe.Node) store.Reply {
	self, taken := node.Cluster.Self, node.State.Request
	switch {
	case taken != nil && self.Request != nil && self.Request.ID == taken.ID:
		return taken.Reply
	case self.Distrust != "":
		return store.Reply{ID: self.Request.ID, Result: store.RequestDeclined, Reason: finding.Clip(self.Distrust, longestReason)}
	case self.Request != nil && self.ReplyTo(self.Request.ID).Result != "":
		return self.ReplyTo(self.Request.ID)
	case self.Request != nil && NewRequest(node) == nil:
		return store.Reply{ID: self.Request.ID, Result: store.RequestDeclined, Reason: "it was taken before, and is not taken twice"}
	case taken != nil:
		return taken.Reply
	}
	return store.Reply{}
}

// FailureOf says on which of the nodes a request has failed, or is "".
func FailureOf(id store.RequestID, nodes []kube.Node) string {
	for _, node := range nodes {
		if node.ReplyTo(id).Result == store.RequestFailed {
			return fmt.Sprintf("the request failed on %s, so no other node begins it", node.Name)
		}
	}
	return ""
}
