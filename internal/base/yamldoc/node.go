// Package yamldoc reads YAML as people save it, within bounds, and remembers
// where each value stood.
package yamldoc

import (
	"fmt"
	"math"
	"slices"
	"strings"

	yamlv2 "gopkg.in/yaml.v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// Kind is the shape of a value.
type Kind int

// The kinds of node. A key without a value and a key that is not there are both Null.
const (
	Null Kind = iota
	Scalar
	List
	Map
)

func (k Kind) String() string { return [...]string{"nothing", "a single value", "a list", "a map"}[k] }

// Node is a value with aliases and merges resolved. The zero Node is Null.
type Node struct {
	Kind Kind
	finding.Place
	Text  string // of a Scalar, as written
	Plain bool   // unquoted, so that it may be read as a number or a boolean
	// IsStray marks the lack of a value, as after b in {password: a,b}. Its key is then likely part of another value.
	IsStray bool
	Items   []Node
	Fields  []Field // in order, repeats included
}

// Field is one key of a map.
type Field struct {
	Key string
	finding.Place
	Value Node
}

// String makes a node of text.
func String(text string, place finding.Place) Node {
	return Node{Kind: Scalar, Place: place, Text: text}
}

// Get follows keys down through maps; of repeated keys, the last counts. Where the
// path ends early, the result is a Null at the last place reached.
func (n Node) Get(path ...string) Node {
	for _, key := range path {
		n = n.valueOf(key)
	}
	return n
}

func (n Node) valueOf(key string) Node {
	for _, field := range slices.Backward(n.Fields) {
		if field.Key == key {
			return field.Value
		}
	}
	return Node{Place: n.Place}
}

// Has reports whether a map has the key, even with no value.
func (n Node) Has(key string) bool {
	return slices.ContainsFunc(n.Fields, func(field Field) bool { return field.Key == key })
}

// ByKey has a map's values, for when there are many to look up. Of repeated keys, the last counts.
func (n Node) ByKey() map[string]Node {
	values := make(map[string]Node, len(n.Fields))
	for _, field := range n.Fields {
		values[field.Key] = field.Value
	}
	return values
}

// WithAll is With for many keys at once. Of repeated keys, the last counts.
func (n Node) WithAll(fields []Field) Node {
	all := slices.Concat(n.Fields, fields)
	last := make(map[string]int, len(fields))
	for i, field := range fields {
		last[field.Key] = len(n.Fields) + i
	}
	n.Kind, n.Fields = Map, nil
	for i, field := range all {
		if at, isReplaced := last[field.Key]; !isReplaced || at == i {
			n.Fields = append(n.Fields, field)
		}
	}
	return n
}

// With returns a map with the value at the end of the path replaced, and leaves n as it is.
func (n Node) With(value Node, path ...string) Node {
	if len(path) == 0 {
		return value
	}
	value = n.Get(path[0]).With(value, path[1:]...)
	n = n.Without(path[0])
	n.Kind, n.Fields = Map, append(n.Fields, Field{path[0], value.Place, value})
	return n
}

// Without returns a map less one key.
func (n Node) Without(key string) Node {
	n.Fields = slices.DeleteFunc(slices.Clone(n.Fields), func(f Field) bool { return f.Key == key })
	return n
}

// Elements are a list's items, or a single value as a list of one.
func (n Node) Elements() []Node {
	if n.Kind == List || n.Kind == Null {
		return n.Items
	}
	return []Node{n}
}

// Texts are the texts of Elements.
func (n Node) Texts() []string {
	var texts []string
	for _, item := range n.Elements() {
		texts = append(texts, item.Text)
	}
	return texts
}

// Value returns plain Go values, typed by the YAML 1.1 rules that RKE2 and
// Kubernetes use, in which an unquoted no is a boolean.
func (n Node) Value() any {
	switch n.Kind {
	case Scalar:
		return n.scalarValue()
	case List:
		items := make([]any, len(n.Items))
		for i, item := range n.Items {
			items[i] = item.Value()
		}
		return items
	case Map:
		fields := map[string]any{}
		for _, field := range n.Fields {
			fields[field.Key] = field.Value.Value()
		}
		return fields
	}
	return nil
}

func (n Node) scalarValue() any {
	var value any
	if !n.Plain || n.Text == "" || !strings.Contains("+-.0123456789yYnNtTfFoO", n.Text[:1]) || yamlv2.Unmarshal([]byte(n.Text), &value) != nil {
		return n.Text
	}
	switch value := value.(type) {
	case bool, int:
		return value
	case float64:
		if !math.IsNaN(value) && !math.IsInf(value, 0) {
			return value
		}
	}
	return n.Text
}

// AsText returns the node with every single value as the text that it is written as, so that Bytes keeps 1.10 from becoming 1.1.
func (n Node) AsText() Node {
	n.Plain, n.Items, n.Fields = false, slices.Clone(n.Items), slices.Clone(n.Fields)
	for i, item := range n.Items {
		n.Items[i] = item.AsText()
	}
	for i, field := range n.Fields {
		n.Fields[i].Value = field.Value.AsText()
	}
	return n
}

// Bytes writes the node as YAML with sorted keys, so that one meaning has one spelling and text stays text.
func (n Node) Bytes() []byte {
	data, err := yamlv2.Marshal(n.Value())
	if err != nil {
		panic(fmt.Sprintf("yamldoc: maps, lists and scalars always marshal: %v", err))
	}
	return data
}
