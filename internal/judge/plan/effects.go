package plan

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Effects says in words what a rollback takes away, brings back and restores.
func (p *Plan) Effects(node *observe.Node) []string {
	var effects []string
	if !p.To.Is(p.From) {
		running := withBlock(node.Snapshot, p.From, p.From.Revision)
		effects = slices.Concat(
			flagEffects(p.From, p.To),
			admissionEffects(Expect(running), Expect(p.After)),
			pluginEffects(running, p.After),
			p.documentEffects(),
			objectEffects(p.From.Objects, p.To.Objects),
			registryEffects(p.From, p.To),
		)
	}
	for _, restore := range p.Restores {
		effects = append(effects, restoreEffect(node, restore))
	}
	return effects
}

// LikelierWish points to `rollback --last` where a rollback leaves the policy, and the last change was not of that.
func (p *Plan) LikelierWish(node *observe.Node) string {
	last := node.State.Last
	switch {
	case p.To.Is(p.From):
		return ""
	case len(p.Restores) > 0:
		return "`rke2-steward rollback --last` would restore only your own files, and leave the policy"
	case last != nil && !last.OfPolicy:
		edited := finding.Some(slices.Sorted(maps.Keys(last.Files)))
		return "the last change was your own edit of " + edited + ", which stays; `rke2-steward rollback --last` undoes that"
	}
	return ""
}

// Asides explain the changes of the block that the policy does not account for.
func (p *Plan) Asides() []string {
	var asides []string
	before, after := ourFlags(p.From), ourFlags(p.To)
	if slices.ContainsFunc(after, rke2.Flag.GoesFirst) && !slices.ContainsFunc(before, rke2.Flag.GoesFirst) {
		asides = append(asides, "In the block, -= takes nothing away. It puts that flag before RKE2's own of the same name, where CIS scanners look.")
	}
	if before.Has(rke2.FlagPortSharing) && !after.Has(rke2.FlagPortSharing) {
		asides = append(asides, "The block no longer has "+rke2.FlagPortSharing+", under which a restart can lose audit events.")
	}
	return asides
}

// gainsAndLosses describes two lists by their difference.
func gainsAndLosses(what string, before, after []string) []string {
	var effects []string
	if lost := lacking(before, after); len(lost) > 0 {
		effects = append(effects, fmt.Sprintf("removes %s %s", what, finding.Some(lost)))
	}
	if gained := lacking(after, before); len(gained) > 0 {
		effects = append(effects, fmt.Sprintf("brings back %s %s", what, finding.Some(gained)))
	}
	return effects
}

// lacking returns the items of some that others does not have.
func lacking(some, others []string) []string {
	known := sets.New(others...)
	return slices.DeleteFunc(slices.Clone(some), known.Has)
}

func flagEffects(from, to deploy.Deployment) []string {
	var effects []string
	before, after := shownFlags(from), shownFlags(to)
	for _, flag := range lacking(before, after) {
		effects = append(effects, "removes the API server's flag "+flag)
	}
	for _, flag := range lacking(after, before) {
		effects = append(effects, "brings back the API server's flag "+flag)
	}
	return effects
}

func shownFlags(deployment deploy.Deployment) []string {
	var shown []string
	for _, flag := range ourFlags(deployment) {
		if flag.Name != rke2.FlagAdmissionFile {
			shown = append(shown, flag.Shown())
		}
	}
	return shown
}

// documentEffects is for files that both deployments have. One that comes or goes shows among the flags.
func (p *Plan) documentEffects() []string {
	var effects []string
	for _, name := range slices.Sorted(maps.Keys(p.To.Files)) {
		if name != deploy.AdmissionFile && deploy.HoldsSettings(name) && p.From.Files[name] != nil && p.changesFile(name) {
			effects = append(effects, "takes the settings in "+name+" back")
		}
	}
	return effects
}

