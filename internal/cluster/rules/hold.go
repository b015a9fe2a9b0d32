package rules

import (
	"fmt"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// The hold runs for pods, so it has to be cheap. A selector spares a namespace that has the mark all CEL.
// For any other, one regular expression, which the API server compiles once, does the whole look-up: it is run on
// the name with isFree after it, and the row that matches takes in as much of that ending as its value says.
const (
	isHeld = "/"
	isFree = "/free"
)

// hold refuses a pod in a namespace that the objects cover, until that has the ReadyLabel.
// It does not go by the level's own label: Pod Security reads the namespace a moment earlier, and may not have seen that.
func hold(objects deploy.Objects) deploy.Rule {
	valueOf := func(fields deploy.Fields) string {
		if len(fields) == 0 {
			return isFree
		}
		return isHeld
	}
	var coverage table
	coverage.add(isFree, deploy.SystemNamespaces...)
	coverage.addNames(objects, valueOf)
	coverage.addPatterns(objects, valueOf)

	const target = "request.namespace"
	parts := coverage.texts(func(one row) string { return anyOf(one.keys) + one.value }, "|")
	lookUp := func(name, choices string) string {
		return fmt.Sprintf(`(%s + %s).find(%s)`, name, text(isFree), text("^(?:"+choices+")"))
	}
	variables := []registration.Variable{{Name: "target", Expression: namespaceFor(Hold, target)}}
	var matches []string
	for i, choices := range parts {
		name := fmt.Sprint("match", i)
		variables = append(variables, registration.Variable{Name: name, Expression: lookUp("variables.target", choices)})
		matches = append(matches, "variables."+name)
	}
	// A match condition costs half as much as a validation, but has no variables. So it can stand in for a table of one part.
	mayBeCovered := always
	if len(parts) == 1 {
		mayBeCovered = lookUp(target, parts[0]) + ".endsWith(" + text(isHeld) + ")"
	}

	match := onCore(creates, "pods")
	match.NamespaceSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
		{Key: deploy.ReadyLabel, Operator: metav1.LabelSelectorOpDoesNotExist},
		{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem}},
	}}
	isLetIn := fmt.Sprintf(`![%s].filter(match, match != '')[?0].orValue('').endsWith(%s)`, strings.Join(matches, ", "), text(isHeld))
	return newRule(Hold, registration.Deny, mayBeCovered, registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: match,
		Variables:        variables,
		Validations: []registration.Validation{{
			Expression: isLetIn,
			MessageExpression: `'namespace ' + variables.target + ' does not have its Pod Security level and node selector yet; try again in a moment. ' + ` +
				`'If this lasts, see rke2-steward status on a server; an administrator can let pods in with: ' + ` +
				`'kubectl label namespace ' + variables.target + ` + text(" "+deploy.ReadyLabel+"=true"),
			Reason: new(metav1.StatusReasonForbidden),
		}},
	})
}
