package rules

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Both guards look a namespace up in a table, whose first row that matches wins.

// row gives some names or patterns one value.
type row struct {
	keys  []string
	value string
}

// longestPart is in bytes. CEL refuses an expression of more than 100,000 characters, so a table may take several.
const longestPart = 40_000

// table keeps its rows in order, and joins neighbours that have one value.
type table struct {
	parts [][]row
	// size is that of the last part.
	size int
}

func (t *table) add(value string, keys ...string) {
	for _, key := range keys {
		if len(t.parts) == 0 || t.size > longestPart {
			t.parts = append(t.parts, nil)
			t.size = 0
		}
		part := &t.parts[len(t.parts)-1]
		if len(*part) == 0 || (*part)[len(*part)-1].value != value {
			*part = append(*part, row{value: value})
			t.size += len(value) + len(anyOf(nil))
		}
		last := &(*part)[len(*part)-1]
		last.keys = append(last.keys, key)
		t.size += len(deploy.Pattern(key).Regexp()) + len("|")
	}
}

// addNames adds the namespaces that a policy names. No two match one namespace, so those with one value can share a row.
func (t *table) addNames(objects deploy.Objects, valueOf func(deploy.Fields) string) {
	byValue := map[string][]string{}
	for name, fields := range objects.Namespaces {
		value := valueOf(fields)
		byValue[value] = append(byValue[value], name)
	}
	for _, value := range slices.Sorted(maps.Keys(byValue)) {
		t.add(value, slices.Sorted(slices.Values(byValue[value]))...)
	}
}

func (t *table) addPatterns(objects deploy.Objects, valueOf func(deploy.Fields) string) {
	for _, entry := range objects.Patterns {
		t.add(valueOf(entry.Fields), entry.Key)
	}
}

// texts returns each part as one text, of its rows as format gives them.
func (t *table) texts(format func(row) string, separator string) []string {
	var all []string
	for _, part := range t.parts {
		var rows []string
		for _, one := range part {
			rows = append(rows, format(one))
		}
		all = append(all, strings.Join(rows, separator))
	}
	return all
}