func admissionEffects(before, after store.Expectation) []string {
	var effects []string
	for _, mode := range admission.Modes {
		if was, will := before.Security.Levels[mode], after.Security.Levels[mode]; was != will {
			effects = append(effects, fmt.Sprintf("takes Pod Security's %s from %s to %s", mode, was, will))
		}
	}
	for _, kind := range admission.ExemptionKinds {
		effects = append(effects, gainsAndLosses("the exemption of "+kind, before.Security.Exempt[kind], after.Security.Exempt[kind])...)
	}
	if was, will := before.Selectors.Default, after.Selectors.Default; was != will {
		effects = append(effects, fmt.Sprintf("takes the default node selector from %q to %q", was, will))
	}
	return append(effects, gainsAndLosses("the whitelist of", pairs(before.Selectors.Whitelists), pairs(after.Selectors.Whitelists))...)
}

func pairs(byNamespace map[string]string) []string {
	var all []string
	for _, namespace := range slices.Sorted(maps.Keys(byNamespace)) {
		all = append(all, fmt.Sprintf("%s (%s)", namespace, byNamespace[namespace]))
	}
	return all
}

func objectEffects(before, after deploy.Objects) []string {
	var effects []string
	for _, field := range []struct{ key, what string }{
		{deploy.LevelLabel(admission.Enforce), "the Pod Security level of namespace"},
		{deploy.LevelLabel(admission.Audit), "the audit level of namespace"},
		{deploy.LevelLabel(admission.Warn), "the warn level of namespace"},
		{deploy.SelectorAnnotation, "the node selector of namespace"},
	} {
		effects = append(effects, gainsAndLosses(field.what, valuesOf(before, field.key), valuesOf(after, field.key))...)
	}
	if before.Restore && !after.Restore {
		effects = append(effects, "stops restoring the namespaces' labels and annotations")
	} else if after.Restore && !before.Restore {
		effects = append(effects, "restores the namespaces' labels and annotations again")
	}
	return append(effects, gainsAndLosses("Rancher's updatePSA for", before.UpdatePSA, after.UpdatePSA)...)
}

func valuesOf(objects deploy.Objects, key string) []string {
	values := map[string]string{}
	for namespace, fields := range objects.ByKey() {
		if value, isSet := fields[key]; isSet {
			values[namespace] = value
		}
	}
	return pairs(values)
}

func pluginEffects(before, after *rke2.Snapshot) []string {
	was, _ := before.APIServer(before.Config).Admission()
	will, _ := after.APIServer(after.Config).Admission()
	var effects []string
	for _, plugin := range admission.Configurable() {
		isSaidAbove := plugin == admission.PodSecurity || plugin == admission.PodNodeSelector
		if !isSaidAbove && !bytes.Equal(was.Entry(plugin).Settings.Bytes(), will.Entry(plugin).Settings.Bytes()) {
			effects = append(effects, "takes the settings of "+plugin+" back")
		}
	}
	return effects
}

// registryEffects names no values, since those may be credentials.
func registryEffects(from, to deploy.Deployment) []string {
	before, after := from.Files[deploy.RegistriesFile], to.Files[deploy.RegistriesFile]
	switch {
	case bytes.Equal(before, after):
		return nil
	case after == nil:
		return []string{"removes the policy's registry settings"}
	}
	return []string{"brings back the earlier registry settings"}
}

func restoreEffect(node *observe.Node, restore hostfs.Edit) string {
	restored := node.With(restore).Base
	var changes []string
	for _, key := range node.Base.Differences(restored) {
		changes = append(changes, key+" "+difference(key, node.Base.Texts(key), restored.Texts(key)))
	}
	effect := "restores " + restore.Path
	if restore.After == nil {
		effect = "removes " + restore.Path
	}
	if len(changes) == 0 || node.Base.Problems.HasErrors() {
		return effect
	}
	return effect + ": " + strings.Join(changes, "; ")
}
