package audit

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// Kind is that of an audit policy.
const Kind = "Policy"

var texts = yamldoc.ListOf(yamldoc.Text)

// RulesSchema is the shape of a policy's rules.
var RulesSchema = yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{
	"level": yamldoc.Text, "users": texts, "userGroups": texts, "verbs": texts, "namespaces": texts, "nonResourceURLs": texts,
	"omitStages": texts, "omitManagedFields": yamldoc.Boolean,
	"resources": yamldoc.ListOf(yamldoc.Object(yamldoc.Fields{"group": yamldoc.Text, "resources": texts, "resourceNames": texts})),
}))

var schema = yamldoc.Object(yamldoc.Fields{
	"apiVersion": yamldoc.Text, "kind": yamldoc.Text, "metadata": yamldoc.Anything,
	"omitStages": texts, "omitManagedFields": yamldoc.Boolean, "rules": RulesSchema,
})

// Faults finds what stops an API server of a minor, and keys that it ignores.
func Faults(doc yamldoc.Node, minor int) (found finding.List) {
	if doc.Get("apiVersion").Text != "audit.k8s.io/v1" || doc.Get("kind").Text != Kind || len(doc.Get("rules").Items) == 0 {
		found.Add(finding.InvalidValue.At(doc.Place, "%s is not an audit policy with rules", doc.File).So(admission.ServerExits).
			Do("write apiVersion: audit.k8s.io/v1, kind: Policy, and at least one item under rules"))
	}
	for _, mistake := range schema.Check(doc, "the audit policy") {
		if mistake.Code != finding.WrongType {
			mistake = mistake.As(finding.Warning).So("The rule does not mean what it says.")
		}
		found.Add(mistake)
	}
	for _, part := range append([]yamldoc.Node{doc}, doc.Get("rules").Items...) {
		for _, stage := range part.Get("omitStages").Items {
			if !slices.Contains([]string{"RequestReceived", "ResponseStarted", "ResponseComplete", "Panic"}, stage.Text) {
				found.Add(finding.InvalidValue.At(stage.Place, "%q is not an audit stage", stage.Text).So(admission.ServerExits).
					Do("write RequestReceived, ResponseStarted, ResponseComplete or Panic"))
			}
		}
	}
	for _, rule := range doc.Get("rules").Items {
		if len(rule.Get("nonResourceURLs").Items) > 0 && isOfResources(rule) {
			found.Add(finding.InvalidValue.At(rule.Place, "an audit rule has both nonResourceURLs and resources or namespaces").So(admission.ServerExits).Do("make two rules of it"))
		}
		found.Add(resourceFaults(rule, minor)...)
		if level := rule.Get("level"); !slices.Contains([]string{"None", "Metadata", "Request", "RequestResponse"}, level.Text) {
			found.Add(finding.InvalidValue.At(level.Place, "%q is not an audit level", level.Text).So(admission.ServerExits).
				Do("write None, Metadata, Request or RequestResponse"))
		}
	}
	return found
}

// resourceFaults finds what the API server refuses in the resources and paths of a rule.
func resourceFaults(rule yamldoc.Node, minor int) (found finding.List) {
	for _, resources := range rule.Get("resources").Items {
		group := resources.Get("group")
		if group.Text != "" && group.Text != "*" && len(validation.IsDNS1123Subdomain(group.Text)) > 0 {
			found.Add(finding.InvalidValue.At(group.Place, "%s is not an API group", yamldoc.ShowKey(group.Text)).So(admission.ServerExits).
				Do(`write the group with no version, such as apps, or "" for the core group`))
		}
		const firstWithAnyGroup = 36
		if group.Text == "*" && minor != 0 && minor < firstWithAnyGroup {
			found.Add(finding.InvalidValue.At(group.Place, `an audit rule has group "*", which Kubernetes takes only from 1.%d on`, firstWithAnyGroup).
				So(admission.ServerExits).Do("name each group, or leave resources out to match them all"))
		}
		if len(resources.Get("resourceNames").Items) > 0 && len(resources.Get("resources").Items) == 0 {
			found.Add(finding.InvalidValue.At(resources.Place, "an audit rule has resourceNames and no resources").So(admission.ServerExits).Do("name the resources too"))
		}
	}
	for _, verb := range rule.Get("verbs").Items {
		if verb.Text != strings.ToLower(verb.Text) {
			found.Add(finding.InvalidValue.At(verb.Place, "%s is not a verb of the API", yamldoc.ShowKey(verb.Text)).As(finding.Warning).
				So("No request matches it.").Do("write verbs in small letters, such as get, list, create or patch"))
		}
	}
	for _, path := range rule.Get("nonResourceURLs").Items {
		hasInnerStar := strings.Contains(strings.TrimSuffix(path.Text, "*"), "*")
		if path.Text != "*" && (!strings.HasPrefix(path.Text, "/") || hasInnerStar) {
			found.Add(finding.InvalidValue.At(path.Place, "%s is not a path for nonResourceURLs", yamldoc.ShowKey(path.Text)).So(admission.ServerExits).
				Do("begin it with /, and put a * only at its end"))
		}
	}
	return found
}
