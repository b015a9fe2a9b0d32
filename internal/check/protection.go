package check

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/yamldoc"
)

// podSecurity finds Pod Security that is off where it was meant to be on, or on where RKE2 needs it off.
func (c *checker) podSecurity() {
	security, entry := c.admission.Security(), c.admission.Entry(admission.PodSecurity)
	disable := c.server.Flags.Items(rke2.FlagDisablePlugins)
	if i := slices.Index(disable.Values(), admission.PodSecurity); i >= 0 {
		if c.config.CIS() && !c.config.Ours(disable[i].Place) || !security.Enforce().Privileged() && !c.config.CIS() {
			c.found.Add(finding.PodSecurityLost.At(disable[i].Place, "PodSecurity is disabled").
				So("Its settings have no effect, and privileged pods are admitted.").Do("take it out of the list"))
		}
		return
	}
	if security.Enforce().Privileged() {
		base := c.Node.APIServer(c.Node.Base)
		if own, problems := base.Admission(); c.config.CIS() && own.Security().Enforce().Privileged() && !problems.HasErrors() && entry.Problems == nil {
			c.found.Add(finding.PodSecurityLost.At(base.Flags.Last(rke2.FlagAdmissionFile).Place, "%s has no PodSecurity entry that enforces a level", own.File).
				So("It replaces RKE2's file whole, so this CIS node admits privileged pods.").Do("set podSecurity.enforce: restricted in the policy, or add the entry"))
		}
		return
	}
	needed := []string{"kube-system"}
	if strings.Contains(strings.Join(c.config.Texts("cni"), ","), "calico") {
		needed = append(needed, "tigera-operator")
	}
	for _, namespace := range needed {
		if !security.Exempts(namespace) && entry.File != rke2.BuiltIn {
			c.found.Add(finding.SystemNotExempt.At(entry.Settings.Get("exemptions", "namespaces").Place, "%s is not exempt from Pod Security", namespace).
				As(finding.Warning).So("Unless it is labelled privileged, new pods of RKE2's CNI and add-ons are refused.").Do("add it to the exempt namespaces"))
		}
	}
}

// audit finds auditing that is set up and records nothing.
func (c *checker) audit() {
	flag, flags := c.server.Flags.Last(rke2.KeyAuditPolicyFile), c.server.Flags
	sink := cmp.Or(flags.Last("audit-log-path"), flags.Last("audit-webhook-config-file"))
	silent := func(place finding.Place, fix, format string, args ...any) {
		c.found.Add(finding.AuditLogsNothing.At(place, format, args...).So("The API server runs, and records no audit events.").Do("%s", fix))
	}
	if flag.Value == "" {
		if sink.Value != "" {
			silent(sink.Place, "set audit-policy-file", "%s is set, and there is no audit policy", sink.Name)
		}
		return
	}
	if sink.Value == "" {
		silent(flag.Place, "use RKE2's own audit-policy-file key, which sets up the log", "there is an audit policy, and no audit-log-path")
	}
	file := c.server.Read(flag.Value)
	if file.Missing() && c.server.Creates(flag.Value) {
		silent(flag.Place, "put a policy there, or correct the path", "%s does not exist, so RKE2 creates it with one rule, at level None", flag.Value)
	}
	if file.Err != nil {
		return
	}
	doc, problems := yamldoc.Parse(file.Path, file.Data)
	if problems == nil {
		problems = auditPolicyFaults(doc.Node)
	}
	if c.found.Add(problems...); problems == nil && !recordsSomething(doc.Get("rules").Items) {
		silent(doc.Get("rules").Place, "add a rule at level Metadata or above, ahead of any that matches everything", "no rule of %s logs anything", file.Path)
	}
}

func auditPolicyFaults(doc yamldoc.Node) (found finding.List) {
	if doc.Get("apiVersion").Text != "audit.k8s.io/v1" || doc.Get("kind").Text != "Policy" || len(doc.Get("rules").Items) == 0 {
		found.Add(finding.InvalidValue.At(doc.Place, "%s is not an audit policy with rules", doc.File).So(apiServerExits).
			Do("write apiVersion: audit.k8s.io/v1, kind: Policy, and at least one item under rules"))
	}
	for _, rule := range doc.Get("rules").Items {
		if level := rule.Get("level"); !slices.Contains([]string{"None", "Metadata", "Request", "RequestResponse"}, level.Text) {
			found.Add(finding.InvalidValue.At(level.Place, "%q is not an audit level", level.Text).So(apiServerExits).
				Do("write None, Metadata, Request or RequestResponse"))
		}
	}
	return found
}

// recordsSomething follows the API server, for which the first rule that matches decides.
func recordsSomething(rules []yamldoc.Node) bool {
	for _, rule := range rules {
		if rule.Get("level").Text != "None" {
			return true
		}
		narrows := func(key string) bool { return len(rule.Get(key).Items) > 0 }
		if !slices.ContainsFunc([]string{"users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs"}, narrows) {
			break
		}
	}
	return false
}

// access finds authentication and authorization that is left open, or is set in two ways that exclude each other.
func (c *checker) access() {
	flags := c.server.Flags
	anonymous, authn := flags.Last("anonymous-auth"), flags.Last("authentication-config")
	var block yamldoc.Node
	readable := false
	if authn.Value != "" {
		file := c.server.Read(authn.Value)
		doc, problems := yamldoc.Parse(file.Path, file.Data)
		c.found.Add(problems...)
		block, readable = doc.Get("anonymous"), file.Err == nil && problems == nil
	}
	const open = "Requests with no credentials are accepted, as system:anonymous."
	switch on, _ := strconv.ParseBool(anonymous.Value); {
	case anonymous.Name != "" && block.Kind != yamldoc.Null:
		c.found.Add(finding.AuthConflict.At(anonymous.Place, "anonymous-auth is set, and so is anonymous in %s", authn.Value).So(apiServerExits).Do("keep one"))
	case on:
		c.found.Add(finding.AnonymousOpen.At(anonymous.Place, "anonymous-auth is turned on").So(open).Do("remove it; RKE2's default is false"))
	case readable && anonymous.Name == "" && block.Kind == yamldoc.Null:
		c.found.Add(finding.AnonymousOpen.At(authn.Place, "with authentication-config, RKE2 no longer passes anonymous-auth=false, and %s has no anonymous block", authn.Value).
			So(open).Do("add anonymous-auth=false beside it, or anonymous: {enabled: false} to the file"))
	case block.Get("enabled").Value() == true && len(block.Get("conditions").Items) == 0:
		c.found.Add(finding.AnonymousOpen.At(block.Place, "anonymous access is enabled for every path").So(open).Do("list the paths under conditions, or disable it"))
	}

	for _, flag := range flags {
		for file, prefixes := range map[string][]string{"authentication-config": {"oidc-"}, "authorization-config": {"authorization-mode", "authorization-webhook-"}} {
			if flags.Has(file) && slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(flag.Name, prefix) }) {
				c.found.Add(finding.AuthConflict.At(flag.Place, "%s cannot be used with %s", flag.Name, file).So(apiServerExits).Do("move it into that file"))
			}
		}
	}
	for _, mode := range flags.Items("authorization-mode") {
		if mode.Value == "AlwaysAllow" {
			c.found.Add(finding.AnonymousOpen.At(mode.Place, "authorization-mode includes AlwaysAllow").So("Anyone who can authenticate may do anything.").Do("write Node,RBAC"))
		}
	}
}
