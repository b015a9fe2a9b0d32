package nodeconfig

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// mostPatterns bounds the search for overlaps, which compares every two. Names in full are not counted.
const mostPatterns = 200

func decodeSettings(d *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	given := root.Get(Key)
	settings := Settings{
		All:     decodeEntry(d, given.Get(ForAll), rke2.Server),
		Servers: decodeEntry(d, given.Get(ForServers), rke2.Server),
		Workers: decodeEntry(d, given.Get(ForWorkers), rke2.Worker),
		Nodes:   decodeNodes(d, given.Get(ForNodes)),
	}
	if !slices.ContainsFunc(settings.entries(), func(entry Entry) bool { return len(entry) > 0 }) {
		return nil
	}
	return settings
}

var nodePattern = regexp.MustCompile(`^[a-z0-9*]([a-z0-9*.-]{0,251}[a-z0-9*])?$`)

func decodeNodes(d *decode.Decoder, given yamldoc.Node) map[string]Entry {
	entries := map[string]Entry{}
	for _, field := range given.Fields {
		name := strings.ToLower(field.Key) // RKE2 does the same to a host's name.
		at := yamldoc.Node{Place: field.Place}
		switch {
		case !nodePattern.MatchString(name):
			d.Invalid(at, "write it as `kubectl get nodes` shows it, with * for any text", "%s is not the name of a node", yamldoc.ShowKey(field.Key))
		case name != field.Key && given.Has(name):
			d.Found.Add(finding.RepeatedKey.At(field.Place, "%s and %s are one name", field.Key, name).Do("merge the two into one"))
		}
		if entry := decodeEntry(d, field.Value, rke2.Server); len(entry) > 0 {
			entries[name] = entry
		}
	}
	patterns := patternsOf(entries)
	if len(patterns) > mostPatterns {
		d.Invalid(given, "use wider patterns, or names in full", "rke2.nodes has more than %d patterns", mostPatterns)
		return entries
	}
	refuseOverlaps(d, entries, patterns)
	return entries
}

// patternsOf returns the keys that are patterns, the narrowest first.
func patternsOf(entries map[string]Entry) []deploy.Pattern {
	var patterns []deploy.Pattern
	for name := range entries {
		if deploy.IsPattern(name) {
			patterns = append(patterns, deploy.Pattern(name))
		}
	}
	slices.SortFunc(patterns, deploy.NarrowestFirst)
	return patterns
}

// refuseOverlaps finds two patterns that give a node two values, and of which neither is the narrower.
func refuseOverlaps(d *decode.Decoder, entries map[string]Entry, patterns []deploy.Pattern) {
	for i, first := range patterns {
		for _, second := range patterns[i+1:] {
			example := first.Overlap(second)
			if example == "" || second.Contains(first) {
				continue
			}
			if what, place := disagreement(entries[string(first)], entries[string(second)]); what != "" {
				d.Found.Add(finding.PatternsOverlap.At(place, "%s and %s give %s different values, and both match a node such as %s", first, second, what, example).
					So("Neither pattern is the narrower.").Do("narrow one of the patterns, or give both the same value"))
				break
			}
		}
	}
}

// disagreement names a setting to which two entries give different values, and its place in the second. It is "" if there is none.
func disagreement(first, second Entry) (what string, place finding.Place) {
	for _, key := range slices.Sorted(maps.Keys(second)) {
		ofFirst, ofSecond := bySubject(key, first[key].Items), bySubject(key, second[key].Items)
		for _, item := range second[key].Items {
			subject := subjectOf(key, item.Text)
			if ofFirst[subject] != nil && !slices.Equal(ofFirst[subject], ofSecond[subject]) {
				return strings.TrimSpace(key + " " + rke2.MaskValue(subject)), item.Place
			}
		}
	}
	return "", finding.Place{}
}

func bySubject(key string, items []yamldoc.Node) map[string][]string {
	texts := map[string][]string{}
	for _, item := range items {
		subject := subjectOf(key, item.Text)
		texts[subject] = append(texts[subject], item.Text)
	}
	return texts
}

// decodeEntry refuses the keys that a role does not use.
func decodeEntry(d *decode.Decoder, given yamldoc.Node, role rke2.Role) Entry {
	entry := Entry{}
	for _, field := range given.Fields {
		key, appends := strings.CutSuffix(field.Key, "+")
		if !isAllowed(d, key, field, role) {
			continue
		}
		if appends && rke2.TypeOf(key) != rke2.ListKey {
			d.Invalid(yamldoc.Node{Place: field.Place}, "remove the +", "%s takes one value, so nothing can be added to it", key)
		}
		if appends && given.Has(key) {
			d.Found.Add(finding.RepeatedKey.At(field.Place, "%s is given both with a + and without", key).Do("merge the two into one"))
		}
		if items := decodeItems(d, key, field.Value); len(items) > 0 {
			entry[key] = decode.Value{Node: yamldoc.Node{Kind: yamldoc.List, Place: field.Place, Items: items}}
		}
	}
	return entry
}

