package change

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func (j *job) publish(ctx context.Context, node observe.Link, report *kube.Report) error {
	return j.cluster.Publish(ctx, node.Name, kube.PublicationOf(node.Cluster.Self, report))
}

// lostHolder names the holder of the lock if its Node has been deleted, or is "". The workers would wait for it for ever.
func (j *job) lostHolder(ctx context.Context, node observe.Link) string {
	holder := node.Cluster.Lock.Holder
	isKnown := slices.ContainsFunc(node.Cluster.Servers, func(server kube.Node) bool { return server.Name == holder })
	if holder == "" || isKnown || (probes{cluster: j.cluster}).Exists(ctx, holder) {
		return ""
	}
	return holder
}

func (j *job) settleLock(ctx context.Context, node *observe.Node, lostHolder string) error {
	return kube.UpdateLock(ctx, j.cluster, func(lock *kube.Lock) error {
		if lock.Holder == lostHolder {
			lock.Holder, lock.Since = "", time.Time{}
		}
		*lock = rollout.Settled(*lock, node)
		return nil
	})
}

// takeLock fails if the lock has changed since it was observed. A worker's turn is the servers' answer, and takes no write.
func (j *job) takeLock(ctx context.Context, node *observe.Node) error {
	if node.Role == rke2.Worker {
		return nil
	}
	return j.cluster.SaveLock(ctx, rollout.Taken(node))
}

// readQueue takes the limit and the timeout from the server's policy, since a worker's word counts for nothing.
func (j *job) readQueue(ctx context.Context, node *observe.Node) (rollout.Queue, error) {
	workers, err := j.cluster.QueuedWorkers(ctx)
	restart, total := node.Restart(), 0
	if err == nil && restart.MaxUnavailable.Percent && len(workers) > 0 {
		total, err = j.cluster.CountWorkers(ctx)
	}
	return rollout.Queue{Cluster: node.Cluster, Workers: workers, Limit: restart.MaxUnavailable.Of(total), Timeout: restart.Timeout, Now: node.Now}, err
}

func (j *job) serveWorkers(ctx context.Context, work Work) error {
	if work.QueueErr != nil {
		return work.QueueErr
	}
	service := work.Workers
	if service.Lock != nil {
		return j.cluster.SaveLock(ctx, *service.Lock)
	}
	var errs []error
	for _, reply := range service.Replies {
		errs = append(errs, j.cluster.Reply(ctx, reply.Worker, reply.Answer))
	}
	return errors.Join(errs...)
}

// retryEverywhere asks every node on which a policy failed to try it again.
func (j *job) retryEverywhere(ctx context.Context, node *observe.Node, policy deploy.PolicyDigest) error {
	if node.Cluster == nil || node.Role == rke2.Worker || policy == "" {
		return nil
	}
	workers, err := j.cluster.QueuedWorkers(ctx)
	for _, worker := range workers {
		if err == nil && worker.Report != nil && worker.Report.Failed == policy {
			err = j.cluster.Reply(ctx, worker, &kube.Answer{Retry: policy})
		}
	}
	if lock := node.Cluster.Lock; err != nil || len(lock.Halts)+len(lock.WorkerHalts) == 0 {
		return err
	}
	return kube.UpdateLock(ctx, j.cluster, func(lock *kube.Lock) error {
		*lock = rollout.Retrying(*lock, policy)
		return nil
	})
}

// announce records how a change ended as an Event on the Node, if the cluster can be reached.
func (j *job) announce(ctx context.Context, node observe.Link, event store.Event) {
	if node.Cluster == nil {
		return
	}
	reason, isWarning := "PolicyLive", false
	switch event.Outcome {
	case store.RolledBack:
		reason, isWarning = "PolicyRolledBack", true
	case store.Failed:
		reason, isWarning = "RollbackFailed", true
	case store.Repaired:
		reason = "NodeRecovered"
	}
	_ = j.cluster.Announce(ctx, node.Cluster.Self, reason, status.Describe(event), isWarning) // the history has it too
}

// RetryEverywhere ends the halts of a policy, as `apply --retry` does, and does nothing else.
func (e *Engine) RetryEverywhere(ctx context.Context, policy deploy.PolicyDigest) error {
	j := e.newJob(Routine())
	defer j.disconnect()
	node, err := e.Observer.Files(ctx, nil)
	if err != nil {
		return err
	}
	node = j.connect(ctx, node)
	return cmp.Or(node.ClusterErr, j.retryEverywhere(ctx, node, policy))
}
