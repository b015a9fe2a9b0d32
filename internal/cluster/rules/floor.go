package rules

import (
	"fmt"
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// A row of the floor's table has words: its regular expression, a level:version for each mode, and the selector.
// Each setting comes from the first row that matches the namespace and does not pass that setting on.
const (
	passesOn    = "-"
	anyLevel    = "privileged:"
	anySelector = ""
)

var selectorColumn = 1 + len(admission.Modes)

// floorsOf is the value of an entry's row. An empty entry passes nothing on.
func floorsOf(fields deploy.Fields) string {
	var words []string
	for _, mode := range admission.Modes {
		switch level := fields.Level(mode); {
		case len(fields) == 0:
			words = append(words, anyLevel)
		case level.Name == "":
			words = append(words, passesOn)
		default:
			words = append(words, level.String())
		}
	}
	selector := fields[deploy.SelectorAnnotation]
	if len(fields) > 0 && fields.Selector() == nil {
		selector = passesOn
	}
	return strings.Join(append(words, selector), " ")
}

// floorTable has the order of deploy.Objects.For.
func floorTable(objects deploy.Objects) table {
	// Whether the system namespaces are Protected depends on the node, and the rule must be the same on every server.
	isSystem := func(key string) bool { return slices.Contains(deploy.SystemNamespaces, key) }
	exempt := slices.DeleteFunc(slices.Clone(objects.Protected), isSystem)

	var floors table
	floors.addNames(objects, floorsOf)
	floors.add(floorsOf(nil), deploy.SystemNamespaces...)
	floors.add(floorsOf(deploy.Fields{deploy.SelectorAnnotation: anySelector}), exempt...)
	floors.addPatterns(objects, floorsOf)
	floors.add(floorsOf(nil), "*")
	return floors
}

// floor refuses a namespace, or an edit of one, that has less than the objects give it. What was looser before may stay so.
// It also matches the subresources, since the labels can be changed through status and finalize.
func floor(objects deploy.Objects) deploy.Rule {
	var accounts []string
	for _, account := range objects.UpdatePSA {
		namespace, name, _ := strings.Cut(account, "/")
		accounts = append(accounts, serviceaccount.MakeUsername(namespace, name))
	}
	isBound := fmt.Sprintf(`!(%s || request.userInfo.username in %s) || %s`, isAdministrator, texts(accounts), isProbeOf(Floor))

	spec := registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: onCore(writes, "namespaces", "namespaces/*"),
		MatchConditions:  []registration.MatchCondition{{Name: "is-bound", Expression: isBound}},
		Variables:        floorVariables(floorTable(objects)),
	}
	for _, mode := range admission.Modes {
		spec.Validations = append(spec.Validations, keepsLevel(mode), keepsVersion(mode))
	}
	spec.Validations = append(spec.Validations, keepsSelector(), leavesMark())
	return newRule(Floor, registration.Deny, always, spec)
}

func floorVariables(floors table) []registration.Variable {
	var variables []registration.Variable
	define := func(name, format string, args ...any) {
		variables = append(variables, registration.Variable{Name: name, Expression: fmt.Sprintf(format, args...)})
	}

	define("target", "%s", namespaceFor(Floor, "object.metadata.name"))
	var parts []string
	for i, lines := range floors.texts(func(one row) string { return "^" + anyOf(one.keys) + "$ " + one.value }, "\n") {
		name := fmt.Sprint("rows", i)
		define(name, `%s.split('\n').map(line, line.split(' ')).filter(row, variables.target.matches(row[0]))`, text(lines))
		parts = append(parts, "variables."+name)
	}
	define("rows", "%s", strings.Join(parts, " + "))
	column := func(i int) string {
		return fmt.Sprintf(`variables.rows.filter(row, row[%[1]d] != %[2]s)[0][%[1]d]`, i, text(passesOn))
	}
	for i, mode := range admission.Modes {
		define(mode, `%s.split(':')`, column(1+i))
	}
	define("selector", "%s", column(selectorColumn))

	define("labels", `object.metadata.?labels.orValue({})`)
	define("oldLabels", `oldObject == null ? {} : oldObject.metadata.?labels.orValue({})`)
	define("rank", `{'privileged': 0, 'baseline': 1, 'restricted': 2}`)
	// A backup's copy of a namespace has the mark. That is safe if it has all its fields too, since no pod can then come before them.
	define("isBornReady", `oldObject == null && %s in variables.labels`, text(deploy.ReadyLabel))
	return variables
}

