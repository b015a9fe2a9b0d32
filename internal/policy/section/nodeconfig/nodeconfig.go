// Package nodeconfig is the section rke2 of the policy: RKE2's own keys, for all nodes, for a role, or for nodes by name.
package nodeconfig

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy.
var Section = section.Section{
	Keys: yamldoc.Fields{
		Key: yamldoc.Object(yamldoc.Fields{
			ForAll:     entrySchema(rke2.Server).About("For every node. A worker passes over the keys of servers."),
			ForServers: entrySchema(rke2.Server).About("For servers."),
			ForWorkers: entrySchema(rke2.Worker).About("For workers."),
			ForNodes:   yamldoc.MapOf(entrySchema(rke2.Server)).About("For a node's name, or a pattern such as gpu-*."),
		}).Advising(HomeOf).About("RKE2's own keys, as in its config.yaml. The narrowest entry wins, for each flag too."),
	},
	Decode:  decodeSettings,
	Expect:  expect,
	Effects: effects,
}

// The section's key in the policy, and the keys below that.
const (
	Key        = "rke2"
	ForAll     = "all"
	ForServers = "servers"
	ForWorkers = "workers"
	ForNodes   = "nodes"
)

// Settings are what a policy says under rke2.
type Settings struct {
	All     Entry            `json:"all,omitempty"`
	Servers Entry            `json:"servers,omitempty"`
	Workers Entry            `json:"workers,omitempty"`
	Nodes   map[string]Entry `json:"nodes,omitempty"` // by name or pattern
}

// Entry has the values of some of RKE2's keys. Each is a list of texts, also for a key that takes one value.
type Entry map[string]decode.Value

// Target is RKE2 itself, which every node runs.
func (Settings) Target() rke2.Program { return rke2.Supervisor }

// entries lists them all, the widest first.
func (s Settings) entries() []Entry {
	all := []Entry{s.All, s.Servers, s.Workers}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		all = append(all, s.Nodes[name])
	}
	return all
}

// PlaceOf finds the CIS profile for the level that it enforces.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	if subject != finding.OfLevel.Named(admission.Enforce) {
		return finding.Place{}
	}
	for _, entry := range s.entries() {
		if profile := entry[rke2.KeyProfile]; strings.HasPrefix(strings.Join(profile.Texts(), ""), "cis") {
			return profile.Place
		}
	}
	return finding.Place{}
}

func expect(node *rke2.Snapshot, expect *store.Expectation) {
	for _, name := range node.Config.Items("tls-san") {
		if node.Config.Ours(name.Place) {
			expect.Names = append(expect.Names, strings.TrimSpace(name.Text))
		}
	}
}

// effects are those of a rollback that its removal of a key does not show.
func effects(rollback section.Rollback) (effects []string) {
	role, before, after := rollback.Before.Role, rollback.Before.Config, rollback.After.Config
	if role.HasAPIServer() && before.CIS() && !after.CIS() {
		effects = append(effects, "leaves the NetworkPolicies and the service accounts as the CIS profile has made them")
	}
	if kept := after.Retention(rke2.KeyRetention); role.HasEtcd() && kept < before.Retention(rke2.KeyRetention) {
		effects = append(effects, fmt.Sprintf("has RKE2 delete all but %s snapshots when it takes the next one", kept))
	}
	for _, label := range before.Texts(rke2.KeyNodeLabel) {
		name := rke2.SubjectOf(rke2.KeyNodeLabel, label)
		hasName := func(other string) bool { return rke2.SubjectOf(rke2.KeyNodeLabel, other) == name }
		if !slices.ContainsFunc(after.Texts(rke2.KeyNodeLabel), hasName) {
			effects = append(effects, fmt.Sprintf("leaves the label %s on the Node; `kubectl label node NAME %s-` removes it", name, name))
		}
	}
	return effects
}

// SpeaksOf reports whether an entry under nodes gives a node what an item is about. No wider entry then has a say in it.
func (s Settings) SpeaksOf(node, key, item string) bool {
	return slices.ContainsFunc(s.EntriesOfNode(node), func(name string) bool {
		return bySubject(key, s.Nodes[name][key].Items)[subjectOf(key, item)] != nil
	})
}
