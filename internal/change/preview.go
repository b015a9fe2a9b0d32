package change

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// previewCache spares a large cluster a listing of all its pods at every pass while a change waits.
type previewCache struct {
	key     string
	taken   time.Duration // as an uptime
	outlook impact.Outlook
}

// preview adds to a plan what it would break. It returns why that is not known, or "".
func (j *job) preview(ctx context.Context, node *observe.Node, p *plan.Plan, request plan.Request) string {
	switch {
	case !node.Live || node.BeforeFirstStart() || !node.Role.HasAPIServer() || !p.Changes() || node.Base.Problems.HasErrors():
		return ""
	case node.Cluster == nil:
		return node.ClusterErr.Error()
	}
	change := p.Impact(node)
	change.ListsFlagged = j.intent.IsCommand() // They hold nothing up, so only a person has a use for them.
	hash := sha256.New()
	fmt.Fprintln(hash, change.Flagging(), change.After.Images)
	for _, namespace := range change.Touched() {
		fmt.Fprintln(hash, namespace, change.Before.Signature(namespace), change.After.Signature(namespace))
	}
	key := fmt.Sprintf("%s %x", p.Inputs, hash.Sum(nil))
	if !j.previewStands(ctx, key) {
		found, err := impact.Preview(ctx, pulsing{j.cluster, j.Engine}, change)
		if err != nil {
			return err.Error()
		}
		j.previewed = previewCache{key, j.uptime(), found}
	}
	p.Add(node, request, j.previewed.outlook.Findings)
	return ""
}

// previewStands reports whether the last preview may be used again. One that refuses must not outlive its cause,
// or `status`, which is another process, would say that the change begins while the daemon still refuses it.
func (j *job) previewStands(ctx context.Context, key string) bool {
	const fresh = time.Minute
	last := j.previewed
	if last.key != key || j.uptime()-last.taken > fresh {
		return false
	}
	return last.outlook.Blocker == nil || j.cluster.IsUnchanged(ctx, *last.outlook.Blocker)
}

// previewAgain previews a change whose journal is open. It returns the first workload that is refused and was not accepted, and why that is not known.
func (j *job) previewAgain(ctx context.Context, node *observe.Node, record store.Record) (refusal, unknown string) {
	request := plan.Request{Ask: store.Ask{Kind: record.Kind, By: record.By, Retry: true}}
	planned := plan.Make(node, request)
	if !planned.To.Is(record.To) {
		return "", ""
	}
	unknown = j.preview(ctx, node, planned, request)
	for _, found := range planned.Findings.With(finding.Error) {
		if found.Code == finding.WouldRefuse {
			return found.Message, unknown
		}
	}
	return "", unknown
}

// pulsing keeps the watchdog quiet through a long listing, or thousands of updates.
type pulsing struct {
	Cluster
	engine *Engine
}

func (p pulsing) Workloads(ctx context.Context, visit func(kube.Workload)) error {
	return p.Cluster.Workloads(ctx, func(workload kube.Workload) {
		p.engine.pulse()
		visit(workload)
	})
}

func (p pulsing) Own(ctx context.Context, namespace kube.Namespace, fields deploy.Fields) error {
	p.engine.pulse()
	return p.Cluster.Own(ctx, namespace, fields)
}

func (p pulsing) Reclaim(ctx context.Context, namespace kube.Namespace, fields deploy.Fields, strayLabels []string) (deploy.Fields, error) {
	p.engine.pulse()
	return p.Cluster.Reclaim(ctx, namespace, fields, strayLabels)
}

func (p pulsing) MarkReady(ctx context.Context, namespace kube.Namespace, isReady bool) error {
	p.engine.pulse()
	return p.Cluster.MarkReady(ctx, namespace, isReady)
}
