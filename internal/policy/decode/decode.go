// Package decode has what the decoders of a policy's sections share: a collector of mistakes, and the schemas of plain values.
package decode

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// The schemas of the steward's own values. Upstream's forms take an empty key for none, as upstream does.
var (
	Setting = yamldoc.Text.NeedsValue()
	Number  = yamldoc.Integer.NeedsValue()
	Toggle  = yamldoc.Boolean.NeedsValue()
	Texts   = yamldoc.ListOf(yamldoc.Text)
)

// OneOf is the schema of a setting that takes one of a few words.
func OneOf(choices []string) yamldoc.Schema {
	return Setting.WithLazy(func() yamldoc.Hints {
		return yamldoc.Hints{Examples: choices, Pattern: yamldoc.AnyOf(choices...)}
	})
}

// Value is a value of the policy in its one canonical spelling, with the place where it was written.
type Value struct{ yamldoc.Node }

// IsZero reports whether the policy leaves the value out.
func (v Value) IsZero() bool { return v.Kind == yamldoc.Null }

// MarshalJSON gives the meaning without the place.
func (v Value) MarshalJSON() ([]byte, error) { return json.Marshal(v.Value()) }

// Decoder collects all mistakes of a policy. The schema has judged keys and types before a section is decoded.
type Decoder struct{ Found finding.List }

// Invalid reports a value that is wrong.
func (d *Decoder) Invalid(at yamldoc.Node, fix, format string, args ...any) {
	d.Found.Add(finding.InvalidValue.At(at.Place, format, args...).Do("%s", fix))
}

// Choice returns one of the choices, in whatever letter case it was typed, or "".
func (d *Decoder) Choice(parent yamldoc.Node, key string, choices ...string) string {
	value := parent.Get(key)
	if chosen := strings.ToLower(value.Text); value.Kind != yamldoc.Scalar || slices.Contains(choices, chosen) {
		return chosen
	}
	d.Invalid(value, finding.Suggest(value.Text, choices, "write one of "+strings.Join(choices, ", ")), "%q is not a value of %s", value.Text, key)
	return ""
}

// Set returns a list sorted and without repeats. An empty list is the same as none.
func Set(items []yamldoc.Node) Value {
	if len(items) == 0 {
		return Value{}
	}
	return Value{admission.SortedSet(items)}
}

// Words splits items at commas, for lists of names that can hold none.
func Words(list yamldoc.Node) []yamldoc.Node {
	var split []yamldoc.Node
	for _, item := range list.Items {
		for word := range strings.SplitSeq(item.Text, ",") {
			if word = strings.TrimSpace(word); word != "" {
				split = append(split, yamldoc.String(word, item.Place))
			}
		}
	}
	return split
}
