package admit

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

var pluginName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)

// ownSections are the plugins whose settings have their own section of the policy.
var ownSections = map[string]string{admission.PodSecurity: "podSecurity", admission.PodNodeSelector: "podNodeSelector and namespaces"}

func (d *decoder) admission(s *Settings, section yamldoc.Node) {
	s.Enable, s.Disable = d.plugins(section.Get("enable")), d.plugins(section.Get("disable"))
	s.Configure = map[string]decode.Value{}
	for _, field := range section.Get("configure").Fields {
		name, at := canonicalPlugin(field.Key), yamldoc.Node{Place: field.Place}
		switch {
		case ownSections[name] != "":
			d.Invalid(at, "use the policy's "+ownSections[name], "%s is not configured here", name)
		case !slices.Contains(admission.Configurable(), name):
			fix := finding.Suggest(name, admission.Configurable(), "list it under admission.enable instead")
			d.Invalid(at, fix, "%q is not a plugin that takes settings", name)
		case field.Value.Kind == yamldoc.Null:
			d.Invalid(at, "give its settings, or remove the line", "%s has no settings", name)
		case !s.Configure[name].IsZero() && name != field.Key:
			d.Found.Add(finding.RepeatedKey.At(field.Place, "%s is configured twice", name).Do("merge the two into one"))
		default:
			s.Configure[name] = d.settings(name, field.Value)
		}
	}
	for _, plugin := range s.Disable.Items {
		if slices.Contains(s.plugins(), plugin.Text) || plugin.Text == admission.PodSecurity && len(s.Levels) > 0 {
			d.Found.Add(finding.PluginConflict.At(plugin.Place, "%s is disabled here, and enabled or configured elsewhere in the policy", plugin.Text).
				Do("keep one of the two"))
		}
	}
}

// canonicalPlugin mends the letter case of a plugin's name.
func canonicalPlugin(name string) string {
	for known := range admission.Plugins() {
		if strings.EqualFold(known, name) {
			return known
		}
	}
	return name
}

// plugins checks only the form of the names. Whether they exist depends on the release.
func (d *decoder) plugins(list yamldoc.Node) decode.Value {
	names := decode.Words(list)
	for i, name := range names {
		names[i].Text = canonicalPlugin(name.Text)
		if !pluginName.MatchString(name.Text) {
			d.Invalid(name, "write one name for each item, such as AlwaysPullImages", "%q is not the name of an admission plugin", name.Text)
		}
	}
	return decode.Set(names)
}

func (d *decoder) settings(plugin string, settings yamldoc.Node) decode.Value {
	shape := admission.Schema(plugin)
	settings = shape.Loosen(settings)
	mistakes := shape.Check(settings, plugin+"'s settings")
	if mistakes == nil {
		settings = admission.Typed(plugin, settings)
		// Only what holds in every release and with any other plugins; the node's checks add the rest.
		anyServer := admission.Server{Minor: admission.NewestMinor, Switches: admission.Switches{Disable: []string{admission.DefaultTolerationSeconds}}}
		mistakes = admission.Entry{Name: plugin, Settings: settings}.Judge(anyServer).With(finding.Error)
	}
	d.Found.Add(mistakes...)
	return decode.Value{Node: settings}
}

// plugins lists those that the policy turns on, by name or by configuring them.
func (s Settings) plugins() []string {
	names := s.Enable.Texts()
	for name := range s.Configure {
		names = append(names, name)
	}
	selects := s.DefaultSelector.Text != ""
	for _, namespace := range s.Namespaces {
		selects = selects || namespace.NodeSelector.Text != "" || namespace.AllowedSelectors.Text != ""
	}
	if selects {
		names = append(names, admission.PodNodeSelector)
	}
	slices.Sort(names)
	return slices.Compact(names)
}
