// Package render lays a policy over what a node would have without the
// steward. It gives the files of a revision, the block that points RKE2 at
// them, and the objects that belong in the cluster. It writes nothing.
package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Result is a policy, rendered for one node.
type Result struct {
	Deployment deploy.Deployment
	// Admission is the revision's admission file, with each value at the place that it came from.
	// It is nil if the policy leaves the API server alone.
	Admission *admission.Config
	// Registries is the revision's registries.yaml in the same way, or nil.
	Registries *registries.Config
	// Documents are its other files of settings in the same way, by name. Flags are those that the sections with such files give the API server.
	Documents map[string]yamldoc.Node
	Flags     rke2.Flags
	// Copied are the paths of the files that the policy names, and whose content is in the revision.
	Copied   []string
	Findings finding.List
}

func renderWith(rendering deploy.Rendering, input Input) Result {
	// Files name each other by revision, and the revision is a hash of the files. So render twice.
	draft := renderAs(rendering, "revision", input)
	if len(draft.Deployment.Files) == 0 {
		return draft
	}
	hashed := maps.Clone(draft.Deployment.Files)
	hashed[""] = []byte(strings.Join(block.Lines(draft.Deployment.Settings), "\n"))
	return renderAs(rendering, deploy.Revision(deploy.Digest(hashed)), input)
}

type renderer struct {
	Result
	revision deploy.Revision
	policy   *policy.Policy
	node     *rke2.Snapshot
	cluster  *kube.Cluster
	inForce  deploy.Deployment
	base     rke2.APIServer
	attached map[string][]byte // the files that the policy names, as they were read
	mounts   []string
}

func renderAs(rendering deploy.Rendering, revision deploy.Revision, input Input) Result {
	p, node := input.Policy, input.Node
	r := renderer{revision: revision, policy: p, node: node, cluster: input.Cluster, inForce: input.InForce, attached: map[string][]byte{}}
	r.Documents = map[string]yamldoc.Node{}
	r.Deployment = deploy.Deployment{Policy: p.Digest(), Target: string(p.Target), Rendering: rendering, Consents: deploy.ConsentsTo(p.Accept)}
	r.Deployment.Content = deploy.Content{Source: p.Source, MaskedSource: p.MaskedSource, Files: map[string][]byte{}, Secrets: map[string]string{}}
	if node.Role.HasAPIServer() {
		r.base = baseAsReadBy(rendering, node)
		r.Deployment.Objects = r.objects()
		if p.TouchesAPIServer() {
			r.apiServer()
		}
	} else if p.TouchesAPIServer() {
		r.Findings.Add(finding.NothingForRole.At(finding.In(p.File), "this node runs no API server, so the policy's settings of the API server are not for it").
			Do("nothing; the servers apply them"))
	}
	if !p.Registries.IsZero() {
		r.registries()
	}
	if len(r.Deployment.Files) > 0 {
		r.Deployment.Revision = revision
	}
	if len(r.attached) > 0 {
		r.Deployment.Attached = deploy.Digest(r.attached)
		r.Copied = slices.Sorted(maps.Keys(r.attached))
	}
	return r.Result
}

// FilesOf lists a deployment's files as edits, to show a snapshot the node with them in place.
func FilesOf(deployment deploy.Deployment) []hostfs.Edit {
	var edits []hostfs.Edit
	for name, data := range deployment.Files {
		edits = append(edits, hostfs.Edit{Path: deployment.Revision.Path(name), After: data})
	}
	return edits
}

// file adds a file to the revision and returns its path.
func (r *renderer) file(name string, data []byte) string {
	r.Deployment.Files[name] = data
	return r.revision.Path(name)
}

// secretFile adds a file that may hold credentials, which is deleted once nothing runs the revision.
func (r *renderer) secretFile(name string, data []byte) string {
	r.Deployment.Secrets[name] = deploy.Digest(map[string][]byte{name: data})
	return r.file(name, data)
}

func (r *renderer) set(key string, values ...string) {
	if len(values) > 0 {
		r.Deployment.Settings = append(r.Deployment.Settings, block.Setting{Key: key, Values: values})
	}
}
