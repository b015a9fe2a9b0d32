package ownrules

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// mostRules bounds the work of a twin, and of the API server at each request.
const mostRules = 100

// actions has upstream's spelling of each, by the word that a Choice gives.
var actions = map[string]registration.ValidationAction{"deny": registration.Deny, "warn": registration.Warn, "audit": registration.Audit}

var spec = yamldoc.SchemaOf[registration.ValidatingAdmissionPolicySpec]()

// Policies is the schema of admission.policies. A rule has the fields of a spec, either directly or under the key spec.
var Policies = yamldoc.MapOf(
	spec.Adding(spec.About("The same fields, as a manifest has them."), "spec").
		Adding(decode.OneOf([]string{"Deny", "Warn", "Audit"}).About("What becomes of a request that fails the rule. The default is Deny."), "action").
		NeedsValue(),
).About("Your own rules, by name. Each is the spec of a ValidatingAdmissionPolicy.")

func decodeRules(d *decode.Decoder, given yamldoc.Node) (rules []deploy.Rule, places map[string]finding.Place) {
	if len(given.Fields) > mostRules {
		d.Found.Add(finding.InputTooLarge.At(given.Place, "admission.policies has %d rules, and may have %d", len(given.Fields), mostRules).
			Do("give one rule several validations, or use a policy engine"))
		return nil, nil
	}
	places = map[string]finding.Place{}
	for _, field := range given.Fields {
		places[field.Key] = field.Place
		if field.Value.Kind == yamldoc.Map {
			rules = append(rules, decodeRule(d, field))
		}
	}
	slices.SortFunc(rules, func(a, b deploy.Rule) int { return strings.Compare(a.Name, b.Name) })
	return rules, places
}

// decodeRule checks only what needs no CEL. A twin's API server judges the rest.
func decodeRule(d *decode.Decoder, field yamldoc.Field) deploy.Rule {
	at := yamldoc.Node{Place: field.Place}
	if len(validation.IsDNS1123Subdomain(field.Key)) > 0 || len(field.Key) > validation.DNS1123LabelMaxLength {
		d.Invalid(at, "use up to 63 lower-case letters, digits, dots and dashes", "%s is not a name for a rule", yamldoc.ShowKey(field.Key))
		return deploy.Rule{}
	}
	action := d.Choice(field.Value, "action", "deny", "warn", "audit")
	rule := deploy.Rule{Name: field.Key, Action: cmp.Or(actions[action], registration.Deny)}

	fields := field.Value.Without("action")
	if fields.Has("spec") && len(fields.Fields) > 1 {
		d.Invalid(at, "indent them all under spec", "the rule %s has fields both under spec and beside it", rule.Name)
	}
	if fields.Has("spec") {
		fields = fields.Get("spec")
	}
	data, _ := json.Marshal(fields.Value()) // Text, lists and maps always marshal.
	if json.Unmarshal(data, &rule.Spec) != nil {
		return rule // The schema has named the value that does not fit.
	}

	switch match := rule.Spec.MatchConstraints; {
	case rule.Spec.ParamKind != nil:
		d.Invalid(fields.Get("paramKind"), "put the values under variables", "the rule %s has a paramKind, and the steward's bindings have no parameters", rule.Name)
	case match == nil || len(match.ResourceRules) == 0:
		d.Invalid(at, "add matchConstraints.resourceRules, with apiGroups, apiVersions, operations and resources", "the rule %s matches no request", rule.Name)
	case len(rule.Spec.Validations)+len(rule.Spec.AuditAnnotations) == 0:
		d.Invalid(at, "add validations, each with an expression", "the rule %s checks nothing", rule.Name)
	}
	return rule
}
