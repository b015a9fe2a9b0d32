package prove

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

// Watched is the state of what may fail long after a proof, with no change of the node's config.
type Watched struct {
	Issuers []IssuerState
	// AuditLog is nil if the API server writes none to a file.
	AuditLog *LogSpace
	// AuditLoss is set if the policy's auditing no longer reaches the log.
	AuditLoss *Doubt
}

func watch(ctx context.Context, s Subject, isHealthy bool) Watched {
	watched := Watched{AuditLog: s.spaceOf(s.Manifest.Flags.AuditLogFile())}
	hasSection := auditing.Policy(s.runningFile) != nil || signon.Config(s.runningFile) != nil
	if !isHealthy || !hasSection || !s.connect() {
		return watched
	}
	defer s.client.Close()
	watched.Issuers = slices.DeleteFunc(tryIssuers(ctx, s), func(state IssuerState) bool { return !state.isKnown() })
	if t, err := trailOf(s); err == nil && t.isOurs && !t.isBatched {
		watched.AuditLoss = t.findLoss(ctx)
	}
	return watched
}

// findLoss sends a harmless read, since it runs every few minutes.
func (t trail) findLoss(ctx context.Context) *Doubt {
	read := reading("/api/v1/namespaces/kube-system", audit.Request{Verb: "get", Resource: "namespaces", Namespace: "kube-system", Name: "kube-system"})
	if !t.ruleFor(read.request).Logs() {
		return nil
	}
	if err := t.run(ctx, []*canary{read}); err == nil && !read.isAwaited() {
		return nil
	}
	return new(t.loss(read.name + " is not in " + t.log))
}
