package pending

import (
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/render"
)

// InForce is the deployment that belongs in RKE2's config. A block that the steward has
// no memory of, as on a node made from an image, is taken as it is found.
func InForce(node observe.Run) deploy.Deployment {
	if node.State.Managed() {
		return node.State.Current
	}
	found := deploy.Deployment{Revision: node.Config.Revision()}
	found.Files = map[string][]byte{}
	found.Secrets = map[string]string{}
	if found.Settings, found.BlockFile = node.Config.Block(); found.Revision == "" {
		return found
	}
	for _, name := range revisionFiles(node.Snapshot, found.Revision, "") {
		found.Files[name] = node.Files.Read(found.Revision.Path(name)).Data
		if !policy.Sections.Describe(name).IsPublic {
			found.Secrets[name] = "unknown"
		}
	}
	return found
}

// revisionFiles lists the files below a folder of a revision, by their names in the revision.
func revisionFiles(node *rke2.Snapshot, revision deploy.Revision, dir string) []string {
	var names []string
	entries, _ := node.Files.List(revision.Path(dir))
	for _, entry := range entries {
		name := filepath.Join(dir, entry.Name)
		if entry.Dir {
			names = append(names, revisionFiles(node, revision, name)...)
		} else {
			names = append(names, name)
		}
	}
	return names
}

// WithBlock gives a snapshot of the operator's files the block that RKE2 loaded with them, as far as that is known.
// The revision's files are as they were rendered, so that a proof expects what the policy says even if they were edited.
func WithBlock(node *rke2.Snapshot, inForce deploy.Deployment, running deploy.Revision) *rke2.Snapshot {
	if running != inForce.Revision {
		inForce = deploy.Deployment{}
	}
	placement, _ := render.Place(node, inForce, false)
	edits := placement.Edits
	for name, data := range inForce.Files {
		if path := inForce.Revision.Path(name); !hostfs.Same(node.Files.Read(path).Data, data) {
			edits = append(edits, hostfs.Edit{Path: path, After: data})
		}
	}
	return node.With(edits...)
}
