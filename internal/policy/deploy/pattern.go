package deploy

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// Pattern is the name of a namespace in which each * stands for any text, or none.
type Pattern string

const wildcard = "*"

// IsPattern reports whether a key of the policy's namespaces is a Pattern, and not a name.
func IsPattern(key string) bool { return strings.Contains(key, wildcard) }

// Matches reports whether a name fits the pattern.
func (p Pattern) Matches(name string) bool {
	// Each of many patterns is tried on each of many namespaces, and nearly all fail at their beginning.
	if prefix, _, _ := strings.Cut(string(p), wildcard); !strings.HasPrefix(name, prefix) {
		return false
	}
	isMatch, _ := path.Match(string(p), name) // The policy has refused every other character that Match gives a meaning.
	return isMatch
}

// Example is a name that the pattern matches.
func (p Pattern) Example() string { return strings.ReplaceAll(string(p), wildcard, "x") }

// Contains reports whether the pattern matches every name that another does.
// It is enough to match the other as text, since only a wildcard can match its wildcards.
func (p Pattern) Contains(other Pattern) bool { return p.Matches(string(other)) }

// Overlap returns a name that both patterns match, or "" if there is none.
func (p Pattern) Overlap(other Pattern) string {
	return p.Common(other).Example()
}

// Common returns a pattern that lies within both patterns, or "" if they match no name in common.
func (p Pattern) Common(other Pattern) Pattern {
	ours, theirs := p.parts(), other.parts()
	prefixes := []string{ours.prefix, theirs.prefix}
	suffixes := []string{ours.suffix, theirs.suffix}
	byLength := func(a, b string) int { return cmp.Compare(len(a), len(b)) }
	common := Pattern(slices.MaxFunc(prefixes, byLength) + wildcard + ours.middle + theirs.middle + wildcard + slices.MaxFunc(suffixes, byLength))
	if p.Contains(common) && other.Contains(common) {
		return common
	}
	return ""
}

// patternParts are the text before the first wildcard, between the wildcards, and after the last.
type patternParts struct{ prefix, middle, suffix string }

func (p Pattern) parts() patternParts {
	texts := strings.Split(string(p), wildcard)
	last := len(texts) - 1
	return patternParts{prefix: texts[0], middle: strings.Join(texts[1:last], ""), suffix: texts[last]}
}

// NarrowestFirst orders patterns so that each comes before every one that contains it.
func NarrowestFirst(a, b Pattern) int {
	wildcardsOfA, wildcardsOfB := strings.Count(string(a), wildcard), strings.Count(string(b), wildcard)
	return cmp.Or(
		cmp.Compare(len(b)-wildcardsOfB, len(a)-wildcardsOfA),
		cmp.Compare(wildcardsOfA, wildcardsOfB),
		cmp.Compare(a, b),
	)
}
