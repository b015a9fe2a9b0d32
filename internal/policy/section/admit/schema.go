package admit

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/ownrules"
)

var (
	levelNames = []string{"privileged", "baseline", "restricted"}
	driftModes = []string{refuseDrift, restoreDrift, reportDrift}
)

var (
	// A selector has several forms, and is checked where it is decoded.
	selector = yamldoc.Anything.NeedsValue()
	level    = decode.Setting.WithLazy(levelHints)
	plugins  = yamldoc.ListOf(yamldoc.Text.WithLazy(pluginHints))
)

var (
	enforceLevel = level.About("Pods below this level are refused. restricted:v1.31 pins a version.")
	auditLevel   = level.About("Pods below this level are marked in the audit log.")
	warnLevel    = level.About("Whoever creates a pod below this level gets a warning.")
)

var keys = yamldoc.Fields{
	"podSecurity": yamldoc.Object(yamldoc.Fields{
		"enforce": enforceLevel,
		"audit":   auditLevel,
		"warn":    warnLevel,
		"exempt": yamldoc.Object(yamldoc.Fields{
			"presets":        yamldoc.ListOf(yamldoc.Text.WithLazy(presetHints)).About("Software whose namespaces are exempt."),
			"namespaces":     decode.Texts.About("Namespaces that are exempt, each named in full."),
			"usernames":      decode.Texts.About("Users whose own requests are exempt."),
			"runtimeClasses": decode.Texts.About("Runtime classes whose pods are exempt."),
			"remove":         decode.Texts.About("Namespaces taken out of RKE2's own exemptions and those of the presets."),
		}).About("What Pod Security leaves alone, beside what RKE2's own config exempts."),
	}).About("The cluster's default Pod Security levels."),
	"podNodeSelector": yamldoc.Object(yamldoc.Fields{
		"default": selector.About("The node selector, as label=value, of namespaces that have none of their own."),
		"exempt":  decode.Texts.About("Namespaces kept out of the default, beside the system's."),
	}).About("The cluster's default node selector."),
	"namespaces": yamldoc.MapOf(yamldoc.Object(yamldoc.Fields{
		"nodeSelector":     selector.About("Given to every new pod here, as label=value,label=value."),
		"allowedSelectors": selector.About("A whitelist for a pod's whole selector, with one value for each label."),
		"podSecurity": yamldoc.Object(yamldoc.Fields{"enforce": enforceLevel, "audit": auditLevel, "warn": warnLevel}).
			OrShort(enforceLevel).NeedsValue().About("The levels here, instead of the defaults. A level by itself is enforced."),
	}).NeedsValue()).About("Settings of namespaces, by name or by a pattern such as team-*."),
	"namespaceDrift": decode.OneOf(driftModes).About("Whether an edit that loosens a namespace is refused, is also put back, or is only reported."),
	"admission": yamldoc.Object(yamldoc.Fields{
		"enable":    plugins.About("Admission plugins to turn on."),
		"disable":   plugins.About("Admission plugins to turn off."),
		"configure": yamldoc.MapOf(yamldoc.Anything).WithLazy(pluginSettingsHints).About("Upstream's own settings, by plugin. Configuring a plugin enables it."),
		"policies":  ownrules.Policies,
	}).About("Other admission plugins, and your own rules."),
}

func levelHints() yamldoc.Hints {
	version := yamldoc.AnyOf("latest") + `|[vV]?1\.\d+`
	return yamldoc.Hints{Examples: levelNames, Pattern: yamldoc.AnyOf(levelNames...) + `(\s*:\s*(` + version + `))?`}
}

func presetHints() yamldoc.Hints {
	names := slices.Sorted(maps.Keys(presets))
	return yamldoc.Hints{Examples: names, Pattern: `(` + yamldoc.AnyOf(names...) + `(\s*,\s*|\s*$))*`}
}

func pluginHints() yamldoc.Hints {
	return yamldoc.Hints{Examples: slices.Sorted(maps.Keys(admission.Plugins()))}
}

func pluginSettingsHints() yamldoc.Hints {
	settings := yamldoc.Fields{}
	for _, plugin := range admission.Configurable() {
		if ownSections[plugin] == "" {
			settings[plugin] = admission.Schema(plugin).NeedsValue()
		}
	}
	return yamldoc.Hints{Keys: settings, AnyCase: true}
}
