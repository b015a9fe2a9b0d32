package prove

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// ownFile returns the content of a file of the revision that the API server runs, or nil if that has none of the name.
func ownFile(node *observe.Node, name string) []byte {
	return node.RevisionFile(node.Manifest.Revision(), name)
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
