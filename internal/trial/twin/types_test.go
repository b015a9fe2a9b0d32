package twin

import (
	"strings"
	"testing"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func TestOnlyASoundObjectionOfTheCheckerIsAMistake(t *testing.T) {
	const typo = "1:4: undefined field 'hostNetwrk'"
	for _, c := range []struct {
		resources string
		// said has the checker's words for each kind.
		said []string
		want string
	}{
		{"pods", []string{typo}, "variables[0]: undefined field 'hostNetwrk'"},
		{"pods pods/status pods/ephemeralcontainers", []string{typo}, "variables[0]: undefined field 'hostNetwrk'"},
		{"pods deployments", []string{typo, typo}, "variables[0]: undefined field 'hostNetwrk'"},
		{"pods", []string{"1:2: found no matching overload for '_>_' applied to '(int, string)'"}, "variables[0]: found no matching overload for '_>_' applied to '(int, string)'"},
		{"pods deployments", []string{"1:4: undefined field 'template'", "1:40: undefined field 'containers'"}, ""},
		{"pods pods/exec", []string{"1:4: undefined field 'command'"}, ""},
		{"pods", []string{"1:34: undefined field 'limits'"}, ""},
		{"pods", []string{"1:25: found no matching overload for '_+_' applied to '(list(Pod1.spec.containers.@idx), list(Pod1.spec.initContainers.@idx))'"}, ""},
		{"pods", []string{"1:25: found no matching overload for '_==_' applied to '(bool, null)'"}, ""},
		{"pods", []string{"1:11: unexpected failed resolution of 'kubernetes.authorization.Authorizer'"}, ""},
	} {
		var match registration.NamedRuleWithOperations
		match.Resources = strings.Fields(c.resources)
		typed := typedCopyOf(deploy.Rule{Spec: registration.ValidatingAdmissionPolicySpec{
			MatchConstraints: &registration.MatchResources{ResourceRules: []registration.NamedRuleWithOperations{match}},
			Variables:        []registration.Variable{{Name: "a", Expression: "1"}},
		}})
		warning := registration.ExpressionWarning{FieldRef: "spec.validations[0].expression"}
		for _, words := range c.said {
			warning.Warning += "/v1, Kind=Some: ERROR: <input>:" + words + "\n | 1\n | ^\n"
		}
		if got := typed.mistakeAmong([]registration.ExpressionWarning{warning}); got != c.want {
			t.Errorf("%s with %q: got %q, want %q", c.resources, c.said, got, c.want)
		}
	}
}
