// Package part has what a section of the policy renders to. A part describes itself, so that the plan,
// the diff, `show`, a rollback and the clean-up walk a list of parts and need not know the sections.
package part

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Kind is what a part consists of.
type Kind int

// The kinds. Objects take effect by a write to the API, and all others by a restart of RKE2.
const (
	// Key is the value of a key of RKE2's config, or one item of its list.
	Key Kind = iota
	// Flag is one item of the key that gives a component its flags.
	Flag
	// File is a file in the revision's folder.
	File
	// Objects are what belongs in the cluster.
	Objects
)

// The targets that are no component. The target of RKE2's own settings is rke2.Supervisor.
const (
	Containerd rke2.Program = "containerd"
	Cluster    rke2.Program = "cluster"
)

// Part is one thing that a policy puts on a node or in the cluster.
type Part struct {
	Kind Kind
	// Target is what reads the part.
	Target rke2.Program
	// Origin is the line of the policy that asks for the part. It is not stored.
	Origin finding.Place

	// Key and Value are of a Key or a Flag, as the block has them. A key that ends in + adds to the node's own list.
	Key, Value string

	// File describes a File, and Data is its content. Data is nil once a secret file has been deleted.
	File     Description
	Data     []byte
	IsSecret bool
	// Document is the content of a File of settings, with each value at its origin. It is not stored.
	Document yamldoc.Node

	Objects deploy.Objects
}

// Description is what a section says of one of its files.
type Description struct {
	Name string
	// Target is the program that reads the file.
	Target rke2.Program
	// IsPublic says that the file never holds credentials. Such a file is shown in full. It also outlives its revision,
	// since a restored backup of config.yaml may name it, and its Target would not start without it.
	IsPublic bool
	// Access is set for a file that decides who may use the cluster. Every change of such a file needs an acceptance.
	Access finding.Subject
	// StandsFor, if set, reports whether a flag of the Target only repeats what the file says.
	StandsFor func(flag string) bool
	// Holds are the warnings that hold a change which brings or alters the file.
	Holds []finding.Code
	// InEffect, if set, gives the file of this kind that a node's config names, ours or not, in a form that is fit for a diff.
	InEffect func(node *rke2.Snapshot) (path, text string)
	// Summary, if set, shows a file that is not public, without its credentials.
	Summary func(data []byte) string
}

// NewFlag returns the part that gives a component an item such as name=value.
func NewFlag(component rke2.Program, item string, origin finding.Place) Part {
	return Part{Kind: Flag, Target: component, Origin: origin, Key: rke2.ComponentNamed(component).ArgKey + "+", Value: item}
}

// Shown is a Key or a Flag in words, with any secret masked.
func (p Part) Shown() string {
	if p.Kind == Flag {
		return rke2.ComponentNamed(p.Target).Title + "'s flag " + p.flag().Shown()
	}
	key := strings.TrimSuffix(p.Key, "+")
	return key + ": " + rke2.Mask(key, p.Value)
}

// flag names a revision's file without its folder, so that a flag does not seem to change with each revision.
func (p Part) flag() rke2.Flag { return rke2.ParseFlag(deploy.WithoutRevision(p.Value), p.Origin) }
