package twin

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"

	registration "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// RuleTrial is the operator's new rules, and the cluster that they are for.
type RuleTrial struct {
	Rules []deploy.Rule
	// Objects are all that the policy wants, which says what the steward itself will write.
	Objects deploy.Objects
	// Live is only read from.
	Live *kube.Client
	// ChecksTypes says that the twin has a controller manager, which is what checks them.
	ChecksTypes bool
}

// ruleTrial is one in progress.
type ruleTrial struct {
	RuleTrial
	admin *kube.Client

	mutex   sync.Mutex
	verdict store.RuleVerdict
}

// TryRules has a twin compile some rules, check their types, and judge by them what the live cluster does and has.
// The twin's bindings only warn, so that one request shows every rule that it fails. An error means that the trial is not complete.
func TryRules(ctx context.Context, admin *kube.Client, trial RuleTrial) (store.RuleVerdict, error) {
	t := &ruleTrial{RuleTrial: trial, admin: admin}
	for _, step := range []func(context.Context) error{t.setScene, t.write, t.checkTypes, t.awaitInForce, t.tryVital, t.preview} {
		if err := step(ctx); err != nil || len(t.verdict.Faults) > 0 {
			return t.verdict, err
		}
	}
	return t.verdict, nil
}

// previewers may do anything in the twin. Unlike system:masters, no rule has heard of them.
const previewers = "rke2-steward:twin"

// setScene makes what the vital requests are about.
func (t *ruleTrial) setScene(ctx context.Context) error {
	const inDefault = "/api/v1/namespaces/default"
	scene := Exercise{Steps: []Step{
		create(nodes, rules.Named(Node)),
		create(rules.NodeLeases, rules.Named(Node)),
		create(rules.SystemLeases, rules.Named(kube.Manager)),
		create(rules.SystemLeases, rules.Named("kube-controller-manager")),
		create(rules.SystemLeases, rules.Named("kube-scheduler")),
		create(inDefault+"/serviceaccounts", rules.Named(rules.Sample)),
		create(inDefault+"/pods", fmt.Sprintf(`{metadata: {name: %[1]s}, spec: {nodeName: %[2]s, serviceAccountName: %[1]s,
			containers: [{name: %[1]s, image: %[1]s}]}}`, rules.Sample, Node)),
		create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", fmt.Sprintf(`{metadata: {name: previewers},
			roleRef: {kind: ClusterRole, name: cluster-admin}, subjects: [{kind: Group, name: %q}]}`, previewers)),
	}}
	return scene.run(ctx, t.admin).Err
}

// write is where the API server compiles a rule.
func (t *ruleTrial) write(ctx context.Context) error {
	for _, rule := range t.Rules {
		rule.Action = registration.Warn
		err := t.admin.WriteRule(ctx, rule, kube.StoredRule{})
		if refusal, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer && apierrors.IsInvalid(err) {
			t.fault(rule.Name, "is not valid: "+firstCause(refusal))
		} else if err != nil {
			return err
		}
	}
	return nil
}

// firstCause leaves out the expression, which the API server quotes twice.
func firstCause(refusal *apierrors.StatusError) string {
	details := refusal.Status().Details
	if details == nil || len(details.Causes) == 0 {
		return refusal.Error()
	}
	cause := details.Causes[0]
	said := cause.Message
	if mistakes := mistakesIn(said); len(mistakes) > 0 {
		said = mistakes[0].what
	}
	return strings.TrimPrefix(cause.Field, "spec.") + ": " + said
}

// awaitInForce writes one more rule, which fails every request. The API server loads rules in the order in which they were written.
func (t *ruleTrial) awaitInForce(ctx context.Context) error {
	const last, collection = kube.RulePrefix + "last", "/api/v1/namespaces/default/podtemplates"
	templates := registration.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"podtemplates"}}
	onCreate := registration.RuleWithOperations{Operations: []registration.OperationType{registration.Create}, Rule: templates}
	sentinel := deploy.Rule{Name: last, Action: registration.Warn, Spec: registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: &registration.MatchResources{ResourceRules: []registration.NamedRuleWithOperations{{RuleWithOperations: onCreate}}},
		Validations:      []registration.Validation{{Expression: "false"}},
	}}
	if err := t.admin.WriteRule(ctx, sentinel, kube.StoredRule{}); err != nil {
		return err
	}
	const template = `{"metadata": {"name": "last"}, "template": {"spec": {"containers": [{"name": "last", "image": "last"}]}}}`
	return retry(ctx, pollInterval/2, func() error {
		warnings, err := t.admin.Write(ctx, http.MethodPost, collection, []byte(template), kube.DryRun)
		if err == nil && !slices.ContainsFunc(warnings, func(warning string) bool { return strings.Contains(warning, last) }) {
			return errors.New("the twin does not load the rules")
		}
		return err
	})
}

// tryVital pays no heed to a request's error. A Lease that exists already is refused only after the rules have judged it.
func (t *ruleTrial) tryVital(ctx context.Context) error {
	for _, request := range rules.Vital(Node) {
		warnings, err := request.Try(ctx, t.admin)
		if err != nil && !kube.Answered(err) {
			return err
		}
		t.mustPass(request.What, warnings)
	}
	return nil
}

// failed returns the rules that some warnings are of, each with its first objection.
func (t *ruleTrial) failed(warnings []string) (failures []failure) {
	for _, warning := range warnings {
		objection, _ := kube.ObjectionIn(warning)
		rule := deploy.RuleNamed(t.Rules, objection.Rule)
		isNew := !slices.ContainsFunc(failures, func(known failure) bool { return known.rule.Name == rule.Name })
		if rule.Name != "" && isNew {
			failures = append(failures, failure{rule: rule, why: objection.Why})
		}
	}
	return failures
}

type failure struct {
	rule deploy.Rule
	why  string
}

// mustPass takes the warnings of a request that no rule may refuse.
func (t *ruleTrial) mustPass(what string, warnings []string) {
	for _, failure := range t.failed(warnings) {
		if failure.rule.Refuses() {
			t.fault(failure.rule.Name, fmt.Sprintf("refuses %s (%s)", what, failure.why))
		}
	}
}

// longestEffect is in bytes. The verdict is stored.
const longestEffect = 400

// fault keeps the first of each rule.
func (t *ruleTrial) fault(rule, what string) {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	name, _ := rules.OwnName(rule)
	if !slices.ContainsFunc(t.verdict.Faults, func(known store.RuleEffect) bool { return known.Rule == name }) {
		t.verdict.Faults = append(t.verdict.Faults, store.RuleEffect{Rule: name, What: finding.Clip(what, longestEffect)})
	}
}
