package check

import (
	"slices"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// podSecurity finds Pod Security that is off where it was meant to be on, or on where RKE2 needs it off.
func (c *checker) podSecurity() {
	security, entry := c.admission.Security(), c.admission.Entry(admission.PodSecurity)
	disable := c.server.Flags.Items(rke2.FlagDisablePlugins)
	if i := slices.Index(disable.Values(), admission.PodSecurity); i >= 0 {
		if c.config.CIS() && !c.config.Ours(disable[i].Place) || !security.Enforce().Privileged() && !c.config.CIS() {
			c.found.Add(finding.PodSecurityLost.At(disable[i].Place, "PodSecurity is disabled").About(finding.OfPlugin.Named(admission.PodSecurity)).
				So("Its settings have no effect, and privileged pods are admitted.").Do("take it out of the list"))
		}
		return
	}
	c.exemptControllers(entry.Settings.Get("exemptions", "usernames"))
	if security.Enforce().Privileged() {
		if c.config.CIS() && entry.Problems == nil {
			c.cisLevelLost()
		}
		return
	}
	for _, namespace := range c.config.PrivilegedNamespaces() {
		if !security.Exempts(namespace) && entry.File != rke2.BuiltIn {
			c.found.Add(finding.SystemNotExempt.At(entry.Settings.Get("exemptions", "namespaces").Place, "%s is not exempt from Pod Security", namespace).
				As(finding.Warning).So("Unless it is labelled privileged, new pods of RKE2's CNI and add-ons are refused.").Do("add it to the exempt namespaces"))
		}
	}
}

// exemptControllers leaves out the policy's own exemptions, which need an acceptance when they are new.
func (c *checker) exemptControllers(usernames yamldoc.Node) {
	for _, name := range usernames.Items {
		isOfPolicy := name.File == c.PolicyFile || deploy.RevisionIn(name.File) != ""
		if admission.ActsForEveryone(name.Text) && !isOfPolicy {
			c.found.Add(finding.PodSecurityLost.At(name.Place, "the user %s is exempt from Pod Security", name.Text).
				So(admission.EveryoneIsExempt).Do("remove it, and exempt the namespace that needs it"))
		}
	}
}

// cisLevelLost finds an admission file of the operator's that takes the place of the CIS profile's, and enforces nothing.
func (c *checker) cisLevelLost() {
	base := c.Node.APIServer(c.Node.Ground())
	own, problems := base.Admission()
	if problems.HasErrors() || !own.Security().Enforce().Privileged() {
		return
	}
	const effect = "It replaces RKE2's file whole, so this CIS node admits privileged pods."
	settings := own.Entry(admission.PodSecurity).Settings
	switch enforce := settings.Get("defaults", "enforce"); {
	case enforce.Text != "":
		c.found.Add(finding.PodSecurityLost.At(enforce.Place, "the PodSecurity entry of %s enforces privileged", own.File).As(finding.Info).
			So(effect).Do("if that is not meant, write restricted"))
	case settings.Kind != yamldoc.Null:
		c.found.Add(finding.PodSecurityLost.At(enforce.Place, "the PodSecurity entry of %s has no level to enforce", own.File).
			So(effect).Do("add enforce: restricted under its defaults, and exempt kube-system; or set podSecurity.enforce in the policy"))
	default:
		c.found.Add(finding.PodSecurityLost.At(base.Flags.Last(rke2.FlagAdmissionFile).Place, "%s has no PodSecurity entry that enforces a level", own.File).
			So(effect).Do("set podSecurity.enforce: restricted in the policy, or add the entry"))
	}
}

// rancherJobs finds a policy under which Rancher cannot upgrade the node. Its Jobs are too short-lived for a preview to see.
func (c *checker) rancherJobs() {
	const namespace = "cattle-system"
	if c.Admission == nil || !c.Node.HasRancherAgent() || !c.server.Flags.Switches().On(admission.PodSecurity) {
		return
	}
	enforced := c.admission.Security().In(namespace, c.Namespaces(namespace)).Enforce.Level
	base, _ := c.Node.APIServer(c.Node.Ground()).Admission()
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
