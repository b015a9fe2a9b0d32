package yamldoc

import (
	"encoding/json"
	"regexp"
	"strings"
	"unicode"
)

// Hints tell an editor what a Schema's decoder goes on to check. Check and Loosen pay them no heed.
type Hints struct {
	Examples []string // offered as completions
	Pattern  string   // that all of a text must match, less the spaces around it
	// Least and Most bound a whole number, where they are not 0. With a Pattern, only a Least lets numbers in.
	Least, Most int
	// Keys are those that a map with free keys may have. It has no others, but with AnyCase their letter case is free.
	Keys    Fields
	AnyCase bool
}

// With gives the schema hints.
func (s Schema) With(hints Hints) Schema {
	return s.WithLazy(func() Hints { return hints })
}

// WithLazy gives the schema hints that take work to make. Only JSONSchema makes them, so reading a file does not pay for that.
func (s Schema) WithLazy(hints func() Hints) Schema {
	s.makeHints = hints
	return s
}

// About gives the schema the words that an editor shows for it.
func (s Schema) About(text string) Schema {
	s.about = text
	return s
}

// AnyOf is a Pattern for any of the words, in any letter case. JSON Schema has no flag for that.
func AnyOf(words ...string) string {
	var patterns []string
	for _, word := range words {
		var pattern strings.Builder
		for _, r := range regexp.QuoteMeta(word) {
			if unicode.IsLetter(r) {
				pattern.WriteString("[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]")
			} else {
				pattern.WriteRune(r)
			}
		}
		patterns = append(patterns, pattern.String())
	}
	return "(" + strings.Join(patterns, "|") + ")"
}

// jsonSchema is the part of draft 7, which editors know best, that we use.
type jsonSchema struct {
	Dialect     string                 `json:"$schema,omitempty"`
	Description string                 `json:"description,omitempty"`
	Type        []string               `json:"type,omitempty"`
	Examples    []string               `json:"examples,omitempty"`
	Pattern     string                 `json:"pattern,omitempty"`
	Minimum     int                    `json:"minimum,omitempty"`
	Maximum     int                    `json:"maximum,omitempty"`
	AnyOf       []*jsonSchema          `json:"anyOf,omitempty"`
	Not         *jsonSchema            `json:"not,omitempty"`
	Items       *jsonSchema            `json:"items,omitempty"`
	Properties  map[string]*jsonSchema `json:"properties,omitempty"`
	ByPattern   map[string]*jsonSchema `json:"patternProperties,omitempty"`
	// Others is the schema of the keys that a map does not list, or false if there may be no such key.
	Others any `json:"additionalProperties,omitempty"`
}

// JSONSchema describes what Check takes after Loosen, narrowed by the hints.
func (s Schema) JSONSchema() ([]byte, error) {
	root := s.describe()
	root.Dialect = "http://json-schema.org/draft-07/schema#"
	data, err := json.MarshalIndent(root, "", "  ")
	return append(data, '\n'), err
}

func (s Schema) describe() *jsonSchema {
	var hints Hints
	if s.makeHints != nil {
		hints = s.makeHints()
	}
	described := &jsonSchema{Description: s.about, Examples: hints.Examples, Minimum: hints.Least, Maximum: hints.Most}
	switch s.kind {
	case Null:
	case Scalar:
		described.Type, described.Pattern = s.scalarForms(hints)
	case List:
		item := s.item.describe()
		described.AnyOf = []*jsonSchema{{Type: []string{"array", "null"}, Items: item}, item}
	case Map:
		s.describeMap(described, hints)
	}
	if s.short != nil {
		described.Type = []string{"object"}
		return &jsonSchema{Description: s.about, AnyOf: []*jsonSchema{s.short.describe(), described}}
	}
	return described
}

// describeValue describes what follows a key, which may be nothing.
func (s Schema) describeValue() *jsonSchema {
	described := s.describe()
	switch {
	case s.needsValue:
		described.Not = &jsonSchema{Type: []string{"null"}}
	case s.kind == Scalar:
		described.Type = append(described.Type, "null")
	}
	return described
}

func (s Schema) describeMap(described *jsonSchema, hints Hints) {
	described.Type, described.Others = []string{"object", "null"}, false
	described.Properties, described.ByPattern = map[string]*jsonSchema{}, map[string]*jsonSchema{}
	for _, fields := range []Fields{s.fields, hints.Keys} {
		for key, field := range fields {
			if described.Properties[key] = field.describeValue(); hints.AnyCase {
				described.ByPattern["^"+AnyOf(key)+"$"] = &jsonSchema{}
			}
		}
	}
	if s.item != nil && hints.Keys == nil {
		described.Others = s.item.describeValue()
	}
}

func (s Schema) scalarForms(hints Hints) (types []string, pattern string) {
	whole := func(pattern string) string { return `^\s*(` + pattern + `)\s*$` }
	switch {
	case s.scalar == Integer.scalar:
		return []string{"integer", "string"}, whole(`[-+]?\d+`)
	case s.scalar == Boolean.scalar:
		return []string{"boolean", "string"}, whole(AnyOf("true", "false", "yes", "no", "on", "off", "y", "n"))
	case hints.Pattern == "":
		return []string{"string", "number", "boolean"}, ""
	case hints.Least != 0:
		return []string{"string", "integer"}, whole(hints.Pattern)
	}
	return []string{"string"}, whole(hints.Pattern)
}
