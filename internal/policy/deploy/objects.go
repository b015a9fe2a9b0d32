package deploy

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
)

// Objects is what a policy wants in the cluster.
type Objects struct {
	// Namespaces are those that the policy names. One with no fields is only kept out of the Patterns.
	Namespaces map[string]Fields `json:"namespaces,omitempty"`
	// Patterns are in the order of NarrowestFirst.
	Patterns []Entry `json:"patterns,omitempty"`
	// Protected are patterns of namespaces to keep out of the default selector, which takes an empty annotation.
	Protected []string `json:"protected,omitempty"`
	// UpdatePSA are the service accounts, as namespace/name, that Rancher's webhook should let set Pod Security labels.
	UpdatePSA []string `json:"updatePSA,omitempty"`
	// Restore says that a field which someone else has changed is put back, and not only reported.
	Restore bool         `json:"restore,omitempty"`
	Guard   Guard        `json:"guard,omitempty"`
	Images  images.Rules `json:"images,omitzero"`
	// Rules are the operator's own, by the names that the policy gives them, sorted.
	Rules []Rule `json:"rules,omitempty"`
	// Untried says that the Rules are yet to come, in a change of their own. Until then the node leaves
	// the operator's rules in the cluster alone. Meanwhile has those that it had before.
	Untried   bool   `json:"untried,omitempty"`
	Meanwhile []Rule `json:"meanwhile,omitempty"`
	// GivesBack is set where a rollback or a release has led to these objects. What was displaced then returns.
	GivesBack bool `json:"-"`
}

// Entry is what the policy says under one key of its namespaces, which is a name or a pattern.
type Entry struct {
	Key    string `json:"key"`
	Fields Fields `json:"fields"`
}

// With adds the objects of another section. No two sections set one field.
func (o Objects) With(other Objects) Objects {
	if other.Namespaces != nil {
		o.Namespaces = other.Namespaces
	}
	o.Patterns = append(o.Patterns, other.Patterns...)
	o.Protected = append(o.Protected, other.Protected...)
	o.UpdatePSA = append(o.UpdatePSA, other.UpdatePSA...)
	o.Restore = o.Restore || other.Restore
	o.Guard = cmp.Or(o.Guard, other.Guard)
	if !other.Images.IsZero() {
		o.Images = other.Images
	}
	o.Rules = append(o.Rules, other.Rules...)
	return o
}

// HasNamespaces reports whether any namespace is to have a field.
func (o Objects) HasNamespaces() bool { return len(o.Namespaces)+len(o.Patterns)+len(o.Protected) > 0 }

// HasEntries reports whether the policy gives any namespace a level or a selector.
func (o Objects) HasEntries() bool {
	for _, fields := range o.ByKey() {
		if len(fields) > 0 {
			return true
		}
	}
	return false
}

// ByKey has the fields of every entry, by its name or pattern.
func (o Objects) ByKey() map[string]Fields {
	all := map[string]Fields{}
	maps.Copy(all, o.Namespaces)
	for _, entry := range o.Patterns {
		all[entry.Key] = entry.Fields
	}
	return all
}

// Own returns the fields of the entry with a key, or nil.
func (o Objects) Own(key string) Fields {
	if i := slices.IndexFunc(o.Patterns, func(entry Entry) bool { return entry.Key == key }); i >= 0 {
		return o.Patterns[i].Fields
	}
	return o.Namespaces[key]
}

// Protects reports whether a namespace is to be kept out of the default selector, and has no selector of its own.
func (o Objects) Protects(namespace string) bool {
	return !o.Namespaces[namespace].Has(SelectorAnnotation) && MatchesAny(o.Protected, namespace)
}

// MatchesAny reports whether a namespace is among some names or patterns.
func MatchesAny(patterns []string, namespace string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return Pattern(pattern).Matches(namespace) })
}

// Entries lists those that apply to a namespace, the one that wins first. An empty entry ends the list.
func (o Objects) Entries(namespace string) []Entry {
	var entries []Entry
	if fields, isNamed := o.Namespaces[namespace]; isNamed {
		entries = append(entries, Entry{Key: namespace, Fields: fields})
	}
	if len(o.Patterns) > 0 && !IsSystem(namespace) {
		for _, entry := range o.Patterns {
			if Pattern(entry.Key).Matches(namespace) {
				entries = append(entries, entry)
			}
		}
	}
	if empty := slices.IndexFunc(entries, func(entry Entry) bool { return len(entry.Fields) == 0 }); empty >= 0 {
		return entries[:empty]
	}
	return entries
}

// EntryFor returns the entry that gives a namespace a field, or else the zero Entry.
func (o Objects) EntryFor(namespace, key string) Entry { return firstWith(o.Entries(namespace), key) }

func firstWith(entries []Entry, key string) Entry {
	for _, entry := range entries {
		if entry.Fields.Has(key) {
			return entry
		}
	}
	return Entry{}
}

// For returns the fields that a namespace should have. Each level, and the selector, comes from the first entry that has it.
func (o Objects) For(namespace string) Fields {
	fields, entries := Fields{}, o.Entries(namespace)
	for _, mode := range admission.Modes {
		if level := firstWith(entries, LevelLabel(mode)).Fields.Level(mode); level.Name != "" {
			fields.SetLevel(mode, level)
		}
	}
	if o.Protects(namespace) {
		fields[SelectorAnnotation] = ""
	} else if selector := firstWith(entries, SelectorAnnotation).Fields.Selector(); selector != nil {
		fields[SelectorAnnotation] = *selector
	}
	return fields
}

// SystemNamespaces are those of Kubernetes, RKE2's CNIs and Rancher. No pattern of a policy covers them. PodNodeSelector
// exempts nothing by itself, so a default selector would keep their DaemonSets off the other nodes.
var SystemNamespaces = []string{
	"kube-*", "calico-system", "calico-apiserver", "tigera-operator", "cilium-secrets", "cilium-spire",
	"cattle-*", "fleet-default", "fleet-local", "cis-operator-system", "compliance-operator-system", "rancher-compliance-system",
	"system-upgrade",
}

// IsSystem reports whether a namespace is one of the SystemNamespaces.
func IsSystem(namespace string) bool { return MatchesAny(SystemNamespaces, namespace) }
