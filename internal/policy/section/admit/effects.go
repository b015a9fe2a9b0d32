package admit

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

func effects(rollback section.Rollback) []string {
	return slices.Concat(
		admissionEffects(rollback),
		pluginEffects(rollback.Before, rollback.After),
		objectEffects(rollback.From.Objects, rollback.To.Objects),
	)
}

func admissionEffects(rollback section.Rollback) []string {
	var before, after store.Expectation
	expect(rollback.Before, &before)
	expect(rollback.After, &after)
	var effects []string
	for _, mode := range admission.Modes {
		if was, will := before.Security.Levels[mode], after.Security.Levels[mode]; was != will {
			effects = append(effects, fmt.Sprintf("takes Pod Security's %s from %s to %s", mode, was, will))
		}
	}
	for _, kind := range admission.ExemptionKinds {
		effects = append(effects, section.GainsAndLosses("the exemption of "+kind, before.Security.Exempt[kind], after.Security.Exempt[kind])...)
	}
	if was, will := before.Selectors.Default, after.Selectors.Default; was != will {
		effects = append(effects, fmt.Sprintf("takes the default node selector from %q to %q", was, will))
	}
	return append(effects, section.GainsAndLosses("the whitelist of", pairs(before.Selectors.Whitelists), pairs(after.Selectors.Whitelists))...)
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
		effects = append(effects, section.GainsAndLosses(field.what, valuesOf(before, after, field.key), valuesOf(after, before, field.key))...)
	}
	if before.Restore && !after.Restore {
		effects = append(effects, "stops restoring the namespaces' labels and annotations")
	} else if after.Restore && !before.Restore {
		effects = append(effects, "restores the namespaces' labels and annotations again")
	}
	if before.Guards() && !after.Guards() {
		effects = append(effects, "removes the guard of the namespaces")
	} else if after.Guards() && !before.Guards() {
		effects = append(effects, "brings back the guard of the namespaces")
	}
	return effects
}

// valuesOf also has what a pattern gives to a namespace that only the other objects name.
func valuesOf(objects, other deploy.Objects, key string) []string {
	values := map[string]string{}
	for namespace := range other.Namespaces {
		if value, isSet := objects.For(namespace)[key]; isSet {
			values[namespace] = value
		}
	}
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
