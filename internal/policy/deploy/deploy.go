// Package deploy has the types that all others share to speak of a rendered policy: the
// deployment, its files and cluster objects, and the digests that name them.
package deploy

import (
	"maps"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
)

// Deployment is a policy as rendered for one node: all that is needed to put it in place again.
type Deployment struct {
	Policy    PolicyDigest `json:"policy,omitempty"`
	Revision  Revision     `json:"revision,omitempty"`
	Rendering Rendering    `json:"rendering,omitempty"`
	Attached  string       `json:"attached,omitempty"` // a digest of the files that the policy names
	Presets   string       `json:"presets,omitempty"`  // a digest of what the policy's presets expanded to
	BlockFile string       `json:"blockFile,omitempty"`
	Target    string       `json:"target,omitempty"`
	// Widened is set while whitelists are wider than the policy's, so that annotations can move.
	Widened  bool           `json:"widened,omitempty"`
	Accepted []finding.Code `json:"accepted,omitempty"`
	// Losses are those that --accept let through with it. Consents are its policy's entries under accept, until it is in force.
	Losses   []LossID  `json:"losses,omitempty"`
	Consents []Consent `json:"consents,omitempty"`
	// Proven is when RKE2 was last seen healthy with it. Doubt is why that proof was inconclusive, or "".
	Proven time.Time `json:"proven,omitzero"`
	Doubt  string    `json:"doubt,omitempty"`
	Content
}

// Content is the part of a deployment that grows with the policy.
type Content struct {
	Settings []block.Setting   `json:"settings,omitempty"`
	Files    map[string][]byte `json:"files,omitempty"` // by their names in the revision
	// Secrets has a digest for each of the Files that may hold credentials. Only the current deployment keeps their content.
	Secrets map[string]string `json:"secrets,omitempty"`
	// Source is the policy, so that it can be rendered again. It is left out if it holds credentials itself.
	Source []byte `json:"source,omitempty"`
	// MaskedSource takes its place then, only to be shown. Earlier releases kept none.
	MaskedSource []byte  `json:"maskedSource,omitempty"`
	Objects      Objects `json:"objects,omitzero"`
}

// Rendering numbers the ways in which releases of the steward turn a policy into files.
type Rendering int

// The renderings that releases of the steward have had. A released one must give the same bytes for ever,
// since other bytes are another revision, and so a restart. To change what is rendered, add one.
const (
	// FileMounts mounts each of a plugin's files by itself, and lists its plugins after RKE2's.
	FileMounts Rendering = iota
	// FolderMounts mounts one folder, lists its plugins first, and lets API servers share their port.
	FolderMounts
	// OwnPort lets no API server share its port, since two that do overwrite each other's audit events.
	// It sees the base's flags that are spelled with underscores, and its audit presets do not log how a patch of a Secret ended.
	OwnPort

	Newest = OwnPort
)

// File is the FileReader of the deployment.
func (d Deployment) File(name string) []byte { return d.Files[name] }

// Is reports whether two deployments are of one policy, rendered alike.
func (d Deployment) Is(other Deployment) bool {
	return d.Policy == other.Policy && d.Revision == other.Revision
}

// Unproven reports whether the deployment has a revision that RKE2 has never been seen healthy with.
func (d Deployment) Unproven() bool { return d.Revision != "" && d.Proven.IsZero() }

// WithoutSecrets returns the deployment less the content of the files that may hold credentials.
func (d Deployment) WithoutSecrets() Deployment {
	d.Files = maps.Clone(d.Files)
	maps.DeleteFunc(d.Files, func(name string, _ []byte) bool { return d.Secrets[name] != "" })
	return d
}
