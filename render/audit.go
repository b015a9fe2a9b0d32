package render

import (
	"cmp"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// audit uses flags alone. They beat RKE2's own key and its profile in every release, and
// with the key RKE2 would put a policy that logs nothing in place of a file that is missing.
func (r *renderer) audit() {
	section := r.policy.Audit
	if section == nil {
		return
	}
	doc := audit.Compose(section.Preset, section.Own.Node)
	if section.Preset != "" && !logsFailedPatches(r.Deployment.Rendering, r.policy) {
		doc = audit.WithPatchGuard(doc)
	}
	path := r.document(deploy.AuditFile, doc)
	r.flag(audit.FlagPolicyFile, path, section.Place)

	// RKE2's own values are repeated, since whether it passes them depends on its release and on how auditing was turned on.
	// A log that has had no limits gets none, or the API server would delete its old files.
	ownPath, givenPath := r.base.Flags.Last(audit.FlagPath).Value, section.Log[audit.FlagPath].Text
	keepsLog := r.base.Flags.Has(audit.FlagPolicyFile) && ownPath != "" && (givenPath == "" || givenPath == ownPath)
	for _, usual := range []struct{ flag, value string }{
		{audit.FlagPath, r.node.Base.DefaultAuditLog()}, {audit.FlagMaxAge, "30"}, {audit.FlagMaxBackup, "10"}, {audit.FlagMaxSize, "100"},
	} {
		given := section.Log[usual.flag]
		value := cmp.Or(given.Text, r.base.Flags.Last(usual.flag).Value)
		if value != "" || !keepsLog {
			r.flag(usual.flag, cmp.Or(value, usual.value), cmp.Or(given.Place, section.Place))
		}
	}
	if section.Preset == audit.STIG {
		r.flag(audit.FlagMode, audit.Strict, section.Place)
	}

	own := r.base.Flags.Last(audit.FlagPolicyFile)
	if own.Value != "" && audit.ParsePolicy(r.base.Read(own.Value).Data).LogsAnything() {
		r.replaces(section.Place, "audit", own.Value)
	}
}

// replaces tells that a file of the operator's is no longer read.
func (r *renderer) replaces(place finding.Place, section, path string) {
	r.Findings.Add(finding.OwnSettingReplaced.At(place, "the section %s takes the place of %s, which RKE2's config names", section, path).
		So("Nothing of that file applies, until the section is removed.").Do("copy what you need of it into the policy, and take it out of RKE2's config"))
}
