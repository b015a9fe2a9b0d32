package nodeconfig

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// IsGround is true, since a key such as profile decides what the other sections are laid over.
func (Settings) IsGround() bool { return true }

// Render gives the node its keys. A list is added to the node's own, and any other value takes the place of that.
func (s Settings) Render(r *section.Renderer) {
	values := map[string][]yamldoc.Node{}
	for _, entry := range s.entriesFor(r) {
		for key, given := range entry {
			values[key] = over(key, given.Items, values[key])
		}
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !r.Node.Reads(key) {
			continue
		}
		written := key
		if rke2.TypeOf(key) == rke2.ListKey {
			written += "+"
		}
		for _, item := range values[key] {
			if !wouldClash(r.Node.Base, key, item.Text) {
				r.Parts = append(r.Parts, part.OfSetting(written, item.Text, item.Place))
			}
		}
		if key == rke2.KeyNodeTaint {
			r.Findings.Add(onlyAtRegistration(r, key, values[key]))
		}
	}
}

// entriesFor returns the entries that apply to the node, the widest first.
func (s Settings) entriesFor(r *section.Renderer) []Entry {
	entries := []Entry{s.All, s.Servers}
	if r.Node.Role == rke2.Worker {
		entries = []Entry{s.All, s.Workers}
	}
	if len(s.Nodes) == 0 {
		return entries
	}
	name := r.Node.NodeName()
	if name == "" {
		r.Findings.Add(finding.NodeNameUnknown.At(finding.In(r.PolicyFile), "the node's name is not known, so nothing under rke2.nodes is rendered").
			So("The node itself may get more than is shown here.").Do("name it with --node, or set node-name in RKE2's config"))
		return entries
	}
	for _, key := range s.EntriesOfNode(name) {
		entries = append(entries, s.Nodes[key])
	}
	return entries
}

// EntriesOfNode returns the keys under nodes that apply to a node, the widest first.
func (s Settings) EntriesOfNode(name string) []string {
	var keys []string
	for _, pattern := range slices.Backward(patternsOf(s.Nodes)) {
		if pattern.Matches(name) {
			keys = append(keys, string(pattern))
		}
	}
	if s.Nodes[name] != nil {
		keys = append(keys, name)
	}
	return keys
}

// over returns the items of a wider entry that a narrower one does not speak of, and then those of the narrower.
func over(key string, narrower, wider []yamldoc.Node) []yamldoc.Node {
	spoken := bySubject(key, narrower)
	kept := slices.DeleteFunc(wider, func(item yamldoc.Node) bool { return spoken[subjectOf(key, item.Text)] != nil })
	return slices.Concat(kept, narrower)
}

// subjectOf is what a narrower entry replaces as a whole: one flag, one label and so on, or all of a key that takes one value.
func subjectOf(key, item string) string {
	switch {
	case rke2.TypeOf(key) != rke2.ListKey:
		return ""
	case strings.HasSuffix(key, "-arg"):
		return rke2.ParseFlag(item, finding.Place{}).Name
	}
	return rke2.SubjectOf(key, item)
}

// wouldClash reports whether the node's own config has an item that no component takes twice.
// Any other item is rendered even then, so that it stays when the operator deletes their own.
func wouldClash(base rke2.Config, key, item string) bool {
	isTakenOnce := key == rke2.KeyNodeTaint || strings.HasSuffix(key, "-extra-mount")
	return isTakenOnce && slices.Contains(base.Texts(key), item)
}

// onlyAtRegistration is a warning while someone may expect the change to reach a Node that exists, and advice after that.
func onlyAtRegistration(r *section.Renderer, key string, items []yamldoc.Node) finding.Finding {
	isNew := func(item yamldoc.Node) bool {
		hasIt := func(setting block.Setting) bool {
			return setting.Key == key+"+" && slices.Contains(setting.Values, item.Text)
		}
		return !slices.ContainsFunc(r.InForce.Settings, hasIt) && !slices.Contains(r.Node.Base.Texts(key), item.Text)
	}
	found := finding.OnlyAtRegistration.At(items[0].Place, "%s acts only when a node first registers", key).
		So("A Node that exists keeps what it has, also after a restart.").
		Do("for those, run `kubectl taint node`")
	if r.Node.HasStarted() && slices.ContainsFunc(items, isNew) {
		return found
	}
	return found.As(finding.Info)
}

// Unmatched warns of each entry under nodes that is for none of a cluster's nodes. It may be for one that is still to join.
func (s Settings) Unmatched(names []string) (found finding.List) {
	matched := map[string]bool{}
	for _, name := range names {
		for _, key := range s.EntriesOfNode(name) {
			matched[key] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(s.Nodes)) {
		if !matched[key] {
			entry := s.Nodes[key]
			place := entry[slices.Min(slices.Collect(maps.Keys(entry)))].Place
			found.Add(finding.NodeNameUnknown.At(place, "no node gets this, since none is named %s", key).
				Do("%s", finding.Suggest(key, names, "write the name as `kubectl get nodes` shows it")))
		}
	}
	return found
}
