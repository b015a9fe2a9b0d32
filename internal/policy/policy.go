// Package policy reads the operator's steward.yaml.
package policy

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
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

// Policy is a valid policy. Its JSON form is what Digest hashes, so a field
// that is added must be left out when empty, and none may be renamed.
type Policy struct {
	File string `json:"-"`
	// Source is the policy as YAML without its comments, from which it can be decoded again.
	// It is nil if the policy holds credentials.
	Source []byte `json:"-"`
	// MaskedSource stands in for a Source that is nil. It is for reading, and has no credentials.
	MaskedSource []byte  `json:"-"`
	OpenEnd      OpenEnd `json:"-"`

	Levels  map[string]Level        `json:"levels,omitempty"` // by mode
	Exempt  map[string]decode.Value `json:"exempt,omitempty"` // lists, by kind
	Presets decode.Value            `json:"presets,omitzero"`
	Remove  decode.Value            `json:"remove,omitzero"` // namespaces

	DefaultSelector decode.Value `json:"defaultSelector,omitzero"`
	SelectorExempt  decode.Value `json:"selectorExempt,omitzero"`

	Namespaces    map[string]Namespace `json:"namespaces,omitempty"` // by name or pattern
	RestoresDrift bool                 `json:"restoresDrift,omitempty"`
	// Patterns are the keys of Namespaces that are no names, the narrowest first.
	Patterns []deploy.Pattern `json:"-"`

	Enable    decode.Value            `json:"enable,omitzero"`
	Disable   decode.Value            `json:"disable,omitzero"`
	Configure map[string]decode.Value `json:"configure,omitempty"` // by plugin

	Args map[string]decode.Value `json:"args,omitempty"` // lists, by flag

	Audit *Audit       `json:"audit,omitempty"`
	JWT   decode.Value `json:"jwt,omitzero"` // a list of upstream's authenticators

	UpdatePSA decode.Value `json:"updatePSA,omitzero"` // service accounts, as namespace/name

	Registries decode.Value `json:"registries,omitzero"`

	Restart restart.Rules           `json:"-"`
	Proof   store.TestPod           `json:"-"`
	Waive   map[finding.Code]string `json:"-"`
	// Accept has a reason for each particular loss that may go through.
	Accept map[deploy.LossID]string `json:"-"`
	Target Target                   `json:"target,omitempty"`

	digest deploy.PolicyDigest
}

// OfDeployment returns the policy that a deployment was rendered from, less its credentials. It is nil if that was not kept.
func OfDeployment(deployment deploy.Deployment) *Policy {
	source, _ := Decode(Path, slices.Concat(deployment.Source, deployment.MaskedSource)) // A deployment has only one of the two.
	return source
}

// Flag returns the value that the policy gives a flag of the API server in so many words.
func (p *Policy) Flag(name string) (value decode.Value, isGiven bool) {
	value, isGiven = p.Args[name]
	if !isGiven && p.Audit != nil {
		value, isGiven = p.Audit.Log[name]
	}
	return value, isGiven
}

// Level is a Pod Security level. An empty Version inherits the base's.
type Level struct {
	admission.Level
	finding.Place `json:"-"`
}

// Digest names what the policy asks for: the same on every node, and whatever its comments, order
// and spelling. It leaves out when to restart, the test pod and what is waived or accepted, so that editing those
// does not bring back a change that failed.
func (p *Policy) Digest() deploy.PolicyDigest { return p.digest }

func digestOfContent(p *Policy) deploy.PolicyDigest {
	canonical, err := json.Marshal(p)
	if err != nil {
		panic(fmt.Sprintf("policy: text, lists and maps always marshal: %v", err))
	}
	sum := sha256.Sum256(canonical)
	return deploy.PolicyDigest(hex.EncodeToString(sum[:6]))
}
