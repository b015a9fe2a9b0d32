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
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Result is a policy, rendered for one node.
type Result struct {
	Deployment deploy.Deployment
	// Admission is the revision's admission file, with each value at the place that it came from.
	// It is nil if the policy leaves the API server alone.
	Admission *admission.Config
	// Registries is the revision's registries.yaml in the same way, or nil.
	Registries *registries.Config
	// Parts are what the Deployment was made of, each with the line of the policy that asks for it.
	Parts part.List
	// Copied are the paths of the files that the policy names, and whose content is in the revision.
	Copied   []string
	Findings finding.List
}

func renderWith(rendering deploy.Rendering, input Input) Result {
	// Files name each other by revision, and the revision is a hash of the files. So render twice.
	draft := renderAs(rendering, "revision", input)
	revision := deploy.RevisionOf(draft.Deployment.Files, draft.Deployment.Settings)
	if len(draft.Deployment.Files) > 0 {
		draft = renderAs(rendering, revision, input)
	}
	draft.Deployment.Revision = revision
	return draft
}

func renderAs(rendering deploy.Rendering, revision deploy.Revision, input Input) Result {
	asked, node := input.Policy, input.Node
	r := section.Renderer{
		Node: node, Cluster: input.Cluster, InForce: input.InForce, Given: asked.Given, PolicyFile: asked.File,
		Rendering: rendering, Revision: revision, Copied: map[string][]byte{},
	}
	ground, rest := asked.Layers()
	for _, settings := range ground {
		settings.Render(&r)
	}
	r.Node = node.Over(r.Parts.Content().Settings)
	if node.Role.HasAPIServer() {
		r.Base = baseAsReadBy(rendering, r.Node)
	}
	for _, settings := range rest {
		if target := settings.Target(); hasTarget(node, target) {
			settings.Render(&r)
		} else if target != part.Cluster {
			r.Findings.Add(notForNode(asked, rke2.ComponentNamed(target)))
		}
	}
	sharePort(&r, asked.Target)

	deployment := deploy.Deployment{
		Policy: asked.Digest(), Target: string(asked.Target), Rendering: rendering, Consents: deploy.ConsentsTo(asked.Accept),
		Presets: r.Presets, Widened: r.Widened, Content: r.Parts.Content(),
	}
	deployment.Source, deployment.MaskedSource = asked.Source, asked.MaskedSource
	if len(r.Copied) > 0 {
		deployment.Attached = deploy.Digest(r.Copied)
	}
	return Result{
		Deployment: deployment, Admission: r.Admission, Registries: r.Registries, Parts: r.Parts,
		Copied: slices.Sorted(maps.Keys(r.Copied)), Findings: r.Findings.Sorted(),
	}
}

// hasTarget reports whether a node has what some settings are for. Only a node with an API server writes the cluster's objects.
func hasTarget(node *rke2.Snapshot, target rke2.Program) bool {
	switch target {
	case part.Cluster:
		return node.Role.HasAPIServer()
	case rke2.Supervisor, part.Containerd:
		return true
	}
	return node.Runs(target)
}

func notForNode(asked *Policy, component rke2.Component) Finding {
	const message = "this node runs no %s, so the policy's settings of %s are not for it"
	return finding.NothingForRole.At(finding.In(asked.File), message, strings.TrimPrefix(component.Title, "the "), component.Title).
		Do("nothing; the servers apply them")
}

// FilesOf lists a deployment's files as edits, to show a snapshot the node with them in place.
func FilesOf(deployment deploy.Deployment) []hostfs.Edit {
	var edits []hostfs.Edit
	for name, data := range deployment.Files {
		edits = append(edits, hostfs.Edit{Path: deployment.Revision.Path(name), After: data})
	}
	return edits
}
