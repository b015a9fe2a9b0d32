package admission

import (
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const (
	selectorsKey = "podNodeSelectorPluginConfig"
	// DefaultSelectorKey stands beside the namespaces' names in PodNodeSelector's settings.
	DefaultSelectorKey = "clusterDefaultNodeSelector"
)

var selectorsFormat = format{
	fields: yamldoc.Fields{selectorsKey: yamldoc.MapOf(yamldoc.Text)},
	judge:  judgeSelectors,
}

// ParseSelector reads label=value,label=value as the PodNodeSelector plugin does.
func ParseSelector(text string) (labels.Set, error) { return labels.ConvertSelectorToLabelsMap(text) }

// NotASelector is the finding for a value that ParseSelector refuses. whose is a namespace or DefaultSelectorKey.
func NotASelector(value yamldoc.Node, whose string) finding.Finding {
	problem := finding.SelectorNotKeyValue.At(value.Place, "%q is not a node selector", value.Text).
		So("The API server would start, then refuse every pod in namespace %s.", whose)
	if whose == DefaultSelectorKey {
		problem = problem.So("The API server would start, then refuse every pod, kube-system's included.")
	}
	if _, err := ParseSelector("env=" + value.Text); err == nil {
		return problem.Do("write label=value, such as env=%s", value.Text)
	}
	return problem.Do("write label=value, or several with commas between; in, != and the like are not understood")
}

func judgeSelectors(settings yamldoc.Node, server Server) (found finding.List) {
	selectors := selectorsOf(settings)
	for _, field := range settings.Get(selectorsKey).Fields {
		_, err := ParseSelector(field.Value.Text)
		switch {
		case field.Key != DefaultSelectorKey && CheckName("namespaces", yamldoc.String(field.Key, field.Place)) != nil:
			found.Add(finding.EntryIgnored.At(field.Place, "%q is taken for a namespace, and none can have that name", field.Key).
				So("PodNodeSelector never uses it.").
				Do("%s", finding.Suggest(field.Key, []string{DefaultSelectorKey}, "name a namespace, or "+DefaultSelectorKey)))
		case err != nil:
			found.Add(NotASelector(field.Value, field.Key))
		case field.Key != DefaultSelectorKey && !server.HasOwnSelector(field.Key) && !selectors.Admits(field.Key, nil):
			found.Add(finding.SelectorNotAllowed.At(field.Place, "the default selector %s is outside the whitelist of namespace %s", selectors.Default, field.Key).
				As(finding.Warning).So("An entry here only allows selectors and gives none, so every pod there is refused unless the namespace has its own.").
				Do("set namespaces.%s.nodeSelector in the policy, or add %s to the whitelist", field.Key, selectors.Default))
		}
	}
	return found
}

// Selectors is what the PodNodeSelector plugin of one API server does.
type Selectors struct {
	Default    string            `json:"default,omitempty"`
	Whitelists map[string]string `json:"whitelists,omitempty"`
	// Unlisted says that there are whitelists, and too many to publish.
	Unlisted bool `json:"unlisted,omitempty"`
}

// Selectors reads the PodNodeSelector entry.
func (c Config) Selectors() Selectors { return selectorsOf(c.Entry(PodNodeSelector).folded()) }

// SelectorEntries are the default and the whitelists, as a map that WithSelectorEntries takes back.
func (c Config) SelectorEntries() yamldoc.Node {
	return c.Entry(PodNodeSelector).folded().Get(selectorsKey)
}

// WithSelectorEntries replaces the default and the whitelists.
func (c Config) WithSelectorEntries(entries yamldoc.Node) Config {
	if len(entries.Fields) == 0 {
		return c.With(PodNodeSelector, yamldoc.Node{})
	}
	return c.With(PodNodeSelector, yamldoc.Node{Place: entries.Place}.With(entries, selectorsKey))
}

func selectorsOf(settings yamldoc.Node) Selectors {
	selectors := Selectors{Whitelists: map[string]string{}}
	for _, field := range settings.Get(selectorsKey).Fields {
		if field.Key == DefaultSelectorKey {
			selectors.Default = field.Value.Text
		} else if field.Value.Text != "" {
			selectors.Whitelists[field.Key] = field.Value.Text
		}
	}
	return selectors
}

// Given is the selector that pods get in a namespace with this annotation. Even an empty one beats the default.
func (s Selectors) Given(annotation *string) (labels.Set, error) {
	if annotation != nil {
		return ParseSelector(*annotation)
	}
	return ParseSelector(s.Default)
}

// Admits reports whether a pod with no selector of its own is let into a namespace with this annotation.
func (s Selectors) Admits(namespace string, annotation *string) bool {
	given, err := s.Given(annotation)
	return err == nil && s.Allows(namespace, given)
}

// Allows reports whether a namespace's whitelist covers a pod's whole selector.
func (s Selectors) Allows(namespace string, selector labels.Set) bool {
	if s.Unlisted {
		return len(selector) == 0 // which every whitelist allows
	}
	whitelist, err := ParseSelector(s.Whitelists[namespace])
	return err == nil && (len(whitelist) == 0 || labels.SelectorFromValidatedSet(selector).Matches(whitelist))
}

// AllAdmit reports whether every one of some servers Admits.
func AllAdmit(servers []Selectors, namespace string, annotation *string) bool {
	return !slices.ContainsFunc(servers, func(s Selectors) bool { return !s.Admits(namespace, annotation) })
}
