package audit

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// Kind is that of an audit policy.
const Kind = "Policy"

// RulesSchema is the shape of a policy's rules.
var RulesSchema = yamldoc.SchemaOf[[]auditv1.PolicyRule]()

var schema = yamldoc.SchemaOf[auditv1.Policy]().Adding(yamldoc.Anything, "metadata")

// Faults finds what stops an API server of a minor, and keys that it ignores.
func Faults(doc yamldoc.Node, minor int) (found finding.List) {
	if doc.Get("apiVersion").Text != "audit.k8s.io/v1" || doc.Get("kind").Text != Kind || len(doc.Get("rules").Items) == 0 {
		found.Add(admission.Fatal(doc, "%s is not an audit policy with rules", doc.File).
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
				found.Add(admission.Fatal(stage, "%q is not an audit stage", stage.Text).
					Do("write RequestReceived, ResponseStarted, ResponseComplete or Panic"))
			}
		}
	}
	for _, rule := range doc.Get("rules").Items {
		if len(rule.Get("nonResourceURLs").Items) > 0 && isOfResources(rule) {
			found.Add(admission.Fatal(rule, "an audit rule has both nonResourceURLs and resources or namespaces").Do("make two rules of it"))
		}
		found.Add(resourceFaults(rule, minor)...)
		if level := rule.Get("level"); !slices.Contains([]string{"None", "Metadata", "Request", "RequestResponse"}, level.Text) {
			found.Add(admission.Fatal(level, "%q is not an audit level", level.Text).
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
			found.Add(admission.Fatal(group, "%s is not an API group", yamldoc.ShowKey(group.Text)).
				Do(`write the group with no version, such as apps, or "" for the core group`))
		}
		const firstWithAnyGroup = 36
		if group.Text == "*" && minor != 0 && minor < firstWithAnyGroup {
			found.Add(admission.Fatal(group, `an audit rule has group "*", which Kubernetes takes only from 1.%d on`, firstWithAnyGroup).
				Do("name each group, or leave resources out to match them all"))
		}
		if len(resources.Get("resourceNames").Items) > 0 && len(resources.Get("resources").Items) == 0 {
			found.Add(admission.Fatal(resources, "an audit rule has resourceNames and no resources").Do("name the resources too"))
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
			found.Add(admission.Fatal(path, "%s is not a path for nonResourceURLs", yamldoc.ShowKey(path.Text)).
				Do("begin it with /, and put a * only at its end"))
		}
	}
	return found
}
