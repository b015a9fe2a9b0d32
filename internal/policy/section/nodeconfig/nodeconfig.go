// Package nodeconfig is the section rke2 of the policy: RKE2's own keys, for all nodes, for a role, or for nodes by name.
package nodeconfig

import (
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
		}).About("RKE2's own keys, as in its config.yaml. The narrowest entry wins, for each flag too."),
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

func effects(rollback section.Rollback) []string {
	if rollback.Before.Role.HasAPIServer() && rollback.Before.Config.CIS() && !rollback.After.Config.CIS() {
		return []string{"leaves the NetworkPolicies and the service accounts as the CIS profile has made them"}
	}
	return nil
}
