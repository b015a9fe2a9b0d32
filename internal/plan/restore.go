package plan

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
)

// restorable returns the edits that take the operator's files back to the last proven state, and notes on those that must stay.
func restorable(node *observe.Node, identityToo bool) (restores []hostfs.Edit, notes []string) {
	pending := PendingSince(node, node.State.Inputs)
	for _, edit := range pending.undo {
		manager, identity := node.Manager(edit.Path), identityIn(node, edit)
		switch {
		case manager != "":
			notes = append(notes, fmt.Sprintf("%s was not restored, since %s manages it", edit.Path, manager))
		case len(identity) > 0 && !identityToo:
			notes = append(notes, fmt.Sprintf("%s was not restored, since that would change %s; `rollback --accept` would", edit.Path, strings.Join(identity, ", ")))
		default:
			restores = append(restores, edit)
		}
	}
	return restores, notes
}

var keyLine = regexp.MustCompile(`(?m)^[ \t]*["']?([a-z0-9-]+)\+?["']?[ \t]*:.*$`)

// identityIn lists the identity keys that an edit would change.
func identityIn(node *observe.Node, edit hostfs.Edit) []string {
	if !node.Base.Source(edit.Path).Problems.HasErrors() {
		return Pending{Keys: node.Base.Differences(node.With(edit).Base)}.Identity()
	}
	// A file that does not parse has no keys to compare, but it has lines.
	lines := func(data []byte) map[string]string {
		found := map[string]string{}
		for _, match := range keyLine.FindAllSubmatch(data, -1) {
			found[string(match[1])] += strings.TrimSpace(string(match[0]))
		}
		return found
	}
	now, then := lines(edit.Before), lines(edit.After)
	return Pending{Keys: slices.DeleteFunc(rke2.Keys(), func(key string) bool { return now[key] == then[key] || now[key] == "" })}.Identity()
}
