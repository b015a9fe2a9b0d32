package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/kube"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// A kubelet's credential can read neither the Lease nor another Node. So a worker asks
// for its turn on its own Node, and a server records the turn on the Lease and answers there.

// WorkerTurn is a worker's Turn. Its report does the asking and the giving back.
type WorkerTurn struct{}

// Acquire implements Turn.
func (WorkerTurn) Acquire(context.Context, time.Time) (bool, error) { return true, nil }

// Release implements Turn.
func (WorkerTurn) Release(context.Context, *store.Hold) error { return nil }

// granted is the lock gate of a worker.
func granted(s Situation) Verdict {
	switch answer := s.Cluster.Self.Answer; {
	case answer == nil || answer.Turn != s.Turn:
		return closed("no server's steward has given this worker its turn yet")
	case answer.Wait != "":
		return closed("%s", answer.Wait)
	case s.Now.After(answer.Until):
		return closed("this worker's turn ran out before it began")
	}
	return Verdict{}
}

// workersBusy keeps a server from restarting under workers that do, though only until their time is up.
func workersBusy(s Situation) Verdict {
	for _, grant := range s.Cluster.Lock.Workers {
		if s.Now.Before(grant.Until) {
			return closed("worker %s is restarting", grant.Node).until(grant.Until)
		}
	}
	return Verdict{}
}

// Queue is the workers that have something to say to the servers.
type Queue struct {
	Cluster *kube.Cluster
	Workers []kube.Node
	Limit   int           // of workers at once
	Timeout time.Duration // of one restart
	Now     time.Time
}

// Marshal returns the turns that are out from now on, and the answer for each worker.
func (q Queue) Marshal() (grants []kube.Grant, answers map[string]*kube.Answer) {
	// A turn that ran out stays counted while its worker may still be down: that, too, halts the rest.
	grants = slices.DeleteFunc(slices.Clone(q.Cluster.Lock.Workers), func(grant kube.Grant) bool {
		i := slices.IndexFunc(q.Workers, func(worker kube.Node) bool { return worker.Name == grant.Node && worker.Asks() == grant.Turn })
		return i < 0 || q.Now.After(grant.Until) && q.Workers[i].Ready && q.Workers[i].Report.State == "waiting"
	})
	answers = map[string]*kube.Answer{}
	for _, worker := range q.Workers {
		if worker.Asks() == "" {
			continue
		}
		answer := &kube.Answer{Turn: worker.Asks()}
		if i := slices.IndexFunc(grants, func(grant kube.Grant) bool { return grant.Node == worker.Name }); i >= 0 {
			answer.Until = grants[i].Until
		} else if answer.Wait = q.obstacle(worker, grants); answer.Wait == "" {
			answer.Until = q.Now.Add(2*q.Timeout + time.Minute).Truncate(time.Second).UTC() // a change, and its rollback
			grants = append(grants, kube.Grant{Node: worker.Name, Turn: answer.Turn, Until: answer.Until})
		}
		answers[worker.Name] = answer
	}
	return grants, answers
}

// Halts returns the workers' failures that stand. One outlasts a change of the failed worker's
// own policy, and ends when that worker tries again or no worker asks for the policy.
func (q Queue) Halts() []kube.Halt {
	halts := slices.DeleteFunc(slices.Clone(q.Cluster.Lock.WorkerHalts), func(halt kube.Halt) bool {
		wanting := slices.DeleteFunc(slices.Clone(q.Workers), func(worker kube.Node) bool { return worker.Wants() != halt.Policy })
		return len(wanting) == 0 || slices.ContainsFunc(wanting, func(worker kube.Node) bool { return worker.Name == halt.Node && worker.Report.Failed == "" })
	})
	for _, worker := range q.Workers {
		known := slices.ContainsFunc(halts, func(halt kube.Halt) bool { return halt.Policy == worker.Wants() })
		if worker.Wants() != "" && worker.Report.Failed == worker.Wants() && !known {
			const longest = 500 // a worker must not be able to fill the Lease
			halts = append(halts, kube.Halt{Policy: worker.Wants(), Node: worker.Name, Reason: fmt.Sprintf("%.*s", longest, worker.Report.Reason)})
		}
	}
	return halts
}

func (q Queue) obstacle(worker kube.Node, grants []kube.Grant) string {
	lock, policy := q.Cluster.Lock, worker.Report.Policy
	if halt, halted := (kube.Rollout{Halts: slices.Concat(lock.Halts, q.Halts())}).HaltOf(policy); halted {
		return fmt.Sprintf("this policy failed on %s: %s", halt.Node, halt.Reason)
	}
	for _, server := range q.Cluster.Servers {
		// Servers go first, so that workers can neither run ahead of a failure nor crowd them out.
		if report := server.Report; report != nil && (report.Turn != "" || report.State == "waiting" && report.Policy == policy && report.Live != policy) {
			return "server " + server.Name + " goes first"
		}
	}
	var busy []string
	for _, grant := range grants {
		busy = append(busy, grant.Node)
	}
	switch {
	case lock.Paused != "":
		return "the cluster was paused by " + lock.Paused
	case lock.Holder != "":
		return lock.Holder + " holds the cluster's lock"
	case !worker.Ready:
		return "this worker is not Ready"
	case len(busy) >= q.Limit:
		return fmt.Sprintf("restart.maxUnavailable is %d, and it is the turn of %s", q.Limit, finding.Some(busy))
	}
	return ""
}
