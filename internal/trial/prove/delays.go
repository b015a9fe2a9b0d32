package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// delay returns what holds RKE2's start up and is no doing of its config, or "". Going back would meet the same.
func delay(ctx context.Context, s Subject, found Verdict) string {
	isUnfinished := found.Result == Pending || found.About == rke2.Supervisor
	if !isUnfinished || s.ServiceErr != nil || s.Verified() || s.Service.GaveUp {
		return ""
	}
	if archive := s.target.Importing(); archive != "" {
		return "RKE2 is importing " + archive
	}
	// The way back would meet a full disk too, unless the change brings the strict mode or the log's path.
	log := s.Manifest.Flags.AuditLogFile()
	isLogAsBefore := s.State.Journal != nil && !s.bringsFlag(audit.FlagMode, audit.Strict) && !s.bringsFlag(audit.FlagPath, log)
	if space := s.spaceOf(log); isLogAsBefore && space != nil && space.StopsRequests() {
		return "the disk of " + space.Path + " is full, and the API server serves nothing that it cannot log"
	}
	// Outside a change, a node that has run before and cannot come back is broken.
	mayWaitToJoin := s.State.Journal != nil || s.State.Inputs.Invocation == ""
	if mayWaitToJoin && !s.Service.Running() {
		if err := s.target.CanJoin(ctx, s.Node); err != nil {
			return "RKE2 cannot join its cluster: " + err.Error()
		}
	}
	// Without a kubelet, the rest may be down only because RKE2 has not got that far.
	if s.IsNarrow && kubeletHealthy(ctx, s).Result == Passed {
		return clusterFault(ctx, s)
	}
	return ""
}

// clusterFault returns what is wrong with the part of the cluster that the node cannot start without, or "".
func clusterFault(ctx context.Context, s Subject) string {
	switch {
	case s.Role == rke2.Worker:
		if s.client != nil && s.Cluster == nil && !kube.Answered(s.ClusterErr) {
			return "no server answers this worker"
		}
	case hasEtcdHealthPort(s):
		return etcdHealthy(ctx, s).Reason
	case s.Role.HasEtcd() || s.UsesOtherServersEtcd():
		if _, err := s.target.AskEtcd(ctx, s.Node); err != nil {
			return err.Error()
		}
	}
	return ""
}
