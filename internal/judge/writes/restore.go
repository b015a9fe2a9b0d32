package writes

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// restorable returns the edits that take the operator's files back to the last proven state, and notes on those that must stay.
func restorable(node observe.Run, record store.Record) (restores []hostfs.Edit, notes []string) {
	proven, identityToo := node.State.Inputs, record.Accept
	if older := record.OlderFiles(); len(older) > 0 {
		proven.Files = maps.Clone(proven.Files)
		maps.Copy(proven.Files, older)
	}
	edited := pending.Since(node.Machine, proven)
	for _, path := range edited.Credentials {
		notes = append(notes, path+" was not restored, since it contains credentials")
	}
	for _, edit := range edited.Undo {
		manager, identity := node.Manager(edit.Path), identityIn(node.Snapshot, edit)
		switch {
		case manager != "":
			notes = append(notes, fmt.Sprintf("%s was not restored, since %s manages it", edit.Path, manager))
		case mayLeadElsewhere(node.Machine, edit.Path):
			notes = append(notes, fmt.Sprintf("%s was not restored, since others than root may write %s", edit.Path, node.ReplaceableByOthers(edit.Path)))
		case changesCredentials(edit):
			notes = append(notes, edit.Path+" was not restored, since that would put back earlier credentials")
		case len(identity) > 0 && !identityToo:
			notes = append(notes, fmt.Sprintf("%s was not restored, since that would change %s; `rollback --accept` would", edit.Path, strings.Join(identity, ", ")))
		default:
			restores = append(restores, edit)
		}
	}
	return append(restores, staleCopies(node.Snapshot, restores, proven)...), notes
}

// mayLeadElsewhere reports whether a user could put a link in a named file's place, and so have root overwrite any file.
// RKE2's own config is always restored, since whoever can replace that has root at the next start anyway.
func mayLeadElsewhere(node observe.Machine, path string) bool {
	isConfig := path == node.Base.Path || hostfs.Within(path, node.Base.DropInDir())
	return !isConfig && node.ReplaceableByOthers(path) != ""
}

// staleCopies removes RKE2's copies of the kubelet's files that the restores take away. The kubelet would go on reading them.
func staleCopies(node *rke2.Snapshot, restores []hostfs.Edit, proven store.Inputs) []hostfs.Edit {
	var removals []hostfs.Edit
	for _, path := range node.Kubelet().CopiesBeyond(node.With(restores...).Kubelet()) {
		isRestored := slices.ContainsFunc(restores, func(edit hostfs.Edit) bool { return edit.Path == path })
		if present := node.Files.Read(path).Data; present != nil && proven.Files[path].Data == nil && !isRestored {
			removals = append(removals, hostfs.Edit{Path: path, Before: present})
		}
	}
	return removals
}

// changesCredentials reports whether an edit would bring back a secret of a kubeconfig's users, as a webhook's config file has them.
// It searches the present file's text, since that need not parse.
func changesCredentials(edit hostfs.Edit) bool {
	then, _ := yamldoc.Parse(edit.Path, edit.After)
	for _, entry := range then.Get("users").Items {
		for _, key := range []string{"token", "password", "client-key-data"} {
			if secret := entry.Get("user", key).Text; !bytes.Contains(edit.Before, []byte(secret)) {
				return true
			}
		}
	}
	return false
}

var keyLine = regexp.MustCompile(`(?m)^[ \t]*["']?([a-z0-9-]+)\+?["']?[ \t]*:.*$`)

// identityIn lists the identity keys that an edit would change.
func identityIn(node *rke2.Snapshot, edit hostfs.Edit) []string {
	if !node.Base.Source(edit.Path).Problems.HasErrors() {
		return pending.Edits{Keys: node.Base.Differences(node.With(edit).Base)}.Identity()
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
	return pending.Edits{Keys: slices.DeleteFunc(rke2.Keys(), func(key string) bool { return now[key] == then[key] || now[key] == "" })}.Identity()
}
