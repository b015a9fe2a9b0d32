package deploy

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Guard says whether the API server guards the namespaces that a policy covers.
// It is not in a policy's digest, which an upgrade of the steward must not change.
type Guard string

// The states of the guard.
const (
	// NoGuard is of a deployment that has nothing to guard or no means to, or that a release with no guards has rendered.
	NoGuard Guard = ""
	// GuardOn holds the pods of a new namespace until it has its fields, and refuses an edit that loosens those.
	GuardOn Guard = "on"
	// GuardOff is what a policy asks for with namespaceDrift: report.
	GuardOff Guard = "off"
)

// ReadyLabel marks a namespace whose level and selector are in force. Its value does not count.
const ReadyLabel = "rke2-steward/ready"

// Rule is a ValidatingAdmissionPolicy with its one binding.
type Rule struct {
	Name   string                                     `json:"name"`
	Action registration.ValidationAction              `json:"action"`
	Spec   registration.ValidatingAdmissionPolicySpec `json:"spec"`
}

// RuleDigest names what a Rule does.
type RuleDigest string

// Digest is the same for a rule as it is written and as the API server stores it.
func (r Rule) Digest() RuleDigest {
	r.Spec = withDefaults(r.Spec)
	data, _ := json.Marshal(r) // Upstream's types always marshal.
	return RuleDigest(Digest(map[string][]byte{"": data}))
}

// Refuses reports whether a request that fails the rule is refused, and not only noted.
func (r Rule) Refuses() bool { return r.Action == registration.Deny }

// withDefaults fills in what the API server does.
func withDefaults(written registration.ValidatingAdmissionPolicySpec) registration.ValidatingAdmissionPolicySpec {
	spec := *written.DeepCopy()
	spec.FailurePolicy = cmp.Or(spec.FailurePolicy, new(registration.Fail))
	spec.MatchConstraints = cmp.Or(spec.MatchConstraints, &registration.MatchResources{})
	match := spec.MatchConstraints
	match.MatchPolicy = cmp.Or(match.MatchPolicy, new(registration.Equivalent))
	match.NamespaceSelector = cmp.Or(match.NamespaceSelector, &metav1.LabelSelector{})
	match.ObjectSelector = cmp.Or(match.ObjectSelector, &metav1.LabelSelector{})
	for _, resources := range [][]registration.NamedRuleWithOperations{match.ResourceRules, match.ExcludeResourceRules} {
		for i := range resources {
			resources[i].Scope = cmp.Or(resources[i].Scope, new(registration.AllScopes))
		}
	}
	return spec
}

// Covers reports whether the pods of a namespace wait until it has its fields. Those of a system namespace never do.
func (o Objects) Covers(namespace string) bool {
	return o.Guards() && !IsSystem(namespace) && len(o.Entries(namespace)) > 0
}

// KeepsStricter reports whether someone else's stricter label takes the place of the policy's.
func (o Objects) KeepsStricter() bool { return o.Restore || o.Guards() }

// Guards reports whether the objects have the guards of the namespaces.
func (o Objects) Guards() bool { return o.Guard == GuardOn }

// Tried returns the objects with the operator's rules that the node has made live so far.
func (o Objects) Tried() Objects {
	if o.Untried {
		o.Rules, o.Untried, o.Meanwhile = o.Meanwhile, false, nil
	}
	return o
}

// HasRulesOf reports whether a deployment puts the same rules in the cluster as another that it Is.
func (d Deployment) HasRulesOf(other Deployment) bool {
	return d.Objects.Guards() == other.Objects.Guards() && d.Objects.Untried == other.Objects.Untried
}

// IsUnfinished reports whether the deployment's policy takes one more change: to narrow its whitelists, or for its rules.
func (d Deployment) IsUnfinished() bool { return d.Widened || d.Objects.Untried }

// Regexp is a regular expression, with no anchors, for the names that the pattern matches.
// A name needs no escapes, since it has only letters, digits and dashes.
func (p Pattern) Regexp() string { return strings.ReplaceAll(string(p), wildcard, ".*") }

// RuleNamed returns the rule that has a name, or the zero Rule.
func RuleNamed(rules []Rule, name string) Rule {
	if i := slices.IndexFunc(rules, func(rule Rule) bool { return rule.Name == name }); i >= 0 {
		return rules[i]
	}
	return Rule{}
}
