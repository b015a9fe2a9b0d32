package inspect

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
	"github.com/rke2-steward/rke2-steward/render"
)

// Explanation is the effective config, with secrets masked.
type Explanation struct {
	Config    []Explained `json:"config"`
	Flags     []Explained `json:"flags"`
	Admission []Explained `json:"admission"`
	// Findings are on files that could not be read, and so are missing from the rest.
	Findings finding.List `json:"findings"`
}

// Explained is a key, the values in effect, and those that they displaced.
type Explained struct {
	Key       string    `json:"key"`
	Values    []Sourced `json:"values"`
	Displaced []Sourced `json:"displaced,omitempty"`
}

// Sourced is a value and where it was written. RKE2's own defaults have no file.
type Sourced struct {
	Value string `json:"value"`
	finding.Place
}

// Explain says what RKE2's next start would make of the node's files.
func Explain(node *observe.Node) Explanation {
	all := Explanation{Config: []Explained{}, Flags: []Explained{}, Admission: []Explained{}, Findings: node.Config.Problems.Sorted()}
	var rendered render.Result // While the policy still gives what is on the disk, it knows where each value came from.
	if node.Policy != nil {
		rendered = render.For(render.Input{Policy: node.Policy, Node: node.Snapshot, InForce: pending.InForce(node.Run)})
	}

	for _, key := range node.Config.Keys() {
		sourced := func(values []rke2.Value) []Sourced {
			list := []Sourced{}
			for _, value := range values {
				list = append(list, Sourced{rke2.Mask(key, value.Text), originOf(node.Config, key, value, rendered.Parts)})
			}
			return list
		}
		setting := node.Config.Setting(key)
		all.Config = append(all.Config, Explained{strings.Trim(yamldoc.ShowKey(key), `"`), sourced(setting.Values), sourced(setting.Displaced)})
	}
	if !node.Role.HasAPIServer() {
		return all
	}
	server := node.APIServer(node.Config)
	all.Flags = explainFlags(server.Flags)

	config, problems := server.Admission()
	for _, problem := range problems.With(finding.Error) {
		if node.CannotSee(problem.MissingFile) {
			problem, _ = node.Excuse(problem)
		}
		all.Findings.Add(problem)
	}
	base, _ := node.APIServer(node.Ground()).Admission()
	if rendered.Admission != nil && rendered.Admission.File == config.File {
		config = *rendered.Admission
	}
	all.Admission = explainAdmission(config, base)
	return all
}

// originOf gives a value of the section rke2 its line in the policy, since nobody wrote its line in the block.
func originOf(config rke2.Config, key string, value rke2.Value, parts part.List) finding.Place {
	if !config.Ours(value.Place) || !nodeconfig.Takes(key) {
		return value.Place
	}
	for _, one := range parts {
		if strings.TrimSuffix(one.Key, "+") == key && one.Value == value.Text {
			return cmp.Or(one.Origin, value.Place)
		}
	}
	return value.Place
}

func explainFlags(flags rke2.Flags) []Explained {
	var items []Explained
	for _, flag := range flags {
		name, value, _ := strings.Cut(flag.Shown(), "=")
		if name == flag.Spelling() {
			name = flag.Name
		}
		i := slices.IndexFunc(items, func(item Explained) bool { return item.Key == name })
		if i < 0 {
			i, items = len(items), append(items, Explained{Key: name})
			if usual, set := rke2.FixedDefault(name); set && flag.File != "" {
				items[i].Displaced = []Sourced{{Value: usual}}
			}
		}
		if item := &items[i]; rke2.KubeAPIServer.TakesOneValue(flag.Name) {
			item.Values, item.Displaced = nil, append(item.Displaced, item.Values...)
		}
		items[i].Values = append(items[i].Values, Sourced{value, flag.Place})
	}
	slices.SortFunc(items, func(a, b Explained) int { return strings.Compare(a.Key, b.Key) })
	return items
}

func explainAdmission(config, base admission.Config) []Explained {
	items := []Explained{}
	add := func(key string, value, inBase yamldoc.Node) {
		item := Explained{Key: key, Values: []Sourced{}}
		for _, element := range value.Elements() {
			item.Values = append(item.Values, Sourced{element.Text, written(element.Place)})
		}
		for _, element := range inBase.Elements() {
			if !slices.Contains(value.Texts(), element.Text) {
				item.Displaced = append(item.Displaced, Sourced{element.Text, written(element.Place)})
			}
		}
		if len(item.Values)+len(item.Displaced) > 0 {
			items = append(items, item)
		}
	}
	security, baseSecurity := config.Entry(admission.PodSecurity).Settings, base.Entry(admission.PodSecurity).Settings
	for _, mode := range admission.Modes {
		for _, key := range []string{mode, mode + "-version"} {
			add("podSecurity."+key, security.Get("defaults", key), baseSecurity.Get("defaults", key))
		}
	}
	for _, kind := range admission.ExemptionKinds {
		add("podSecurity.exemptions."+kind, security.Get("exemptions", kind), baseSecurity.Get("exemptions", kind))
	}
	for _, field := range config.SelectorEntries().Fields {
		add("podNodeSelector."+field.Key, field.Value, base.SelectorEntries().Get(field.Key))
	}
	return items
}

// written drops the place of what RKE2 supplies by itself, which is in no file.
func written(place finding.Place) finding.Place {
	if place.File == rke2.BuiltIn {
		return finding.Place{}
	}
	return place
}
