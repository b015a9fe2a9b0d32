// Package rules gives the ValidatingAdmissionPolicies that a deployment comes to: the two guards of the namespaces,
// the rule on images, and the operator's own. It writes CEL and evaluates none; the API server does that.
package rules

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The names of the rules in the cluster.
const (
	// Hold refuses the pods of a namespace that does not have its fields yet.
	Hold = kube.RulePrefix + "new-namespaces"
	// Floor refuses an edit that loosens those fields.
	Floor = kube.RulePrefix + "namespace-levels"
	// Images refuses the images that the policy does not allow.
	Images = kube.RulePrefix + "images"

	ownPrefix = kube.RulePrefix + "rule-"
)

// IsGuard reports whether a rule in the cluster is one of the two guards.
func IsGuard(name string) bool { return name == Hold || name == Floor }

// IsOfSteward reports whether the steward gives a rule such a name.
func IsOfSteward(name string) bool {
	_, isOwn := OwnName(name)
	return isOwn || IsGuard(name) || name == Images
}

// OwnName returns the name that the policy gives a rule in the cluster, and whether that rule is one of the operator's.
func OwnName(name string) (string, bool) { return strings.CutPrefix(name, ownPrefix) }

// Of returns all the rules that some objects ask for. The Floor comes before the Hold, whose mark it protects.
func Of(objects deploy.Objects) []deploy.Rule {
	var all []deploy.Rule
	if objects.Guards() {
		all = append(all, floor(objects), hold(objects))
	}
	if !objects.Images.IsZero() {
		all = append(all, onImages(objects.Images))
	}
	return append(all, Own(objects)...)
}

// Own returns the operator's rules as they go into the cluster.
func Own(objects deploy.Objects) []deploy.Rule {
	var own []deploy.Rule
	for _, rule := range objects.Rules {
		own = append(own, newRule(ownPrefix+rule.Name, rule.Action, always, rule.Spec))
	}
	return own
}

// The proof's own requests are dry runs of an administrator's, of an object named ProbeName. No rule looks at such a
// request, unless its ProbeOf annotation names that rule. The rule then takes the namespace that ProbeIn names for the request's.
const (
	ProbeName = "rke2-steward-probe"
	ProbeOf   = "rke2-steward/probe-of"
	ProbeIn   = "rke2-steward/probe-in"
)

const isAdministrator = `'system:masters' in request.userInfo.?groups.orValue([])`

// isProbeOf is CEL for a request with which the proof tries one rule.
func isProbeOf(rule string) string {
	return fmt.Sprintf(`(request.dryRun && %s && object.metadata.?annotations[?%s].orValue('') == %s)`, isAdministrator, text(ProbeOf), text(rule))
}

// namespaceFor is CEL for the name of the namespace that a rule goes by. usual is CEL for that of any request but a probe.
func namespaceFor(rule, usual string) string {
	return fmt.Sprintf(`%s ? object.metadata.annotations[%s] : %s`, isProbeOf(rule), text(ProbeIn), usual)
}

// ProofCondition names the match condition that each rule gets for the proof's sake.
const ProofCondition = "rke2-steward/not-the-proof"

// always is CEL for a rule that judges every request that it matches.
const always = "true"

// newRule gives a rule its ProofCondition. judges is CEL for whether the rule looks at a request that is not the proof's.
// It is part of that condition, since each further one would cost every request a few percent.
func newRule(name string, action registration.ValidationAction, judges string, spec registration.ValidatingAdmissionPolicySpec) deploy.Rule {
	isOfProof := fmt.Sprintf(`request.dryRun && request.?name.orValue('') == %s && %s`, text(ProbeName), isAdministrator)
	judgesProof := isProbeOf(name)
	if _, isOwn := OwnName(name); isOwn {
		judgesProof = "false"
	}
	sparesProof := registration.MatchCondition{Name: ProofCondition, Expression: fmt.Sprintf(`%s ? %s : %s`, isOfProof, judgesProof, judges)}
	spec.MatchConditions = append(slices.Clone(spec.MatchConditions), sparesProof)
	return deploy.Rule{Name: name, Action: action, Spec: spec}
}

// text is a CEL string. Go's escapes of valid UTF-8 mean the same there.
func text(value string) string { return strconv.QuoteToASCII(value) }

func texts(values []string) string {
	var quoted []string
	for _, value := range values {
		quoted = append(quoted, text(value))
	}
	return "[" + strings.Join(quoted, ", ") + "]"
}

// onCore matches some operations on resources of the core API.
func onCore(operations []registration.OperationType, resources ...string) *registration.MatchResources {
	core := registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: resources}
	rule := registration.NamedRuleWithOperations{RuleWithOperations: registration.RuleWithOperations{Operations: operations, Rule: core}}
	return &registration.MatchResources{ResourceRules: []registration.NamedRuleWithOperations{rule}}
}

var (
	creates = []registration.OperationType{registration.Create}
	writes  = []registration.OperationType{registration.Create, registration.Update}
)

// anyOf is a regular expression, with no anchors, for the namespaces that have one of some names or patterns.
// Its choices are sorted, since the API server's engine then tries a common beginning once. It does not do that for a leading wildcard.
func anyOf(keys []string) string {
	var choices, endings []string
	for _, key := range slices.Sorted(slices.Values(keys)) {
		if ending, isOpen := strings.CutPrefix(key, "*"); isOpen {
			endings = append(endings, deploy.Pattern(ending).Regexp())
		} else {
			choices = append(choices, deploy.Pattern(key).Regexp())
		}
	}
	if len(endings) > 0 {
		choices = append(choices, ".*(?:"+strings.Join(endings, "|")+")")
	}
	return "(?:" + strings.Join(choices, "|") + ")"
}
