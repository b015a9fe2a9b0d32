package yamldoc

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

// Schema is the shape that a value should have.
type Schema struct {
	kind   Kind
	scalar string
	item   *Schema // of a list, or of a map with free keys
	fields Fields
	short  *Schema // a single value that may stand in place of a map
	// These two are for editors alone.
	about     string
	makeHints func() Hints
	// needsValue refuses a key that has nothing after it. Otherwise that is the same as no key.
	needsValue bool
	// decodes, if set, judges a single value.
	decodes func(Node) bool
	// advise, if set, gives the fix for an unknown key, or "" for the usual one.
	advise func(key string) string
}

// Fields are the keys of a map with fixed keys.
type Fields map[string]Schema

// Schemas of single values, and one that takes whatever it finds.
var (
	Text    = Schema{kind: Scalar, scalar: "text"}
	Integer = Schema{kind: Scalar, scalar: "a whole number"}
	Boolean = Schema{kind: Scalar, scalar: "true or false"}
	// Verbatim is any single value, taken as the text that it is written as.
	Verbatim = Schema{kind: Scalar, scalar: "one value"}
	Anything = Schema{}
)

// ListOf is a list of like items.
func ListOf(item Schema) Schema { return Schema{kind: List, item: &item} }

// MapOf is a map with free keys and like values.
func MapOf(value Schema) Schema { return Schema{kind: Map, item: &value} }

// Object is a map with fixed keys.
func Object(fields Fields) Schema { return Schema{kind: Map, fields: fields} }

// Adding returns a map's schema with one more key, at the end of a path.
func (s Schema) Adding(value Schema, path ...string) Schema {
	if len(path) > 1 {
		value = s.fields[path[0]].Adding(value, path[1:]...)
	}
	s.fields = maps.Clone(s.fields)
	s.fields[path[0]] = value
	return s
}

// OrShort lets a single value stand in place of a map.
func (s Schema) OrShort(value Schema) Schema {
	s.short = &value
	return s
}

// NeedsValue is for a key that, with nothing after it, may mean "none" as well as "forgot".
func (s Schema) NeedsValue() Schema {
	s.needsValue = true
	return s
}

// Advising is for a map in which people write keys of another file.
func (s Schema) Advising(fix func(key string) string) Schema {
	s.advise = fix
	return s
}

// Check reports unknown keys, repeated keys and values of the wrong type, all of them.
// Messages name keys and never quote values. name is what to call the node itself.
func (s Schema) Check(n Node, name string) finding.List {
	checker := checker{root: s}
	checker.check(s, n, name)
	return checker.found
}

type checker struct {
	root Schema
	// entry is the schema of the entry that is being checked, if that is below a key which the user has chosen.
	entry *Schema
	found finding.List
}

func (c *checker) check(s Schema, n Node, name string) {
	switch {
	case n.Kind == Null && s.needsValue:
		c.found.Add(finding.InvalidValue.At(n.Place, "%s has no value", name).Do("give it one, or remove the line"))
	case n.Kind == Null || s.kind == Null:
	case s.short != nil && n.Kind != Map:
		c.check(*s.short, n, name)
	case !s.fits(n):
		c.found.Add(s.mismatch(n, name))
	case n.Kind == List:
		for _, item := range n.Items {
			c.check(*s.item, item, "an item of "+name)
		}
	case n.Kind == Map:
		c.checkFields(s, n, name)
	}
}

func (c *checker) checkFields(s Schema, n Node, name string) {
	firstLine := map[string]int{}
	for _, field := range n.Fields {
		if line, repeated := firstLine[field.Key]; repeated {
			c.found.Add(finding.RepeatedKey.At(field.Place, "%s is given twice in %s; the first is on line %d", ShowKey(field.Key), name, line).
				Do("merge the two into one"))
		} else {
			firstLine[field.Key] = field.Line
		}
		switch schema, isKnown := s.fields[field.Key]; {
		case s.item != nil:
			outer := c.entry
			c.entry = s.item
			c.check(*s.item, field.Value, ShowKey(field.Key))
			c.entry = outer
		case isKnown:
			c.check(schema, field.Value, field.Key)
		case field.Value.IsStray:
			c.found.Add(StrayWord(field.Place))
		default:
			c.found.Add(finding.UnknownKey.At(field.Place, "%s is not a key of %s", ShowKey(field.Key), name).Do("%s", c.fixKey(s, field.Key)))
		}
	}
}

// StrayWord is the finding on a key whose value IsStray. It does not show the word.
func StrayWord(place finding.Place) finding.Finding {
	return finding.UnknownKey.At(place, "a word between { and } is read as a key with no value").Do("put a value that contains a comma or braces in quotes")
}

