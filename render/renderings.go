package render

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The renderings that releases of the steward have had. A released one must give the same bytes for ever,
// since other bytes are another revision, and so a restart. To change what is rendered, add one.
const (
	// fileMounts mounts each of a plugin's files by itself, and lists its plugins after RKE2's.
	fileMounts deploy.Rendering = iota
	// folderMounts mounts one folder, lists its plugins first, and lets API servers share their port.
	folderMounts
	// ownPort lets no API server share its port, since two that do overwrite each other's audit events.
	// It sees the base's flags that are spelled with underscores, and its audit presets do not log how a patch of a Secret ended.
	ownPort

	newest = ownPort
)

// baseAsReadBy is the API server that the node would have without the steward, as far as a rendering sees it.
func baseAsReadBy(rendering deploy.Rendering, node *rke2.Snapshot) rke2.APIServer {
	base := node.APIServer(node.Base)
	if rendering < ownPort {
		base.Flags = slices.DeleteFunc(base.Flags, func(flag rke2.Flag) bool { return flag.Spelling() != flag.Name })
	}
	return base
}

// logsFailedPatches reports whether a rendering gives a policy an audit preset that lacks the rule for patches of Secrets.
func logsFailedPatches(rendering deploy.Rendering, p *policy.Policy) bool {
	return rendering < ownPort && p.Audit != nil && p.Audit.Preset != ""
}

// mistypesMount reports whether the API server could not start, since the release gets a mount of the deployment's wrong.
func mistypesMount(node *rke2.Snapshot, deployment deploy.Deployment) bool {
	placement, _ := Place(node, deployment, false)
	after := node.With(slices.Concat(FilesOf(deployment), placement.Edits)...)
	return slices.ContainsFunc(after.APIServer(after.Config).MistypedMounts(), func(mount rke2.Mount) bool {
		return after.Config.Ours(mount.Place)
	})
}
