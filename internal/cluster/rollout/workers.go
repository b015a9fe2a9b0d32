package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// A kubelet's credential can read neither the Lease nor another Node. So a worker asks
// for its turn on its own Node, and a server records the turn on the Lease and answers there.

// Queue is the workers that have something to say to the servers.
type Queue struct {
	Cluster *kube.Cluster
	Workers []kube.Node
	Limit   int           // of workers at once
	Timeout time.Duration // of one restart
	Now     time.Time
}

// AssignTurns returns the turns that are out from now on, and the answer for each worker.
func (q Queue) AssignTurns() (grants []kube.Grant, answers map[string]*kube.Answer) {
	// A turn that ran out stays counted while its worker may still be down: that, too, halts the rest.
	grants = slices.DeleteFunc(slices.Clone(q.Cluster.Lock.Workers), func(grant kube.Grant) bool {
		i := slices.IndexFunc(q.Workers, func(worker kube.Node) bool { return worker.Name == grant.Node && worker.Asks() == grant.Turn })
		return i < 0 || q.Now.After(grant.Until) && q.Workers[i].Ready && q.Workers[i].Report.State == "waiting"
	})
	answers = map[string]*kube.Answer{}
	halts := kube.Rollout{Halts: slices.Concat(q.Cluster.Lock.Halts, q.halts())}
	for _, worker := range q.Workers {
		if worker.Asks() == "" {
			continue
		}
		answer := &kube.Answer{Turn: worker.Asks()}
		if i := slices.IndexFunc(grants, func(grant kube.Grant) bool { return grant.Node == worker.Name }); i >= 0 {
			answer.Until = grants[i].Until
		} else if answer.Wait = q.obstacle(worker, halts, len(grants)); answer.Wait == "" {
			answer.Until = q.Now.Add(2*q.Timeout + time.Minute).Truncate(time.Second).UTC() // a change, and its rollback
			grants = append(grants, kube.Grant{Node: worker.Name, Turn: answer.Turn, Until: answer.Until})
		}
		answers[worker.Name] = answer
	}
	return grants, answers
}

// halts returns the workers' failures that stand. One outlasts a change of the failed worker's
// own policy, and ends when that worker tries again or no worker asks for the policy.
func (q Queue) halts() []kube.Halt {
	halts := slices.DeleteFunc(slices.Clone(q.Cluster.Lock.WorkerHalts), func(halt kube.Halt) bool {
		wanting := those(q.Workers, func(worker kube.Node) bool { return worker.Wants() == halt.Policy })
		return len(wanting) == 0 || slices.ContainsFunc(wanting, func(worker kube.Node) bool { return worker.Name == halt.Node && worker.Report.Failed == "" })
	})
	for _, worker := range q.Workers {
		if worker.Report == nil || worker.Report.Failed == "" {
			continue
		}
		failed := worker.Report.Failed
		known := slices.ContainsFunc(halts, func(halt kube.Halt) bool { return halt.Policy == failed })
		retried := worker.Answer != nil && worker.Answer.Retry == failed
		// A worker must not be able to fill the Lease.
		if anyWants(q.Workers, failed) && !known && !retried && len(halts) < mostHalts {
			reason := finding.Clip(cmp.Or(worker.Report.FailedWhy, worker.Report.Reason), longestReason)
			halts = append(halts, kube.Halt{Policy: failed, Node: worker.Name, Reason: reason})
		}
	}
	return halts
}

// Service is what a server has to write for the workers. The Lease comes first: no worker gets a turn that is not on it.
type Service struct {
	Lock    *kube.Lock // nil if the Lease is up to date
	Replies []Reply
}

// Reply is an answer that a worker does not have yet.
type Reply struct {
	Worker kube.Node
	Answer *kube.Answer
}

// Needed reports whether there is anything to write.
func (s Service) Needed() bool { return s.Lock != nil || len(s.Replies) > 0 }

// Service works out the next writes. Any idle server may make them, since the Lease's version keeps two from doing so.
func (q Queue) Service() Service {
	lock := q.Cluster.Lock
	grants, answers := q.AssignTurns()
	halts := q.halts()
	if !slices.Equal(grants, lock.Workers) || !slices.Equal(halts, lock.WorkerHalts) {
		lock.Workers, lock.WorkerHalts = grants, halts
		return Service{Lock: &lock}
	}
	var service Service
	for _, worker := range q.Workers {
		if answer := answers[worker.Name]; answer != nil && !worker.Knows(answer) {
			service.Replies = append(service.Replies, Reply{worker, answer})
		}
	}
	return service
}

// TurnName names one request for a turn. No later change has the same name, so an old answer cannot pass for a new one.
func TurnName(state *store.State, revision deploy.Revision) string {
	return fmt.Sprintf("%s-%d", revision, state.Totals.Events)
}

// obstacle is why a worker has to wait, or "". It names no other worker's turn, since each turn would then cost a write for every worker that waits.
func (q Queue) obstacle(worker kube.Node, halts kube.Rollout, turnsOut int) string {
	lock, policy := q.Cluster.Lock, worker.Report.Policy
	goesBack := worker.Report.GoesBack
	if halt, halted := halts.HaltOf(policy); halted && !goesBack {
		return fmt.Sprintf("this policy failed on %s: %s", halt.Node, halt.Reason)
	}
	if reply := worker.Report.Reply; reply.ID != "" && reply.Result == "" {
		if failure := cmp.Or(FailureOf(reply.ID, q.Cluster.Servers), FailureOf(reply.ID, q.Workers)); failure != "" {
			return failure
		}
	}
	for _, server := range q.Cluster.Servers {
		// Servers go first, so that workers can neither run ahead of a failure nor crowd them out.
		report := server.Said()
		if report == nil {
			continue
		}
		waitsForSamePolicy := report.State == "waiting" && report.Policy == policy && report.Live != policy
		// On older releases a worker's new certificates are copies of a server's.
		renewsToo := report.Renews && report.Daemon == kube.DaemonRunning && worker.Report.Renews
		if report.Turn != "" || server.HasOpenRequest(q.Now) || waitsForSamePolicy && !goesBack || renewsToo {
			return "server " + server.Name + " goes first"
		}
	}
	switch {
	case lock.Paused != "" && !goesBack:
		return "the cluster was paused by " + lock.Paused
	case lock.Holder != "":
		return lock.Holder + " holds the cluster's lock"
	case !worker.Ready:
		return "this worker is not Ready"
	case turnsOut >= q.Limit:
		return fmt.Sprintf("restart.maxUnavailable is %d, and it is the turn of other workers", q.Limit)
	}
	return ""
}
