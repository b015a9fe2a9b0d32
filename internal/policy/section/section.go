// Package section says what a section of the policy is. Each has a folder below this one, with its
// decoder, its renderer and the names of its files. Package policy has the list.
package section

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// Section is one subject of the policy. Only Keys and Decode are needed.
type Section struct {
	// Keys are its keys at the top of the policy, with their schemas. A new section has one, under which it goes into the digest.
	Keys yamldoc.Fields
	// Decode reads those keys of the policy's root. It returns nil if there is nothing to render.
	Decode func(d *decode.Decoder, root yamldoc.Node, earlier Given) Settings
	// DigestsFlat is only for the sections that were released with their fields at the top of the digest's JSON.
	DigestsFlat bool
	// Secrets returns the fields of the policy that are credentials. A policy that has any is not stored as it is.
	Secrets func(root yamldoc.Node) []yamldoc.Field

	// Files describes the files that it may put in a revision. A file that no section describes is taken for a secret.
	Files []part.Description
	// Expect adds what the proof is to find, once RKE2 has loaded a node's config. Flags are expected without it.
	Expect func(node *rke2.Snapshot, expect *store.Expectation)
	// Effects says in words what a rollback does. Keys and flags are told without it, and so are the Files if it is not set.
	Effects func(Rollback) []string
	// Clashes reports whether a component would exit on stored parts, beside the operator's config as it is now.
	Clashes func(parts part.List, node *rke2.Snapshot) bool
	// Outdated says what a stored deployment would break in the cluster as it is now, in words that follow "that revision's". It is "" if nothing.
	Outdated func(deployment deploy.Deployment, cluster *kube.Cluster) string
}

// Settings are what a policy says in one section. Their JSON form goes into the policy's digest.
// So a field that is added must be left out when empty, and none may be renamed.
type Settings interface {
	// Target is what the settings are for. A node that does not run it renders nothing of them.
	Target() rke2.Program
	// Render adds the section's parts.
	Render(r *Renderer)
}

// Locator is Settings that can point at the line behind a finding. A finding on a part gets the part's origin without it.
type Locator interface {
	// PlaceOf returns the zero Place for a subject that the section does not speak of.
	PlaceOf(subject finding.Subject) finding.Place
}

// Ground is Settings that render to keys of RKE2's own. They are rendered first, and the other sections find them in the node's base.
type Ground interface {
	IsGround() bool
}

// Leaker is Settings that an earlier rendering has rendered in a way that gives secrets away.
type Leaker interface {
	LeaksUnder(rendering deploy.Rendering) bool
}

// Rollback is a change from the deployment in force to an earlier one, and the node with each of the two.
type Rollback struct {
	From, To      deploy.Deployment
	Before, After *rke2.Snapshot
}

// GainsAndLosses describes what a rollback does to a list.
func GainsAndLosses(what string, before, after []string) []string {
	var effects []string
	if lost := lacking(before, after); len(lost) > 0 {
		effects = append(effects, fmt.Sprintf("removes %s %s", what, finding.Some(lost)))
	}
	if gained := lacking(after, before); len(gained) > 0 {
		effects = append(effects, fmt.Sprintf("brings back %s %s", what, finding.Some(gained)))
	}
	return effects
}

// lacking returns the items of a list that another list does not have.
func lacking(list, other []string) []string {
	return slices.DeleteFunc(slices.Clone(list), sets.New(other...).Has)
}
