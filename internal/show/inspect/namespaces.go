package inspect

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Source is where a setting of a namespace comes from.
type Source string

// The sources.
const (
	FromDefault    Source = "default"
	FromExemption  Source = "exemption"
	FromPolicy     Source = "policy"
	FromLabel      Source = "label"
	FromAnnotation Source = "annotation"
	// PluginOff is for a setting that nothing reads.
	PluginOff Source = "off"
)

// Origin is a Source, with the policy's entry or the other manager where one is known.
type Origin struct {
	Source  Source `json:"source"`
	Entry   string `json:"entry,omitempty"`
	Manager string `json:"manager,omitempty"`
}

// String puts the origin in a few words.
func (o Origin) String() string {
	switch {
	case o.Entry != "":
		return "policy " + o.Entry
	case o.Source == FromPolicy:
		return "earlier or other policy"
	case o.Manager != "":
		return string(o.Source) + " by " + o.Manager
	}
	return string(o.Source)
}

// LevelInForce is what one mode of Pod Security does in a namespace.
type LevelInForce struct {
	admission.Level
	Origin
}

// SelectorInForce is the node selector that a namespace's pods are given.
type SelectorInForce struct {
	Selector string `json:"selector"`
	Origin
}

// Namespace is what admission does in one namespace. Its JSON form is promised to users.
type Namespace struct {
	Name         string          `json:"name"`
	Enforce      LevelInForce    `json:"enforce"`
	Audit        LevelInForce    `json:"audit"`
	Warn         LevelInForce    `json:"warn"`
	NodeSelector SelectorInForce `json:"nodeSelector"`
	Loosened     bool            `json:"loosened"`
	// Passes is the strictest level that its workloads meet.
	Passes impact.Suggestion `json:"passes"`
}

// Admission is what an API server runs with, and what the policy in force wants of the namespaces.
type Admission struct {
	Security admission.Security
	// Selects says that PodNodeSelector is on.
	Selects   bool
	Selectors admission.Selectors
	Wanted    deploy.Objects
	Loosened  []objects.Loosening
}

// In describes a namespace whose workloads pass a level.
func (a Admission) In(namespace kube.Namespace, passes impact.Suggestion) Namespace {
	levels := a.Security.LevelsIn(namespace.Name, namespace.Fields)
	inForce := func(mode string) LevelInForce { return LevelInForce{levels[mode], a.originOfLevel(namespace, mode)} }
	_, isLoosened := slices.BinarySearchFunc(a.Loosened, namespace.Name, func(one objects.Loosening, name string) int {
		return cmp.Compare(one.Namespace, name)
	})
	described := Namespace{
		Name:         namespace.Name,
		Enforce:      inForce(admission.Enforce),
		Audit:        inForce(admission.Audit),
		Warn:         inForce(admission.Warn),
		NodeSelector: a.selectorIn(namespace),
		Loosened:     isLoosened,
		Passes:       passes,
	}
	// Without a label of its own, warn follows an enforce label that is stricter than the default.
	followsEnforce := described.Warn.Source == FromDefault && described.Warn.Name != a.Security.Levels[admission.Warn].Name
	if followsEnforce {
		described.Warn.Origin = described.Enforce.Origin
	}
	return described
}

func (a Admission) originOfLevel(namespace kube.Namespace, mode string) Origin {
	switch {
	case a.Security.Levels == nil:
		return Origin{Source: PluginOff}
	case a.Security.Exempts(namespace.Name):
		return Origin{Source: FromExemption}
	}
	// Someone else's version changes what the policy's level means, so it counts for more than that level.
	origin := Origin{Source: FromDefault}
	for _, key := range []string{deploy.LevelLabel(mode), deploy.VersionLabel(mode)} {
		if namespace.Fields.Has(key) && origin.Source != FromLabel {
			origin = a.originOfField(namespace, key, FromLabel)
		}
	}
	return origin
}

func (a Admission) selectorIn(namespace kube.Namespace) SelectorInForce {
	annotation := namespace.Fields.Selector()
	switch {
	case !a.Selects:
		return SelectorInForce{Origin: Origin{Source: PluginOff}}
	case annotation == nil:
		return SelectorInForce{a.Selectors.Default, Origin{Source: FromDefault}}
	case *annotation == "" && a.Wanted.Protects(namespace.Name):
		return SelectorInForce{Origin: Origin{Source: FromExemption}}
	}
	return SelectorInForce{*annotation, a.originOfField(namespace, deploy.SelectorAnnotation, FromAnnotation)}
}

// originOfField is for a field that is set. foreign is the source of one that is someone else's.
func (a Admission) originOfField(namespace kube.Namespace, key string, foreign Source) Origin {
	entry := a.Wanted.EntryFor(namespace.Name, key)
	isAsWanted := entry.Key != "" && entry.Fields[key] == namespace.Fields[key]
	switch {
	case isAsWanted && namespace.Owned.Has(key):
		return Origin{Source: FromPolicy, Entry: entry.Key}
	case namespace.IsForeign(key):
		return Origin{Source: foreign, Manager: namespace.Owners[key]}
	}
	return Origin{Source: FromPolicy}
}
