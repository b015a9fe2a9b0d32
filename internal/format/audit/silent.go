package audit

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// RecordsNothing is the effect of auditing that is set up in vain.
const RecordsNothing = "The API server runs, and records no audit events."

// mostRulesCompared bounds the work of comparing each rule with those before it.
const mostRulesCompared = 500

// SilentFaults finds what the API server takes without a word: a policy that logs nothing, rules that never match, and secrets in the log.
func SilentFaults(doc yamldoc.Node) (found finding.List) {
	policy := NewPolicy(doc)
	for _, rule := range policy {
		found.Add(deadFilters(rule.Node)...)
	}
	if rules := doc.Get("rules"); !policy.LogsAnything() {
		return append(found, finding.AuditLogsNothing.At(rules.Place, "no rule of %s logs anything", rules.File).So(RecordsNothing).
			Do("add a rule at level Metadata or above, ahead of any that matches everything, and do not omit the stage ResponseComplete"))
	}
	for i, rule := range policy[:min(len(policy), mostRulesCompared)] {
		switch earlier, isShadowed := policy.shadowOf(i); {
		case !isShadowed:
			found.Add(policy.leaksOf(i)...)
		case !isOfPreset(rule.Place):
			found.Add(shadowFinding(rule, earlier))
		case i == len(policy)-1 && !earlier.Logs():
			found.Add(finding.AuditLogsNothing.At(earlier.Place, "this audit rule matches every request, and logs none").
				So("Of the preset, only the rule for Secrets and tokens is left.").Do("give it users, verbs or resources to match"))
		}
	}
	return found
}

// LogsAnything reports whether any request gets to a rule that logs it.
func (p Policy) LogsAnything() bool {
	for i, rule := range p {
		if !rule.Logs() {
			continue
		}
		if _, isShadowed := p.shadowOf(i); !isShadowed || i >= mostRulesCompared {
			return true
		}
	}
	return false
}

// shadowOf reports whether earlier rules take every request that a rule matches, and returns one of them.
func (p Policy) shadowOf(index int) (earlier Rule, isShadowed bool) {
	tried := 0
	before := coverOf(p[:index])
	var last Request
	for request := range samplesOf(p[index].Node, targetsOf(p[index].Node)) {
		tried++
		if tried > mostSamples || !before.has(request) {
			return Rule{}, false
		}
		last = request
	}
	return p[:index].RuleFor(last), tried > 0
}

func shadowFinding(rule, earlier Rule) finding.Finding {
	if isOfPreset(earlier.Place) {
		return neverMatches(rule.Node, "this audit rule never applies, since the preset keeps Secrets and tokens at level Metadata").Do("remove it")
	}
	return neverMatches(rule.Node, "this audit rule never applies, since the one on line %d matches first", earlier.Line).Do("move it up, or remove it")
}

func neverMatches(at yamldoc.Node, format string, args ...any) finding.Finding {
	return finding.AuditRuleIdle.At(at.Place, format, args...).So("Another rule decides what is logged of the requests that it was meant for.")
}

// deadFilters finds items that no request has.
func deadFilters(rule yamldoc.Node) (found finding.List) {
	for _, key := range []string{"users", "userGroups", "verbs", "namespaces"} {
		for _, item := range rule.Get(key).Items {
			if strings.Contains(item.Text, "*") {
				found.Add(neverMatches(item, "%q matches nothing, since an audit rule's %s have no wildcards", item.Text, key).
					Do("name each in full, or leave %s out to match all", key))
			}
		}
	}
	for _, verb := range rule.Get("verbs").Items {
		if instead := httpVerbs[verb.Text]; instead != "" && isOfResources(rule) {
			found.Add(neverMatches(verb, "%q is a verb of HTTP, and matches no request for a resource", verb.Text).Do("write %s", instead))
		}
	}
	for _, some := range rule.Get("resources").Items {
		found.Add(deadResources(some)...)
	}
	return found
}

var httpVerbs = map[string]string{"post": "create", "put": "update"}

func deadResources(some yamldoc.Node) (found finding.List) {
	group := some.Get("group")
	if group.Text == "core" || group.Text == "v1" {
		return finding.List{neverMatches(group, "no API group is named %q", group.Text).Do(`write group: "" for the core group`)}
	}
	for _, item := range some.Get("resources").Items {
		if item.Text == "*" && !some.Has("group") {
			found.Add(neverMatches(item, `with no group, "*" matches only the resources of the core group`).
				Do(`write group: "" if that is meant, or leave the rule's resources out to match all`))
		}
		if fix := correctResource(group.Text, item.Text); fix != "" {
			found.Add(neverMatches(item, "the API group %q has no resource %q", group.Text, item.Text).Do("%s", fix))
		}
	}
	return found
}

// wellKnown has, by group, the resources that audit policies most often name. A group that is not here may have any.
var wellKnown = map[string][]string{
	"": {
		"configmaps", "endpoints", "events", "namespaces", "nodes", "persistentvolumeclaims", "persistentvolumes",
		"pods", "secrets", "serviceaccounts", "services",
	},
	"apps":                      {"daemonsets", "deployments", "replicasets", "statefulsets"},
	"authentication.k8s.io":     {"tokenreviews"},
	"batch":                     {"cronjobs", "jobs"},
	"coordination.k8s.io":       {"leases"},
	"networking.k8s.io":         {"ingresses", "networkpolicies"},
	"rbac.authorization.k8s.io": {"clusterrolebindings", "clusterroles", "rolebindings", "roles"},
}

// correctResource says what to write for a resource that a group is known not to have, or is "".
func correctResource(group, written string) string {
	resource, _, _ := strings.Cut(written, "/")
	if wellKnown[group] == nil && resource == strings.ToLower(resource) || slices.Contains(wellKnown[group], resource) {
		return ""
	}
	for home, resources := range wellKnown {
		for _, meant := range []string{strings.ToLower(resource), strings.ToLower(resource) + "s"} {
			if slices.Contains(resources, meant) {
				return fmt.Sprintf("write %s, with group: %q", meant, home)
			}
		}
	}
	if resource != strings.ToLower(resource) {
		return "write the plural in small letters, as `kubectl api-resources` has it"
	}
	return ""
}
