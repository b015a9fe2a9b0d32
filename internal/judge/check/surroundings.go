package check

import (
	"slices"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// rancherJobs finds a policy under which Rancher cannot upgrade the node. Its Jobs are too short-lived for a preview to see.
func (c *checker) rancherJobs() {
	const namespace = "cattle-system"
	if c.Admission == nil || !c.Node.HasRancherAgent() || !c.server.Flags.Switches().On(admission.PodSecurity) {
		return
	}
	enforced := c.admission.Security().In(namespace, c.Namespaces(namespace)).Enforce.Level
	base, _ := c.Node.APIServer(c.Node.Base).Admission()
	// What Rancher's own template refuses is not the policy's doing, unless the policy asks for that level too.
	setsLevel := c.admission.Entry(admission.PodSecurity).Settings.Get("defaults", "enforce").File == c.PolicyFile
	isOfPolicy := setsLevel || base.Security().In(namespace, nil).Enforce.Level == psa.LevelPrivileged
	if enforced == psa.LevelPrivileged || !isOfPolicy {
		return
	}
	c.found.Add(finding.RancherJobsRefused.At(finding.In(c.PolicyFile), "Rancher manages this node, and namespace %s would enforce %s without the rancher preset", namespace, enforced).
		So("Rancher's upgrade Jobs run there and are privileged, so they would be refused.").
		Do("add the preset: podSecurity: {exempt: {presets: [rancher]}}"))
}

// archivedImages finds AlwaysPullImages on a node that may have no registry to pull from.
func (c *checker) archivedImages() {
	enabled := c.server.Flags.Items(rke2.FlagEnablePlugins)
	i := slices.Index(enabled.Values(), admission.AlwaysPullImages)
	if i < 0 {
		return
	}
	dir := c.config.ImagesDir()
	entries, _ := c.Node.Files.List(dir)
	if slices.ContainsFunc(entries, func(entry hostfs.Entry) bool { return rke2.IsArchive(entry.Name) }) {
		c.found.Add(finding.ImagesNotPullable.At(enabled[i].Place, "AlwaysPullImages is enabled, and this node gets images from archives in %s", dir).
			About(finding.OfPlugin.Named(admission.AlwaysPullImages)).So("Every new pod pulls its image, so none starts whose image is only in an archive.").
			Do("turn the plugin off; or put every image in a registry that the nodes reach, and waive this"))
	}
}
