// Package policy reads the operator's steward.yaml.
package policy

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Path is where a node keeps its policy.
const Path = "/etc/rancher/rke2/steward.yaml"

// Target says which file the block goes in.
type Target string

// The targets. Auto is the zero value.
const (
	Auto       Target = ""
	ConfigYAML Target = "config.yaml"
	DropIn     Target = "drop-in"
)

// Policy is a valid policy.
type Policy struct {
	File string
	// Source is the policy as YAML without its comments, from which it can be decoded again.
	// It is nil if the policy holds credentials.
	Source []byte
	// MaskedSource stands in for a Source that is nil. It is for reading, and has no credentials.
	MaskedSource []byte
	OpenEnd      OpenEnd

	// Given has the settings of its sections.
	section.Given

	Restart restart.Rules
	Proof   store.TestPod
	Waive   map[finding.Code]string
	// Accept has a reason for each particular loss that may go through.
	Accept map[deploy.LossID]string
	Target Target

	digest deploy.PolicyDigest
}

// OfDeployment returns the policy that a deployment was rendered from, less its credentials. It is nil if that was not kept.
func OfDeployment(deployment deploy.Deployment) *Policy {
	source, _ := Decode(Path, slices.Concat(deployment.Source, deployment.MaskedSource)) // A deployment has only one of the two.
	return source
}

// Settings returns what a policy says in one section. They are empty if it lacks the section, or is nil.
func Settings[T section.Settings](p *Policy) T {
	return section.Find[T](cmp.Or(p, &Policy{}).Given)
}
