// Package admit is the sections of the policy that say which pods are admitted: podSecurity, podNodeSelector, namespaces
// and admission. They are one subject, since they render to one admission file and to the same namespaces.
package admit

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys:        keys,
	Decode:      decodeSettings,
	DigestsFlat: true,
	Files:       []part.Description{admissionFile},
	Expect:      expect,
	Effects:     effects,
	Outdated:    strandedNamespace,
}

var admissionFile = part.Description{Name: "admission.yaml", Target: rke2.KubeAPIServer, IsPublic: true, InEffect: inEffect}

// Settings are what a policy says under those keys.
type Settings struct {
	Levels  map[string]Level        `json:"levels,omitempty"` // by mode
	Exempt  map[string]decode.Value `json:"exempt,omitempty"` // lists, by kind
	Presets decode.Value            `json:"presets,omitzero"`
	Remove  decode.Value            `json:"remove,omitzero"` // namespaces

	DefaultSelector decode.Value `json:"defaultSelector,omitzero"`
	SelectorExempt  decode.Value `json:"selectorExempt,omitzero"`

	Namespaces    map[string]Namespace `json:"namespaces,omitempty"` // by name or pattern
	RestoresDrift bool                 `json:"restoresDrift,omitempty"`
	// ReportsDrift turns the guard off. It is not in the digest, since releases with no guard gave report the digest of the default.
	ReportsDrift bool `json:"-"`
	// Patterns are the keys of Namespaces that are no names, the narrowest first.
	Patterns []deploy.Pattern `json:"-"`

	Enable    decode.Value            `json:"enable,omitzero"`
	Disable   decode.Value            `json:"disable,omitzero"`
	Configure map[string]decode.Value `json:"configure,omitempty"` // by plugin
}

type decoder struct{ *decode.Decoder }

// decodeSettings never returns nil. The admission file is also what tells the revision of an API server that other sections configure.
func decodeSettings(mistakes *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	d := decoder{mistakes}
	var settings Settings
	d.podSecurity(&settings, root.Get("podSecurity"))
	d.selectors(&settings, root.Get("podNodeSelector"))
	d.namespaces(&settings, root.Get("namespaces"))
	drift := d.Choice(root, "namespaceDrift", driftModes...)
	settings.RestoresDrift = drift == restoreDrift
	settings.ReportsDrift = drift == reportDrift
	d.admission(&settings, root.Get("admission"))
	return settings
}

// Target is the cluster alone if the settings need neither an admission file nor a flag.
func (s Settings) Target() rke2.Program {
	setsLevels := len(s.Levels)+len(s.Exempt) > 0 || !s.Presets.IsZero() || !s.Remove.IsZero()
	setsSelectors := s.hasWhitelists() || !s.DefaultSelector.IsZero()
	setsPlugins := len(s.plugins()) > 0 || !s.Disable.IsZero()
	if setsLevels || setsSelectors || setsPlugins {
		return rke2.KubeAPIServer
	}
	return part.Cluster
}

// PlaceOf finds a plugin, a level, a namespace or a node selector.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	switch subject.Kind {
	case finding.OfPlugin:
		return placeAmong(slices.Concat(s.Disable.Items, s.Enable.Items), subject.Name)
	case finding.OfLevel:
		return s.Levels[subject.Name].Place
	case finding.OfNamespace:
		return s.entryOf(subject.Name).Place
	case finding.OfSelector:
		return s.placeOfSelector(subject.Name)
	}
	return finding.Place{}
}

func (s Settings) placeOfSelector(selector string) finding.Place {
	if selector == "" {
		return s.DefaultSelector.Place
	}
	selectors := []yamldoc.Node{s.DefaultSelector.Node}
	for _, name := range slices.Sorted(maps.Keys(s.Namespaces)) {
		selectors = append(selectors, s.Namespaces[name].NodeSelector.Node)
	}
	return placeAmong(selectors, selector)
}

func placeAmong(values []yamldoc.Node, text string) finding.Place {
	for _, value := range values {
		if value.Text == text {
			return value.Place
		}
	}
	return finding.Place{}
}