func (c *checker) fixKey(s Schema, key string) string {
	known := slices.Sorted(maps.Keys(s.fields))
	if s.advise != nil && s.advise(key) != "" {
		return s.advise(key)
	}
	home := c.root.find(key)
	// No slip of the indentation takes a key from deep in one section into an entry of another.
	isFarAway := c.entry != nil && len(home) > 1 && c.entry.find(key) == nil
	if home != nil && !isFarAway && finding.Nearest(key, known) == "" {
		return "it belongs at " + strings.Join(home, ".") + "; check the indentation"
	}
	const mostToList = 20
	if len(known) > mostToList {
		return finding.Suggest(key, known, "check the spelling, or remove it")
	}
	return finding.Suggest(key, known, "use one of "+strings.Join(known, ", "))
}

// find returns the shortest path at which the schema has a key.
func (s Schema) find(key string) []string {
	if _, has := s.fields[key]; has {
		return []string{key}
	}
	children := s.fields
	if s.item != nil {
		children = Fields{"*": *s.item}
	}
	var best []string
	for _, name := range slices.Sorted(maps.Keys(children)) {
		if path := children[name].find(key); path != nil && (best == nil || len(path)+1 < len(best)) {
			best = append([]string{name}, path...)
		}
	}
	return best
}

func (s Schema) fits(n Node) bool {
	if n.Kind != Scalar || s.kind != Scalar || s.scalar == Verbatim.scalar {
		return n.Kind == s.kind
	}
	if s.decodes != nil {
		return s.decodes(n)
	}
	switch n.Value().(type) {
	case string:
		return s.scalar == Text.scalar
	case bool:
		return s.scalar == Boolean.scalar
	case int:
		return s.scalar == Integer.scalar
	}
	return false
}

func (s Schema) mismatch(n Node, name string) finding.Finding {
	wrong := finding.WrongType.At(n.Place, "%s must be %s, not %s", name, s.kind, n.Kind)
	looksLikeAMap := n.Plain && strings.Contains(n.Text, ":"+noBreakSpace)
	switch {
	case s.kind == Map && looksLikeAMap:
		return wrong.Do("type an ordinary space in place of the no-break space after the colon")
	case s.kind == Map && s.item == nil:
		return wrong.Do("indent keys under it, each with a space after its colon: %s", strings.Join(slices.Sorted(maps.Keys(s.fields)), ", "))
	case s.kind == Map:
		return wrong.Do("indent `name: value` lines under it, with no dashes")
	case s.kind == List:
		return wrong.Do("begin each item with a dash, or write [a, b]")
	case n.Kind != Scalar:
		return wrong.Do("write %s, in quotes if it contains a colon or brackets", s.scalar)
	case s.decodes != nil:
		return finding.WrongType.At(n.Place, "%s is not %s", name, s.scalar).Do("write %s", s.scalar)
	case s.scalar == Text.scalar:
		return finding.WrongType.At(n.Place, "%s must be text, but YAML reads it as a number or a boolean", name).Do("put it in quotes")
	}
	return finding.WrongType.At(n.Place, "%s must be %s", name, s.scalar).Do("write %s, with no quotes and no unit", s.scalar)
}

// Loosen mends what is unambiguous in a value that a person typed: a single
// value where a list goes, stray spaces, and quotes too many or too few.
func (s Schema) Loosen(n Node) Node {
	switch {
	case n.Kind == Null:
	case s.short != nil && n.Kind != Map:
		return s.short.Loosen(n)
	case s.scalar == Verbatim.scalar:
		n.Plain = false
	case s.kind == Scalar && n.Kind == Scalar:
		n.Text, n.Plain = strings.TrimSpace(n.Text), s.scalar != Text.scalar
	case s.kind == List:
		list := Node{Kind: List, Place: n.Place}
		for _, item := range n.Elements() {
			if item.Kind != Null {
				list.Items = append(list.Items, s.item.Loosen(item))
			}
		}
		return list
	case s.kind == Map && n.Kind == Map:
		n.Fields = slices.Clone(n.Fields)
		for i := range n.Fields {
			field := &n.Fields[i]
			field.Key = strings.TrimSpace(field.Key)
			if s.item != nil {
				field.Value = s.item.Loosen(field.Value)
			} else {
				field.Value = s.fields[field.Key].Loosen(field.Value)
			}
		}
	}
	return n
}

// runOn matches what follows the first word of a key, which has then swallowed its value or another line.
var runOn = regexp.MustCompile(`(?s)([\s=]|:\D).*`)

// ShowKey quotes a key for a message, less anything in it that may be a secret.
func ShowKey(key string) string {
	const longest = 80
	key = secret.Mask(key)
	if !strings.Contains(key, secret.Masked) {
		key = runOn.ReplaceAllString(key, "...")
	}
	return `"` + finding.Clip(key, longest) + `"`
}

// FoldKeys gives keys that differ only in letter case the schema's own spelling.
func (s Schema) FoldKeys(n Node) Node {
	n.Fields = slices.Clone(n.Fields)
	for i, field := range n.Fields {
		for key, schema := range s.fields {
			if strings.EqualFold(key, field.Key) {
				n.Fields[i].Key, n.Fields[i].Value = key, schema.FoldKeys(field.Value)
			}
		}
	}
	return n
}
