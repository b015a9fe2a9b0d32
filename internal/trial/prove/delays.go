package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// delay returns what holds RKE2's start up and is no doing of its config, or "". Going back would meet the same.
func delay(ctx context.Context, s Subject) string {
	if s.ServiceErr != nil || s.Verified() || s.Service.GaveUp {
		return ""
	}
	if archive := s.Importing(); archive != "" {
		return "RKE2 is importing " + archive
	}
	if space := logSpace(s.Node); space != nil {
		if cause := s.strictLogDelay(*space); cause != "" {
			return cause
		}
	}
	// Outside a change, a node that has run before and cannot come back is broken.
	mayWaitToJoin := s.State.Journal != nil || s.State.Inputs.Invocation == ""
	if mayWaitToJoin && !s.Service.Running() {
		if err := observe.CanJoin(ctx, s.Node); err != nil {
			return "RKE2 cannot join its cluster: " + err.Error()
		}
	}
	// Without a kubelet, the rest may be down only because RKE2 has not got that far.
	if s.OnlyPolicy && kubeletHealthy(ctx, s).Result == Passed {
		return clusterFault(ctx, s)
	}
	return ""
}

// strictLogDelay is for a change in which the disk has filled. The way back would meet the same, unless the change brings the mode or the path.
func (s Subject) strictLogDelay(space LogSpace) string {
	isOfChange := s.bringsFlag(audit.FlagMode, audit.Strict) || s.bringsFlag(audit.FlagPath, space.Path)
	if s.State.Journal == nil || !space.StopsRequests() || isOfChange {
		return ""
	}
	return "the disk of " + space.Path + " is full, and the API server serves nothing that it cannot log"
}

// clusterFault returns what is wrong with the part of the cluster that the node cannot start without, or "".
func clusterFault(ctx context.Context, s Subject) string {
	switch {
	case s.Role == rke2.Worker:
		if s.client != nil && s.Cluster == nil && !kube.Answered(s.ClusterErr) {
			return "no server answers this worker"
		}
	case hasEtcdHealthPort(s):
		if health := etcdHealthy(ctx, s); health.Result != Passed {
			return health.Reason
		}
	case s.Role.HasEtcd() || s.UsesOtherServersEtcd():
		if _, err := observe.AskEtcd(ctx, s.Node); err != nil {
			return err.Error()
		}
	}
	return ""
}
