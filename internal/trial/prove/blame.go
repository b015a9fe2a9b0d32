package prove

import (
	"context"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func baseline(ctx context.Context, s Subject) store.Baseline {
	before := store.Baseline{Down: map[rke2.Program]string{}}
	// A component is not down for lacking the flags that the change is yet to bring.
	s.Expect.ComponentArgs = nil
	for _, component := range auxiliaries(s) {
		manifest := s.ManifestOf(component.Name)
		if manifest.Exists() && auxiliaryHealthy(ctx, s, component, manifest).Result != Passed {
			before.Down[component.Name] = manifest.UID
		}
	}
	if s.Cluster == nil {
		return before
	}
	before.Cluster = s.Cluster.ID()
	if !s.Role.HasAPIServer() || !s.connect() {
		return before
	}
	defer s.client.Close()
	before.Pod = new(s.testPod())
	before.Webhooks = webhookSettings(s.Snapshot)
	before.ServesLogs = readAnyLog(ctx, s) == nil
	before.Refused = map[string]string{}
	answers, _ := s.sendAll(ctx, slices.DeleteFunc(probesFor(s), func(p probe) bool { return p.outside }))
	for _, a := range answers {
		switch {
		case a.refusal == nil:
			before.Admitted = append(before.Admitted, a.probe.key())
		case kube.Answered(a.refusal):
			before.Refused[a.probe.key()] = refusalOf(a.refusal).cause
		}
	}
	return before
}

// fault is the verdict on something that depends on more than the node's config, as an issuer or a disk does.
// It is only a doubt, unless the change under way may have caused it.
func (s Subject) fault(doubt Doubt, isOfChange bool) Verdict {
	if s.OnDemand || isOfChange {
		return verdict(Wrong, "%s; fix: %s", doubt, doubt.Fix)
	}
	return doubtful(doubt)
}

// brings reports whether a change is going forward to a deployment that has a setting, from one that lacks it.
// A first start brings everything at once, and to go back from it would leave the node with no policy.
func (s Subject) brings(has func(deploy.Deployment) bool) bool {
	record := s.State.Journal
	goesForward := record != nil && !record.GoingBack() && record.By != store.FirstStart
	return goesForward && has(record.To) && !has(record.From)
}

// bringsFlag is brings for an item of the API server's flags.
func (s Subject) bringsFlag(name, value string) bool {
	return s.brings(func(deployment deploy.Deployment) bool {
		return slices.ContainsFunc(deployment.Settings, func(setting block.Setting) bool { return slices.Contains(setting.Values, name+"="+value) })
	})
}
