package prove

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Watched is the state of what may fail long after a proof, with no change of the node's config.
type Watched struct {
	Issuers []IssuerState
	// AuditLog is nil if the API server writes none to a file.
	AuditLog *LogSpace
	// AuditLoss is set if the policy's auditing no longer reaches the log.
	AuditLoss *Doubt
}

// Watch looks at the issuers and the audit log of a node that has an API server. Only a healthy one is sent any request.
func (Live) Watch(ctx context.Context, node *observe.Node, isHealthy bool) (watched Watched) {
	watched.AuditLog = logSpace(node)
	hasSection := ownFile(node, deploy.AuditFile) != nil || ownFile(node, deploy.AuthenticationFile) != nil
	if !isHealthy || !hasSection {
		return watched
	}
	client, err := observe.Dial(node)
	if err != nil {
		return watched // The health checks have the same error.
	}
	defer client.Close()
	watched.Issuers = slices.DeleteFunc(tryIssuers(ctx, node, client), func(state IssuerState) bool { return !state.isKnown() })
	if t, err := trailOf(node); err == nil && t.isOurs && !t.isBatched {
		watched.AuditLoss = t.findLoss(ctx, node, client)
	}
	return watched
}

// findLoss sends a harmless read, since it runs every few minutes.
func (t trail) findLoss(ctx context.Context, node *observe.Node, client *kube.Client) *Doubt {
	const path = "/api/v1/namespaces/kube-system"
	read := &canary{
		name:    "GET " + path,
		request: audit.Request{Verb: "get", Resource: "namespaces", Namespace: "kube-system", Name: "kube-system"},
		send:    func(ctx context.Context, client *kube.Client) error { return client.Touch(ctx, path) },
	}
	if !t.ruleFor(client, read.request).Logs() {
		return nil
	}
	if err := t.run(ctx, client, []*canary{read}); err == nil && !read.isAwaited() {
		return nil
	}
	return new(t.loss(node, read.name+" is not in "+t.log))
}
