package admit

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// mostPatterns bounds the work of comparing each pattern with every other, and with every namespace.
const mostPatterns = 1000

// namespaceKey checks a key of namespaces, which is a name or a pattern.
func (d *decoder) namespaceKey(field yamldoc.Field) {
	key := yamldoc.String(field.Key, field.Place)
	isPattern := deploy.IsPattern(key.Text)
	switch {
	case !isWellFormed(key.Text):
		d.Invalid(key, "use lower-case letters, digits and dashes, and a single * for any text, as in team-*",
			"%q is not a namespace name or a pattern", key.Text)
	case isPattern && deploy.IsSystem(key.Text):
		d.Invalid(key, "name each namespace in full", "%s matches only system namespaces, which no pattern covers", key.Text)
	case isPattern && field.Value.Has("allowedSelectors"):
		d.Invalid(field.Value.Get("allowedSelectors"), "name each namespace that needs it in full",
			"a pattern cannot have allowedSelectors, since the API server reads those by name, and only as it starts")
	}
}

func isWellFormed(key string) bool {
	example := strings.ReplaceAll(key, "*", "x")
	return len(validation.IsDNS1123Label(example)) == 0 && !strings.Contains(key, "**")
}

func patternsOf(namespaces map[string]Namespace) []deploy.Pattern {
	var patterns []deploy.Pattern
	for key := range namespaces {
		if deploy.IsPattern(key) && isWellFormed(key) {
			patterns = append(patterns, deploy.Pattern(key))
		}
	}
	slices.SortFunc(patterns, deploy.NarrowestFirst)
	return patterns
}

// entryOf returns the entry that names a namespace, or else the narrowest pattern that covers it, or else the zero Namespace.
func (s Settings) entryOf(namespace string) Namespace {
	if entry, isNamed := s.Namespaces[namespace]; isNamed || deploy.IsSystem(namespace) {
		return entry
	}
	for _, pattern := range s.Patterns {
		if pattern.Matches(namespace) {
			return s.Namespaces[string(pattern)]
		}
	}
	return Namespace{}
}

// comparePatterns refuses two patterns that give one namespace different values, unless one lies within the other.
func (d *decoder) comparePatterns(patterns []deploy.Pattern, namespaces map[string]Namespace) {
	if len(patterns) > mostPatterns {
		place := namespaces[string(patterns[mostPatterns])].Place
		d.Found.Add(finding.InputTooLarge.At(place, "the policy has %d patterns, and may have %d", len(patterns), mostPatterns).
			Do("use wider patterns, or name the namespaces"))
		return
	}
	for i, wider := range patterns {
		for _, other := range patterns[:i] {
			shared := wider.Overlap(other)
			if shared == "" || wider.Contains(other) {
				continue
			}
			ours, theirs := namespaces[string(wider)], namespaces[string(other)]
			if setting := disagreement(ours, theirs); setting != "" {
				d.Found.Add(finding.PatternsOverlap.At(ours.Place, "%s and %s (line %d) both match names such as %s, and %s",
					wider, other, theirs.Line, shared, setting).
					So("Neither lies within the other, so neither wins.").
					Do("make them agree, or narrow one until it lies within the other or apart from it"))
				break
			}
		}
	}
}

// disagreement says in what two entries disagree, or is "".
func disagreement(a, b Namespace) string {
	if a.IsEmpty() != b.IsEmpty() {
		return "one of them is empty, to keep its namespaces out of other patterns"
	}
	ours, theirs := a.Fields(), b.Fields()
	for _, mode := range admission.Modes {
		ourLevel, theirLevel := ours.Level(mode), theirs.Level(mode)
		if ourLevel.Name != "" && theirLevel.Name != "" && ourLevel != theirLevel {
			return fmt.Sprintf("they give %s as %s and as %s", mode, ourLevel.AsWritten(), theirLevel.AsWritten())
		}
	}
	bothSelect := !a.NodeSelector.IsZero() && !b.NodeSelector.IsZero()
	if bothSelect && a.NodeSelector.Text != b.NodeSelector.Text {
		return fmt.Sprintf("they give nodeSelector as %q and as %q", a.NodeSelector.Text, b.NodeSelector.Text)
	}
	return ""
}
