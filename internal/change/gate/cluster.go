package gate

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func halted(_ context.Context, s Situation) Verdict {
	if s.Cluster == nil {
		return Verdict{}
	}
	for _, halt := range s.Cluster.Lock.Halts {
		// On the node where it failed, the hold decides.
		if halt.Policy == s.PolicyDigest() && !halt.Retried && halt.Node != s.Name {
			return closed("this policy failed on %s: %s; change it, or run `rke2-steward apply --retry`", halt.Node, halt.Reason).forPerson()
		}
	}
	return Verdict{}
}

// agreement keeps a stricter default from starting without the exceptions that come with it.
func agreement(_ context.Context, s Situation) Verdict {
	if s.Objection != "" {
		return closed("%s", s.Objection)
	}
	return Verdict{}
}

func lock(ctx context.Context, s Situation) Verdict {
	if s.Cluster == nil {
		return closed("the cluster's lock cannot be read: %v", s.ClusterErr).polled()
	}
	if s.Role == rke2.Worker {
		return granted(s)
	}
	switch holder := s.Cluster.Lock.Holder; {
	case s.Cluster.Self.UID == "":
		return closed("%s has no Node yet, and only a Node can hold the cluster's lock", s.Name).polled()
	case holder == s.Name:
	case s.Locked:
		return closed("the cluster's lock was taken from this node")
	// A holder without a Node has left for good. The gates that follow see to it that etcd is healthy.
	case holder != "" && s.Probes.Exists(ctx, holder):
		held := fmt.Sprintf("%s has held the cluster's lock since %s", holder, s.Cluster.Lock.Since.Format(time.TimeOnly))
		if wayOut := WayOut(s.Cluster.Lock, s.Cluster.Servers, s.Now); wayOut != "" {
			return closed("%s. %s", held, wayOut)
		}
		return closed("%s", held)
	}
	return workersBusy(s)
}

// WayOut says what to do about a holder of the lock that may never free it. It is "" for any other.
func WayOut(lock kube.Lock, nodes []kube.Node, now time.Time) string {
	i := slices.IndexFunc(nodes, func(node kube.Node) bool { return node.Name == lock.Holder })
	if i < 0 {
		return ""
	}
	// Any server that restarts may be not Ready for a moment.
	const usualRestart = 2 * time.Minute
	holder := nodes[i]
	switch said := holder.Said(); {
	case !holder.Ready && now.Sub(lock.Since) > usualRestart:
		return "It is not Ready, and finishes its change when it is back. If it is lost for good, make sure that it stays off, and run " +
			"`kubectl delete node " + holder.Name + "`, which takes it out of etcd and frees the lock"
	case said != nil && said.Daemon == kube.DaemonRemoved:
		return "Its steward was removed. Install that again, or run `rke2-steward unlock` once that server is healthy"
	case said != nil && said.State == "stuck":
		return "It is stuck, and frees the lock once it is healthy; see `rke2-steward status` there"
	}
	return ""
}

// servers goes by the Nodes, since a dead server drops out of the Endpoints.
func servers(ctx context.Context, s Situation) Verdict {
	if s.Cluster == nil && s.Revives {
		return serversAnswer(ctx, s)
	} else if s.Cluster == nil {
		return closed("the other servers cannot be listed").polled()
	}
	for _, peer := range s.Cluster.Peers() {
		if peer.APIServer {
			if err := s.Probes.Ready(ctx, peer); err != nil {
				return closed("%s is down: %v", peer.Name, err).polled()
			}
		}
		if s.GoesBack {
			continue // The same fault may have stopped every kubelet, and then each server needs its rollback.
		}
		if !peer.Ready {
			return closed("%s is not Ready", peer.Name).polled()
		}
		if peer.Version != s.Cluster.Self.Version {
			return closed("%s runs %s and this server %s; finish the upgrade first", peer.Name, peer.Version, s.Cluster.Self.Version)
		}
	}
	return Verdict{}
}

func quorum(ctx context.Context, s Situation) Verdict {
	if s.Role == rke2.Worker {
		return Verdict{}
	} else if s.Cluster == nil {
		return closed("etcd's members cannot be listed").polled()
	}
	health, err := s.Probes.Etcd(ctx)
	if err != nil {
		return closed("%v", err).polled()
	}
	if len(health.Alarms) > 0 {
		return closed("etcd has an alarm: %s", strings.Join(health.Alarms, ", ")).polled()
	}
	// With all of three or more healthy, any one can be spared. A single server has nobody to wait for.
	for _, member := range health.Members {
		if member.Problem != "" {
			return closed("etcd member %s %s", member.Name, member.Problem).polled()
		}
	}
	if len(health.Members) == 2 && s.Role.HasEtcd() && s.Waived(finding.TwoServers) == "" {
		return closed("etcd has two members, and loses its quorum without either; add a third, or write waive: {%s: REASON}", finding.TwoServers).forPerson()
	}
	return Verdict{}
}

// join finds a stale server URL, on which a restart and its rollback would both fail.
func join(ctx context.Context, s Situation) Verdict {
	if err := s.Probes.CanJoin(ctx); err != nil {
		return closed("RKE2 may not start again: %v; point `server` in RKE2's config at a running server of this cluster", err).polled()
	}
	return Verdict{}
}
