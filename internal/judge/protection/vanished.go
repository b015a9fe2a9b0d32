package protection

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// loseVanished adds one loss for all the settings of a document that the next version of that document lacks.
// The steward cannot tell which of them protects something, so each counts. It names no value, since any may be a secret.
func (c *comparison) loseVanished(topic Topic, subject string, before, after yamldoc.Node, effect string) {
	paths := vanished(before, after, "")
	if len(paths) > 0 {
		slices.Sort(paths)
		c.lose(Change{Topic: topic, Subject: subject + ", " + finding.Some(paths), Before: "set", After: "gone", detail: paths}, effect)
	}
}

func vanished(before, after yamldoc.Node, path string) []string {
	if !hasValue(before) {
		return nil
	}
	if path != "" && !hasValue(after) {
		return []string{path}
	}
	var paths []string
	kept := partsOf(after)
	for name, part := range partsOf(before) {
		separator := "."
		if path == "" || name[0] == '[' {
			separator = ""
		}
		paths = append(paths, vanished(part, kept[name], path+separator+name)...)
	}
	return paths
}

func hasValue(node yamldoc.Node) bool {
	hasField := slices.ContainsFunc(node.Fields, func(field yamldoc.Field) bool { return hasValue(field.Value) })
	return node.Kind == yamldoc.Scalar || hasField || slices.ContainsFunc(node.Items, hasValue)
}

// partsOf names the fields of a map, or the items of a list. An item that has no name of its own goes by its position.
func partsOf(node yamldoc.Node) map[string]yamldoc.Node {
	parts := map[string]yamldoc.Node{}
	for _, field := range node.Fields {
		parts[cmp.Or(field.Key, `""`)] = field.Value
	}
	for i, item := range node.Items {
		name := cmp.Or(item.Get("issuer", "url").Text, item.Get("type").Text, fmt.Sprint(i))
		parts["["+name+"]"] = item
	}
	return parts
}