func isAllowed(d *decode.Decoder, key string, field yamldoc.Field, role rke2.Role) bool {
	switch refused := refusalOfKey(key); {
	case field.Value.IsStray && rke2.TypeOf(key) == rke2.NoKey:
		d.Found.Add(yamldoc.StrayWord(field.Place))
	case rke2.TypeOf(key) == rke2.NoKey:
		fix := finding.Suggest(key, slices.DeleteFunc(rke2.Keys(), func(known string) bool { return !Takes(known) }),
			"write a key of RKE2's config.yaml; a component's flag goes under its key, as in kubelet-arg: [max-pods=200]")
		d.Found.Add(finding.UnknownKey.At(field.Place, "%s is not a key of RKE2's", yamldoc.ShowKey(field.Key)).Do("%s", fix))
	case refused.refuses():
		d.Found.Add(finding.KeyRefused.At(field.Place, "the section rke2 may not set %s", key).So("%s", refused.why).Do("%s", refused.instead))
	case !role.Uses(key):
		d.Found.Add(finding.KeyRefused.At(field.Place, "%s does nothing on a worker", key).Do("move it under rke2.servers"))
	default:
		return true
	}
	return false
}

// decodeItems gives a key's values, each in its one spelling.
func decodeItems(d *decode.Decoder, key string, given yamldoc.Node) []yamldoc.Node {
	schema := schemaOfKey(key)
	given = schema.Loosen(given)
	if mistakes := schema.Check(given, key); len(mistakes) > 0 {
		d.Found.Add(withItemAdvice(mistakes, key)...)
		return nil
	}
	var items []yamldoc.Node
	for _, value := range given.Elements() {
		item := yamldoc.String(spelling(key, value), value.Place)
		if item.Text == "" || strings.ContainsFunc(item.Text, unicode.IsControl) {
			d.Invalid(item, "write one line of text, or remove it", "a value of %s is empty, or has several lines", key)
		}
		if hasSecret(key, item.Text) {
			d.Found.Add(finding.KeyRefused.At(item.Place, "a value of %s has a secret in it", key).So("%s", ofSecret.why).Do("%s", ofSecret.instead))
		}
		if component := rke2.ComponentWithArgs(key); component.Name != "" {
			item = decodeFlag(d, component, item)
		}
		items = append(items, item)
	}
	return items
}

// withItemAdvice speaks of the usual mistake, which is name: value where a list takes name=value.
func withItemAdvice(mistakes finding.List, key string) finding.List {
	takesPairs := strings.HasSuffix(key, "-arg") || strings.HasSuffix(key, "-extra-env") || key == rke2.KeyNodeLabel
	for i, mistake := range mistakes {
		if takesPairs && mistake.Code == finding.WrongType {
			mistakes[i] = mistake.Do("write a list of name=value, with quotes around an item that has a comma or a colon")
		}
	}
	return mistakes
}

// spelling leaves a text as it is written, so that a mode such as 0640 does not become the number 416.
func spelling(key string, value yamldoc.Node) string {
	if keyType := rke2.TypeOf(key); keyType == rke2.BoolKey || keyType == rke2.IntKey {
		return strings.TrimSpace(string(value.Bytes()))
	}
	return value.Text
}

var flagName = regexp.MustCompile(`^[a-zA-Z][\w.-]*$`)

// decodeFlag gives a flag as name=value. RKE2 would take the next item for the value of a kubelet's flag that has none.
func decodeFlag(d *decode.Decoder, component rke2.Component, item yamldoc.Node) yamldoc.Node {
	item.Text = strings.TrimPrefix(item.Text, "--")
	flag := rke2.ParseFlag(item.Text, item.Place)
	if refused := refusalOfFlag(component.Name, flag.Name); refused.refuses() {
		d.Found.Add(finding.FlagRefused.At(item.Place, "the policy may not set %s of %s", flag.Name, component.Title).
			So("%s", refused.why).Do("%s", refused.instead))
	}
	if item.Text != "" && !flagName.MatchString(flag.Name) {
		const fix = "write name=value, with no space around the =; between [ and ], put quotes around an item that has a comma"
		d.Invalid(item, fix, "%s is not a flag of %s", yamldoc.ShowKey(flag.Name), component.Title)
	}
	if flag.Bare {
		item.Text += "=true"
	}
	return item
}
