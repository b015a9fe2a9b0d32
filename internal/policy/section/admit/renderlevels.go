package admit

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func (r *renderer) podSecurity(base admission.Config) admission.Config {
	if problems := base.Entry(admission.PodSecurity).Judge(admission.Server{Minor: r.Node.Version.Minor}); problems.HasErrors() {
		r.Findings.Add(problems...) // a key that we dropped here might have been meant to protect
	}
	settings := base.Normal().Entry(admission.PodSecurity).Settings
	for mode, level := range r.settings.Levels {
		settings = settings.With(yamldoc.String(level.Name, level.Place), "defaults", mode)
		if level.Version != "" {
			settings = settings.With(yamldoc.String(level.Version, level.Place), "defaults", mode+"-version")
		}
	}
	for _, kind := range admission.ExemptionKinds {
		names := slices.Concat(settings.Get("exemptions", kind).Items, r.settings.Exempt[kind].Items)
		if kind == "namespaces" {
			names = r.exemptNamespaces(names)
		}
		settings = settings.With(admission.SortedSet(names), "exemptions", kind)
	}
	config := base.With(admission.PodSecurity, settings)
	r.guardLevel(base.Security(), config.Security())
	return config
}

func (r *renderer) exemptNamespaces(names []yamldoc.Node) []yamldoc.Node {
	for _, level := range r.settings.Levels {
		if !level.Privileged() {
			// RKE2's own pods need privileges. Its CIS default exempts them; its other default has no need to.
			for _, name := range r.Node.Base.PrivilegedNamespaces() {
				names = append(names, yamldoc.String(name, finding.BySteward))
			}
		}
	}
	for _, preset := range r.settings.Presets.Items {
		for _, name := range PresetNamed(preset.Text).Namespaces {
			names = append(names, yamldoc.String(name, preset.Place))
			r.Presets = deploy.Digest(map[string][]byte{r.Presets: []byte(name)})
		}
	}
	r.findMisspeltRemovals(yamldoc.Node{Kind: yamldoc.List, Items: names}.Texts())
	removed := sets.New(r.settings.Remove.Texts()...)
	return slices.DeleteFunc(names, func(name yamldoc.Node) bool { return removed.Has(name.Text) })
}

// findMisspeltRemovals looks only at the first names that are not exempt, since each is compared with every exemption.
func (r *renderer) findMisspeltRemovals(exempt []string) {
	const mostCompared = 20
	isExempt := sets.New(exempt...)
	unknown := slices.DeleteFunc(slices.Clone(r.settings.Remove.Items), func(name yamldoc.Node) bool { return isExempt.Has(name.Text) })
	for _, name := range unknown[:min(len(unknown), mostCompared)] {
		if fix := finding.Suggest(name.Text, exempt, ""); fix != "" {
			r.Findings.Add(finding.EntryIgnored.At(name.Place, "%s is to be removed from the exemptions, and is not among them", name.Text).Do("%s", fix))
		}
	}
}

func (r *renderer) howToEndExemption(namespace string) string {
	switch {
	case slices.Contains(r.Node.Base.PrivilegedNamespaces(), namespace):
		return "take the level out; RKE2's own pods need the exemption"
	case slices.ContainsFunc(r.settings.Exempt["namespaces"].Items, func(name yamldoc.Node) bool { return name.Text == namespace }):
		return "take it out of podSecurity.exempt.namespaces"
	}
	return "list it under podSecurity.exempt.remove"
}

func (r *renderer) guardLevel(base, result admission.Security) {
	if i := slices.Index(r.settings.Remove.Texts(), "kube-system"); i >= 0 && !result.Enforce().Privileged() {
		r.Findings.Add(finding.SystemNotExempt.At(r.settings.Remove.Items[i].Place, "kube-system would not be exempt from Pod Security").
			So("RKE2's own pods, the CNI among them, would be refused.").Do("take it out of remove"))
	}
	exempt := sets.New(result.Exempt["namespaces"]...)
	for name, namespace := range r.settings.Namespaces {
		for _, level := range namespace.Levels() {
			if !level.Privileged() && exempt.Has(name) {
				r.Findings.Add(finding.EntryIgnored.At(level.Place, "namespace %s is given a level, and is also exempt", name).
					So("The exemption wins.").Do("%s", r.howToEndExemption(name)))
			}
		}
	}
	if !r.Base.Flags.Switches().On(admission.PodSecurity) {
		return
	}
	weaker := func(place finding.Place, what string) {
		r.Findings.Add(finding.WeakerThanBase.At(place, "the policy %s, and the node would enforce %s without it", what, base.Enforce()).
			About(finding.OfLevel.Named(admission.Enforce)).
			So("Pods that the node's own config refuses would be admitted.").Do("enforce %s, or leave enforce out", base.Enforce()))
	}
	if i := slices.Index(r.settings.Disable.Texts(), admission.PodSecurity); i >= 0 && !base.Enforce().Privileged() {
		weaker(r.settings.Disable.Items[i].Place, "disables PodSecurity")
	} else if result.Enforce().WeakerThan(base.Enforce()) {
		weaker(r.settings.Levels["enforce"].Place, "enforces "+result.Enforce().String())
	}
}
