package admit

import (
	"maps"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// guard comes after the flags, which may disable the plugin that it needs.
func (r *renderer) guard() deploy.Guard {
	switch obstacle := r.WhyNoRules(); {
	case !r.objects.HasEntries():
		return deploy.NoGuard
	case r.settings.ReportsDrift:
		return deploy.GuardOff
	case obstacle != "":
		r.holdForGaps(obstacle)
		return deploy.NoGuard
	}
	return deploy.GuardOn
}

// holdForGaps finds the patterns under which a new namespace would at first admit what the policy refuses.
// A pattern that is in force has had its acceptance, so an upgrade of the steward holds nothing.
func (r *renderer) holdForGaps(obstacle string) {
	config := r.Admission
	if config == nil {
		base, _ := r.Base.Admission()
		config = &base
	}
	level, selector := config.Security().Enforce(), config.Selectors().Default
	inForce := r.InForce.Objects.ByKey()

	var open []string
	for _, entry := range r.objects.Patterns {
		enforcesMore := level.WeakerThan(entry.Fields.Level(admission.Enforce).Or(level))
		own := entry.Fields[deploy.SelectorAnnotation]
		selectsOthers := own != "" && own != selector
		isNew := !maps.Equal(inForce[entry.Key], entry.Fields)
		if isNew && (enforcesMore || selectsOthers) {
			open = append(open, entry.Key)
		}
	}
	if len(open) == 0 {
		return
	}
	place := r.settings.Namespaces[open[0]].Place
	r.Findings.Add(finding.NamespaceUnguarded.At(place, "%s asks for more than the cluster's defaults, and cannot be guarded: %s", finding.Some(open), obstacle).
		So("A pod that is created together with its namespace gets in under the defaults, and stays.").
		Do("make the defaults as strict as the pattern, and name the exceptions"))
}
