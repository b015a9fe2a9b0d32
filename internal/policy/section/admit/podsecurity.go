package admit

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

func (d *decoder) podSecurity(s *Settings, section yamldoc.Node) {
	s.Levels, s.Exempt = map[string]Level{}, map[string]decode.Value{}
	for _, mode := range admission.Modes {
		if value := section.Get(mode); value.Kind == yamldoc.Scalar {
			s.Levels[mode] = d.level(value)
		}
	}
	for _, kind := range admission.ExemptionKinds {
		if names := d.names(kind, section.Get("exempt", kind)); !names.IsZero() {
			s.Exempt[kind] = names
		}
	}
	s.Presets = d.presets(section.Get("exempt", "presets"))
	s.Remove = d.names("namespaces", section.Get("exempt", "remove"))
	exempt := sets.New(s.Exempt["namespaces"].Texts()...)
	for _, name := range s.Remove.Items {
		if exempt.Has(name.Text) {
			d.Invalid(name, "keep it in one list", "%s is both exempted and removed from the exemptions", name.Text)
		}
	}
}

// level reads "restricted" or "restricted:v1.31".
func (d *decoder) level(value yamldoc.Node) Level {
	name, version, pinned := strings.Cut(strings.ToLower(value.Text), ":")
	name, version = strings.TrimSpace(name), strings.TrimSpace(version)
	if _, err := psa.ParseLevel(name); err != nil {
		fix := finding.Suggest(name, levelNames, "write privileged, baseline or restricted")
		d.Invalid(value, fix, "%q is not a Pod Security level", value.Text)
	}
	if strings.HasPrefix(version, "1.") {
		version = "v" + version
	}
	if _, err := psa.ParseVersion(version); pinned && err != nil {
		d.Invalid(value, "write latest or a minor, such as "+name+":v1.31", "%q is not a Pod Security version", version)
	}
	return Level{admission.Level{Name: name, Version: version}, value.Place}
}

// Level is a Pod Security level. An empty Version inherits the base's.
type Level struct {
	admission.Level
	finding.Place `json:"-"`
}

// names decodes a list of one of admission.ExemptionKinds.
func (d *decoder) names(kind string, list yamldoc.Node) decode.Value {
	items := list.Items
	if kind != "usernames" {
		items = decode.Words(list)
	}
	for _, item := range items {
		d.Found.Add(admission.CheckName(kind, item)...)
	}
	return decode.Set(items)
}
