package policy

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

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

func waiverHints() yamldoc.Hints {
	codes := yamldoc.Fields{}
	for _, code := range finding.Codes() {
		if code.Waivable() {
			codes[string(code)] = decode.Setting
		}
	}
	return yamldoc.Hints{Keys: codes}
}
