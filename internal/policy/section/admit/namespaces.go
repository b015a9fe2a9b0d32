package admit

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The values of namespaceDrift. The first is the default.
const (
	refuseDrift  = "refuse"
	restoreDrift = "restore"
	reportDrift  = "report"
)

// Namespace is what the policy says of one namespace, or of those that match a pattern.
type Namespace struct {
	finding.Place    `json:"-"`
	NodeSelector     decode.Value `json:"nodeSelector,omitzero"`
	PodSecurity      *Level       `json:"podSecurity,omitempty"` // the one that is enforced
	AllowedSelectors decode.Value `json:"allowedSelectors,omitzero"`
	Audit            *Level       `json:"audit,omitempty"`
	Warn             *Level       `json:"warn,omitempty"`
}

// Levels returns those that the entry has, by mode.
func (n Namespace) Levels() map[string]*Level {
	levels := map[string]*Level{admission.Enforce: n.PodSecurity, admission.Audit: n.Audit, admission.Warn: n.Warn}
	maps.DeleteFunc(levels, func(_ string, level *Level) bool { return level == nil })
	return levels
}

// Fields returns the labels and annotations that the entry comes to.
func (n Namespace) Fields() deploy.Fields {
	fields := deploy.Fields{}
	if !n.NodeSelector.IsZero() {
		fields[deploy.SelectorAnnotation] = n.NodeSelector.Text
	}
	for mode, level := range n.Levels() {
		fields.SetLevel(mode, level.Level)
	}
	return fields
}

// IsEmpty reports whether the entry sets nothing, which keeps its namespaces out of wider patterns.
func (n Namespace) IsEmpty() bool { return len(n.Fields()) == 0 && n.AllowedSelectors.IsZero() }

func (d *decoder) selectors(s *Settings, section yamldoc.Node) {
	s.DefaultSelector = d.selector(section.Get("default"), admission.DefaultSelectorKey)
	s.SelectorExempt = d.names("namespaces", section.Get("exempt"))
}

func (d *decoder) namespaces(s *Settings, section yamldoc.Node) {
	s.Namespaces = map[string]Namespace{}
	exempt := sets.New(s.SelectorExempt.Texts()...)
	for _, field := range section.Fields {
		name := field.Key
		d.namespaceKey(field)
		namespace := Namespace{
			Place:            field.Place,
			NodeSelector:     d.selector(field.Value.Get("nodeSelector"), name),
			AllowedSelectors: d.selector(field.Value.Get("allowedSelectors"), name),
		}
		d.namespaceLevels(&namespace, field.Value.Get("podSecurity"))
		s.Namespaces[name] = namespace

		selector := namespace.NodeSelector
		if selector.Text != "" && exempt.Has(name) {
			d.Invalid(selector.Node, "take it out of podNodeSelector.exempt; its own selector replaces the default anyway",
				"%s has a node selector, and is also listed as having none", name)
		}
		whitelist := admission.Selectors{Whitelists: map[string]string{name: namespace.AllowedSelectors.Text}}
		if !whitelist.Admits(name, &selector.Text) {
			d.Found.Add(finding.SelectorNotAllowed.At(namespace.AllowedSelectors.Place, "allowedSelectors of %s leaves out its own nodeSelector, %s", name, selector.Text).
				So("Every pod in %s would be refused.", name).Do("add %s to allowedSelectors", selector.Text))
		}
	}
	s.Patterns = patternsOf(s.Namespaces)
	d.comparePatterns(s.Patterns, s.Namespaces)
}

// namespaceLevels reads a level for each mode, or the enforced level by itself.
func (d *decoder) namespaceLevels(namespace *Namespace, levels yamldoc.Node) {
	if levels.Kind == yamldoc.Scalar {
		namespace.PodSecurity = new(d.level(levels))
		return
	}
	if levels.Kind == yamldoc.Map && len(levels.Fields) == 0 {
		d.Invalid(levels, "give enforce, audit or warn a level, or remove the line", "podSecurity has no level")
	}
	levelOf := func(mode string) *Level {
		if value := levels.Get(mode); value.Kind == yamldoc.Scalar {
			return new(d.level(value))
		}
		return nil
	}
	namespace.PodSecurity = levelOf(admission.Enforce)
	namespace.Audit = levelOf(admission.Audit)
	namespace.Warn = levelOf(admission.Warn)
}

// selector reads "a=b,c=d", a list of pairs or a map. whose is a namespace or admission.DefaultSelectorKey.
func (d *decoder) selector(value yamldoc.Node, whose string) decode.Value {
	if value.Kind == yamldoc.Null {
		return decode.Value{}
	}
	var pairs []string
	for _, element := range value.Elements() {
		if element.Kind != yamldoc.Map {
			pairs = append(pairs, strings.Split(element.Text, ",")...)
		}
		for _, field := range element.Fields {
			if field.Value.Kind != yamldoc.Scalar || strings.ContainsAny(field.Key+field.Value.Text, ",=") {
				d.Invalid(field.Value, "write label: value, with one value for each label", "%q has no single label value", field.Key)
				return decode.Value{}
			}
			pairs = append(pairs, field.Key+"="+field.Value.Text)
		}
		if element.Kind == yamldoc.List {
			d.Invalid(element, "write label=value,label=value", "a node selector cannot contain a list inside a list")
			return decode.Value{}
		}
	}
	pairs = slices.DeleteFunc(pairs, func(pair string) bool { return strings.TrimSpace(pair) == "" })
	written := yamldoc.String(strings.TrimSpace(strings.Join(pairs, ",")), value.Place)
	parsed, err := admission.ParseSelector(written.Text)
	if err != nil {
		d.Found.Add(admission.NotASelector(written, whose))
		return decode.Value{}
	}
	for _, pair := range pairs {
		if label, given, _ := strings.Cut(pair, "="); parsed[strings.TrimSpace(label)] != strings.TrimSpace(given) {
			d.Invalid(value, "keep one value; Kubernetes has no \"either\" here, and would use only the last",
				"label %s is given two values", strings.TrimSpace(label))
		}
	}
	return decode.Value{Node: yamldoc.String(parsed.String(), value.Place)}
}

// hasWhitelists reports whether the policy sets, or clears, the whitelist of any namespace.
func (s Settings) hasWhitelists() bool {
	for _, namespace := range s.Namespaces {
		if !namespace.AllowedSelectors.IsZero() {
			return true
		}
	}
	return false
}
