package auditing

import (
	"cmp"

	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Target is the API server.
func (Settings) Target() rke2.Program { return rke2.KubeAPIServer }

// LeaksUnder reports whether a rendering gives a preset without the rule for patches of Secrets.
func (s Settings) LeaksUnder(rendering deploy.Rendering) bool {
	return rendering < deploy.OwnPort && s.Preset != ""
}

// Render uses flags alone. They beat RKE2's own key and its profile in every release, and
// with the key RKE2 would put a policy that logs nothing in place of a file that is missing.
func (s Settings) Render(r *section.Renderer) {
	doc := audit.Compose(s.Preset, s.Own.Node)
	if s.Preset != "" && !s.LeaksUnder(r.Rendering) {
		doc = audit.WithPatchGuard(doc)
	}
	path := r.Document(policyFile, doc)
	r.Flag(rke2.KubeAPIServer, audit.FlagPolicyFile, path, s.Place)

	// RKE2's own values are repeated, since whether it passes them depends on its release and on how auditing was turned on.
	// A log that has had no limits gets none, or the API server would delete its old files.
	ownPath, givenPath := r.Base.Flags.Last(audit.FlagPath).Value, s.Log[audit.FlagPath].Text
	keepsLog := r.Base.Flags.Has(audit.FlagPolicyFile) && ownPath != "" && (givenPath == "" || givenPath == ownPath)
	for _, usual := range []struct{ flag, value string }{
		{audit.FlagPath, r.Node.Base.DefaultAuditLog()}, {audit.FlagMaxAge, "30"}, {audit.FlagMaxBackup, "10"}, {audit.FlagMaxSize, "100"},
	} {
		given := s.Log[usual.flag]
		value := cmp.Or(given.Text, r.Base.Flags.Last(usual.flag).Value)
		if value != "" || !keepsLog {
			r.Flag(rke2.KubeAPIServer, usual.flag, cmp.Or(value, usual.value), cmp.Or(given.Place, s.Place))
		}
	}
	if s.Preset == audit.STIG {
		r.Flag(rke2.KubeAPIServer, audit.FlagMode, audit.Strict, s.Place)
	}

	own := r.Base.Flags.Last(audit.FlagPolicyFile)
	if own.Value != "" && audit.ParsePolicy(r.Base.Read(own.Value).Data).LogsAnything() {
		r.Replaces(s.Place, "audit", own.Value)
	}
}
