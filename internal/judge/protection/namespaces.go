package protection

import (
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// A step is what happens to one setting of some namespaces. Namespaces that take the same step make one Change.
type step struct {
	// mode is that of a level, and is empty for the node selector.
	mode          string
	before, after string
	isLoss        bool
}

// steps has the names or patterns for each step, and remembers the order in which the steps were found.
type steps struct {
	order []step
	keys  map[step][]string
}

func (s *steps) add(one step, key string) {
	if s.keys[one] == nil {
		s.order = append(s.order, one)
	}
	s.keys[one] = append(s.keys[one], key)
}

// namespaces compares each entry. A pattern stands for all its namespaces, since it matches its own text.
func (c *comparison) namespaces() {
	hasSameEntries := reflect.DeepEqual(c.before.objects.ByKey(), c.after.objects.ByKey())
	if hasSameEntries {
		return // Whatever else differs is said of the defaults.
	}
	c.orphans = orphansOf(c.before.objects, c.after.objects)
	found := steps{keys: map[step][]string{}}
	exempt := sets.New(c.after.security.Exempt["namespaces"]...)
	for _, key := range c.keysToCompare() {
		before, after := c.before.objects.For(key), c.after.objects.For(key)
		if maps.Equal(before, after) {
			continue
		}
		if !exempt.Has(key) { // An exemption wins over any label, and is reported itself.
			c.addLevelSteps(&found, key, before, after)
		}
		c.addSelectorStep(&found, key, before, after)
	}
	for _, one := range found.order {
		c.addStep(one, found.keys[one])
	}
}

func (c *comparison) keysToCompare() []string {
	before, after := c.before.objects, c.after.objects
	keys := sets.KeySet(before.ByKey()).Union(sets.KeySet(after.ByKey()))
	// One policy has no patterns that overlap and disagree. An old pattern and a new one may, on names that neither stands for.
	const mostOverlaps = 20_000
	overlaps := sets.New[string]()
	added := changedPatterns(after, before)
	for _, old := range changedPatterns(before, after) {
		for _, pattern := range added {
			if common := old.Common(pattern); common != "" && !old.Contains(pattern) && !pattern.Contains(old) {
				overlaps.Insert(strings.ReplaceAll(string(common), "**", "*"))
			}
		}
		if len(overlaps) > mostOverlaps {
			change := Change{Topic: OfNamespaces, Subject: "Patterns", Before: "as in force", After: "others, too many to compare", detail: sets.List(keys)}
			c.lose(change, "Some namespaces may get a lower level.")
			return sets.List(keys)
		}
	}
	return sets.List(keys.Union(overlaps))
}

// changedPatterns lists those that other objects lack, or give other fields.
func changedPatterns(objects, others deploy.Objects) []deploy.Pattern {
	var patterns []deploy.Pattern
	byKey := others.ByKey()
	for _, entry := range objects.Patterns {
		if fields, isKept := byKey[entry.Key]; !isKept || !maps.Equal(fields, entry.Fields) {
			patterns = append(patterns, deploy.Pattern(entry.Key))
		}
	}
	return patterns
}

// A setting is one field of an entry, with its value.
type setting struct{ field, value string }

// orphansOf lists the settings of the entries that have gone.
func orphansOf(before, after deploy.Objects) sets.Set[setting] {
	orphans, kept := sets.New[setting](), after.ByKey()
	for key, fields := range before.ByKey() {
		for field, value := range fields {
			if kept[key] == nil {
				orphans.Insert(setting{field, value})
			}
		}
	}
	return orphans
}

// role says how a key of the namespaces bears on one of its fields.
type role int

const (
	// follows is for a name that takes the field from a pattern or the default, where the change is reported.
	follows role = iota
	// excepted is for a namespace that the new policy gives a value, or an empty entry, by its name.
	excepted
	// decides is for a pattern, and for a name that has lost its own value.
	decides
	// inherits is for a name whose new value is that of another entry, which has gone.
	inherits
)

func (c *comparison) roleOf(key, field string) role {
	before, after := c.before.objects, c.after.objects
	if deploy.IsPattern(key) {
		return c.roleOfPattern(key, field)
	}
	entry, isNamed := c.after.asked.Namespaces[key]
	optsOut := isNamed && entry.IsEmpty() || field == deploy.SelectorAnnotation && after.Protects(key)
	own, wasNamed := before.Namespaces[key]
	// Where the line with an entry's name is lost, its settings become those of the entry above.
	value, isSet := after.Namespaces[key][field]
	switch {
	case wasNamed && isSet && c.orphans.Has(setting{field, value}):
		return inherits
	case optsOut || after.Namespaces[key].Has(field):
		return excepted
	case own.Has(field) || wasNamed && len(own) == 0:
		return decides
	}
	return follows
}

func (c *comparison) roleOfPattern(pattern, field string) role {
	was, will := c.before.objects.EntryFor(pattern, field), c.after.objects.EntryFor(pattern, field)
	// Both values come from one wider pattern, which is reported itself.
	if was.Key == will.Key && was.Key != pattern {
		return follows
	}
	return decides
}

func (c *comparison) addLevelSteps(found *steps, key string, before, after deploy.Fields) {
	was, will := c.before.levelsWith(before), c.after.levelsWith(after)
	for _, mode := range admission.Modes {
		one := step{mode: mode, before: was[mode].Short(), after: will[mode].Short()}
		if one.before == one.after || before.Level(mode) == after.Level(mode) {
			continue
		}
		if role := c.roleOf(key, deploy.LevelLabel(mode)); role != follows {
			one.isLoss = role != excepted && falls(mode, was, will)
			found.add(one, key)
		}
	}
}

func (c *comparison) addSelectorStep(found *steps, key string, before, after deploy.Fields) {
	one := step{before: c.before.selectorWith(before), after: c.after.selectorWith(after)}
	role := c.roleOf(key, deploy.SelectorAnnotation)
	if one.before == one.after || role == follows {
		return
	}
	hasVanished := before.Selector() != nil && c.after.objects.Own(key).Selector() == nil
	switch {
	case one.before == "" || selectsMore(one.after, one.before): // It only narrows.
	case role == excepted:
		// To opt out takes an empty selector, which no cut leaves. A cut does leave some labels of one.
		one.isLoss = one.after != "" && c.before.objects.Own(key).Selector() != nil && selectsMore(one.before, one.after)
	default:
		one.isLoss = role == inherits || hasVanished || selectsMore(one.before, one.after)
	}
	if one.isLoss && hasVanished && !deploy.IsPattern(key) {
		one.before = "its own" // Or else each namespace that is lost with the end of a file would need an acceptance of its own.
	}
	found.add(one, key)
}

func (c *comparison) addStep(one step, keys []string) {
	change := Change{Topic: OfNamespaces, Subject: subjectOfMode[one.mode], Before: one.before, After: one.after, detail: keys}
	effect := effectOfMode[one.mode]
	if one.mode == "" {
		change.Topic, change.Subject, effect = OfSelectors, "Node selector", landsElsewhere
	}
	change.Subject += " in " + finding.Some(keys)
	change.Place = c.after.asked.Namespaces[keys[0]].Place
	// The loss is named after all its namespaces, so that its name is the same where the cluster cannot be seen.
	exists := slices.ContainsFunc(keys, c.mayExist)
	if !exists {
		change.Subject += " (not in the cluster)"
	}
	c.add(change, one.isLoss && exists, effect)
}

const landsElsewhere = "New pods could run on nodes that they are kept off now."

// selectorWith is what the pods of a namespace with these fields are given.
func (p Protection) selectorWith(fields deploy.Fields) string {
	given, err := p.selectors.Given(fields.Selector())
	if err != nil || !p.runs(admission.PodNodeSelector) {
		return ""
	}
	return given.String()
}

// selectsMore reports whether a selector has lost some of its labels and gained none, so that it matches more nodes.
func selectsMore(before, after string) bool {
	was := sets.New(strings.Split(before, ",")...)
	return before != after && (after == "" || was.HasAll(strings.Split(after, ",")...))
}

func (c *comparison) defaultSelector() {
	change := Change{Topic: OfSelectors, Subject: "Default node selector", Before: c.before.selectorWith(nil), After: c.after.selectorWith(nil)}
	change.Place = c.after.asked.DefaultSelector.Place
	hasVanished := c.before.asked.DefaultSelector.Text != "" && c.after.asked.DefaultSelector.IsZero()
	if change.Before != change.After {
		narrows := selectsMore(change.After, change.Before)
		c.add(change, hasVanished && !narrows || selectsMore(change.Before, change.After), landsElsewhere)
	}
}

// whitelists finds those that go. One that the policy gives another value is an exception by name.
func (c *comparison) whitelists() {
	var gone []string
	for _, name := range slices.Sorted(maps.Keys(c.before.selectors.Whitelists)) {
		isNamed := !c.after.asked.Namespaces[name].AllowedSelectors.IsZero()
		if c.after.selectors.Whitelists[name] == "" && !isNamed {
			gone = append(gone, name)
		}
	}
	if len(gone) > 0 {
		change := Change{Topic: OfSelectors, Subject: "Allowed selectors in " + finding.Some(gone), Before: "limited", After: "any", detail: gone}
		c.add(change, slices.ContainsFunc(gone, c.mayExist), "Pods there could choose any node.")
	}
}
