package render

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// baseAsReadBy is the API server that the node would have without the steward, as far as a rendering sees it.
func baseAsReadBy(rendering deploy.Rendering, node *rke2.Snapshot) rke2.APIServer {
	base := node.APIServer(node.Base)
	if rendering < deploy.OwnPort {
		base.Flags = slices.DeleteFunc(base.Flags, func(flag rke2.Flag) bool { return flag.Spelling() != flag.Name })
	}
	return base
}

// sharePort lets the next API server start while the old one still has the port, in the one rendering that does so.
// The operator's own choice stands.
func sharePort(r *section.Renderer, target policy.Target) {
	ours := r.Parts.Flags(rke2.KubeAPIServer)
	isChosen := ours.Has(rke2.FlagPortSharing) || r.Base.Flags.Has(rke2.FlagPortSharing)
	// A block that has to stay in config.yaml may have no room there for one more key.
	wouldAddKey := len(ours) == 0 && target == policy.ConfigYAML
	if r.Rendering != deploy.FolderMounts || r.Admission == nil || isChosen || wouldAddKey {
		return
	}
	end := 0
	for i, one := range r.Parts {
		if one.Target == rke2.KubeAPIServer {
			end = i + 1
		}
	}
	r.Parts = slices.Insert(r.Parts, end, part.NewFlag(rke2.KubeAPIServer, rke2.FlagPortSharing+"=true", finding.Place{}))
}

// mistypesMount reports whether the API server could not start, since the release gets a mount of the deployment's wrong.
func mistypesMount(node *rke2.Snapshot, deployment deploy.Deployment) bool {
	placement, _ := Place(node, deployment, false)
	after := node.With(slices.Concat(FilesOf(deployment), placement.Edits)...)
	return slices.ContainsFunc(after.APIServer(after.Config).MistypedMounts(), func(mount rke2.Mount) bool {
		return after.Config.Ours(mount.Place)
	})
}
