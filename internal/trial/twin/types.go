package twin

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// An API server takes a rule with a misspelt field, and then refuses every request that the rule matches.
// Only the controller manager notices, and only in a validation. So it is given a copy of the rule in which every expression is one.

// checkTypes has all copies written first, since the controller manager takes them in turn.
func (t *ruleTrial) checkTypes(ctx context.Context) error {
	if !t.ChecksTypes {
		return nil
	}
	copies := make([]typedCopy, len(t.Rules))
	for i, rule := range t.Rules {
		copies[i] = typedCopyOf(rule)
		if err := t.admin.WriteRule(ctx, copies[i].Rule, kube.StoredRule{}); err != nil {
			return err
		}
	}
	for i, typed := range copies {
		var warnings []registration.ExpressionWarning
		err := retry(ctx, pollInterval/2, func() (err error) {
			var isChecked bool
			if warnings, isChecked, err = t.admin.TypeWarnings(ctx, typed.Name); err == nil && !isChecked {
				return errors.New("the twin's controller manager does not check the rules' types")
			}
			return err
		})
		if err != nil {
			return err
		}
		if what := typed.mistakeAmong(warnings); what != "" {
			t.fault(t.Rules[i].Name, "has a mistake in "+what)
		}
	}
	return nil
}

// typedCopy is a rule that only audits, and whose validations stand for all expressions of another.
type typedCopy struct {
	deploy.Rule
	// origins has the field of the other rule for each validation of this one, by the controller manager's name for the latter.
	origins map[string]string
}

func typedCopyOf(rule deploy.Rule) typedCopy {
	spec := rule.Spec
	typed := typedCopy{origins: map[string]string{}}
	typed.Name, typed.Action = "types."+rule.Name, registration.Audit
	typed.Spec = registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: checkable(spec.MatchConstraints),
		MatchConditions:  []registration.MatchCondition{{Name: "never", Expression: "false"}},
		Variables:        spec.Variables,
	}
	add := func(expression, field string, index int) {
		if expression == "" {
			return
		}
		typed.origins[fmt.Sprintf("spec.validations[%d].expression", len(typed.Spec.Validations))] = fmt.Sprintf(field, index)
		// The line breaks end any comment.
		typed.Spec.Validations = append(typed.Spec.Validations, registration.Validation{Expression: "size([\n" + expression + "\n]) == 1"})
	}
	for i, condition := range spec.MatchConditions {
		if condition.Name != rules.ProofCondition {
			add(condition.Expression, "matchConditions[%d]", i)
		}
	}
	for i, variable := range spec.Variables {
		add(variable.Expression, "variables[%d]", i)
	}
	for i, validation := range spec.Validations {
		add(validation.Expression, "validations[%d]", i)
		add(validation.MessageExpression, "validations[%d].messageExpression", i)
	}
	for i, annotation := range spec.AuditAnnotations {
		add(annotation.ValueExpression, "auditAnnotations[%d]", i)
	}
	return typed
}

// mistakeAmong says where the first mistake is, and what it is, or is "". A rule on several kinds rightly
// names fields that some of them lack. So a mistake counts only if it is one for every kind.
func (c typedCopy) mistakeAmong(warnings []registration.ExpressionWarning) string {
	for _, warning := range warnings {
		kindsWith := map[mistake]int{}
		for _, found := range mistakesIn(warning.Warning) {
			kindsWith[found]++
			if kindsWith[found] >= c.kinds() && found.isReal() {
				return c.origins[warning.FieldRef] + ": " + found.what
			}
		}
	}
	return ""
}

// checkable spells out what the controller manager would pass over: a wildcard for the groups or the versions, and a subresource that has its parent's type.
func checkable(written *registration.MatchResources) *registration.MatchResources {
	match := written.DeepCopy()
	for i := range match.ResourceRules {
		rule := &match.ResourceRules[i].Rule
		if slices.Contains(rule.APIGroups, "*") {
			rule.APIGroups = []string{"", "apps", "batch", "networking.k8s.io", "policy", "rbac.authorization.k8s.io", "storage.k8s.io"}
		}
		if slices.Contains(rule.APIVersions, "*") && !slices.Contains(rule.APIGroups, "autoscaling") {
			rule.APIVersions = []string{"v1"}
		}
		for j, resource := range rule.Resources {
			if parent, sub, _ := strings.Cut(resource, "/"); slices.Contains([]string{"status", "ephemeralcontainers", "resize", "finalize"}, sub) {
				rule.Resources[j] = parent
			}
		}
		rule.Resources = sets.List(sets.New(rule.Resources...))
	}
	return match
}

// kinds counts those that the rule is about. One that the twin does not know, such as a custom resource, may have any field.
func (c typedCopy) kinds() int {
	const mostChecked = 10
	named := sets.New[string]()
	for _, rule := range c.Spec.MatchConstraints.ResourceRules {
		named.Insert(rule.Resources...)
	}
	return min(len(named), mostChecked)
}

// mistake is one of CEL's errors, with its line and column.
type mistake struct{ position, what string }

var mistakeLine = regexp.MustCompile(`ERROR: <input>:(-?\d+:-?\d+): (.*)`)

func mistakesIn(text string) (mistakes []mistake) {
	for _, match := range mistakeLine.FindAllStringSubmatch(text, -1) {
		mistakes = append(mistakes, mistake{position: match[1], what: match[2]})
	}
	return mistakes
}

// The checker also objects to much that works, such as the sum of a pod's two lists of containers. These two kinds of objection are sound.
var (
	undefinedField = regexp.MustCompile(`^undefined field '(.+)'`)
	plainMismatch  = regexp.MustCompile(`^found no matching overload .* applied to '((int|string|bool|double)|[(),. ])+'`)
)

// unseenFields exist, and hold quantities or raw data. The checker leaves those out of its types.
const unseenFields = `limits requests overhead sizeLimit divisor hard used capacity allocatable allocatedResources podFixed
	default defaultRequest min max maxLimitRequestRatio value averageValue maximumVolumeSize data parameters`

func (m mistake) isReal() bool {
	if field := undefinedField.FindStringSubmatch(m.what); field != nil {
		return !slices.Contains(strings.Fields(unseenFields), field[1])
	}
	return plainMismatch.MatchString(m.what)
}