// keepsLabel is CEL that holds unless a mode's label is looser than the floor, and looser than it was.
// rankOf gives CEL for a number that is higher for a stricter value. isOptional is CEL for whether the policy gives no such label.
func keepsLabel(mode, label, floor, isOptional string, rankOf func(value string) string) string {
	key := text(label)
	now, before := "variables.labels["+key+"]", "variables.oldLabels["+key+"]"
	hadLabel := key + " in variables.oldLabels"
	meetsFloor := rankOf(now) + " >= " + rankOf(floor)
	isNoLooser := hadLabel + " && " + rankOf(now) + " >= " + rankOf(before)
	mayBeMissing := isOptional + " || !(" + hadLabel + " || variables.isBornReady)"
	return fmt.Sprintf("variables.%s[0] == 'privileged' ||\n(%s in variables.labels\n? %s ||\n  %s\n: %s)", mode, key, meetsFloor, isNoLooser, mayBeMissing)
}

func keepsLevel(mode string) registration.Validation {
	label, floor := deploy.LevelLabel(mode), "variables."+mode+"[0]"
	rankOf := func(level string) string { return "variables.rank[?" + level + "].orValue(-1)" }
	return refusal(keepsLabel(mode, label, floor, "false", rankOf), text("the label "+label+" at ")+" + "+floor+` + ' or stricter'`)
}

// keepsVersion is needed since an old version turns a level's checks off. A floor with no version stands for the latest.
func keepsVersion(mode string) registration.Validation {
	label, floor := deploy.VersionLabel(mode), "variables."+mode+"[1]"
	hasNone := floor + " == ''"
	floor = fmt.Sprintf("(%s ? 'latest' : %s)", hasNone, floor)
	rankOf := func(version string) string {
		return `int('0' + ` + version + `.replace('latest', '9999').find('[0-9]{1,4}$'))`
	}
	asked := fmt.Sprintf(`%s + %s + (%s ? ', or no such label' : ' or newer')`, text("the label "+label+" at "), floor, hasNone)
	return refusal(keepsLabel(mode, label, floor, hasNone, rankOf), asked)
}

// keepsSelector allows no other selector than the policy's, since none is stricter than another.
func keepsSelector() registration.Validation {
	key := text(deploy.SelectorAnnotation)
	now := "object.metadata.?annotations[?" + key + "]"
	isUnchanged := fmt.Sprintf("oldObject == null ? !%[1]s.hasValue() && !variables.isBornReady : %[1]s == oldObject.metadata.?annotations[?%[2]s]", now, key)
	holds := fmt.Sprintf("variables.selector == %s ||\n%s.orValue('') == variables.selector ||\n(%s)", text(anySelector), now, isUnchanged)
	return refusal(holds, text("the annotation "+deploy.SelectorAnnotation+" at ")+" + variables.selector")
}

// leavesMark keeps a team from ending the hold of its own namespace.
func leavesMark() registration.Validation {
	key := text(deploy.ReadyLabel)
	hasNoFloor := "variables.selector == " + text(anySelector)
	for _, mode := range admission.Modes {
		hasNoFloor += " && variables." + mode + "[0] == 'privileged'"
	}
	return registration.Validation{
		Expression: fmt.Sprintf("oldObject == null || %[1]s in variables.oldLabels || !(%[1]s in variables.labels) ||\n%[2]s", key, hasNoFloor),
		Message:    "only rke2-steward or an administrator may set the label " + deploy.ReadyLabel,
		Reason:     new(metav1.StatusReasonForbidden),
	}
}

// refusal takes CEL for what must hold, and CEL for the words that say what the policy asks for.
func refusal(holds, asked string) registration.Validation {
	return registration.Validation{
		Expression:        holds,
		MessageExpression: `"the cluster's policy keeps namespace " + variables.target + ' with ' + ` + asked + ` + '; only an administrator can loosen that'`,
		Reason:            new(metav1.StatusReasonForbidden),
	}
}
