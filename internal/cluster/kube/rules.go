package kube

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// RulePrefix begins the name of each ValidatingAdmissionPolicy of the steward's. Its binding has the same name.
const RulePrefix = Manager + "-"

const (
	policiesPath = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies"
	bindingsPath = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
	// ruleAnnotation has the digest of the rule that the steward has written. It tells someone's edit from another server's policy.
	ruleAnnotation = "rke2-steward/rule"
)

// StoredRule is what the cluster has under the name of a rule.
type StoredRule struct {
	// Written is what the steward has last written, by either object. It is "" if both are someone else's.
	Written deploy.RuleDigest
	// Is is what the two objects do now. It is "" if one is missing, or the binding has been narrowed.
	Is deploy.RuleDigest
	// IsForeign says that one of the two is someone else's.
	IsForeign bool
	// Policy and Binding are the versions of the two objects, or "" for one that is missing.
	Policy, Binding string
}

// Rules returns what the cluster has under names that begin with the RulePrefix. Before 1.30 that is nothing.
func (c *Client) Rules(ctx context.Context) (map[string]StoredRule, error) {
	stored := map[string]StoredRule{}
	specs := map[string]registration.ValidatingAdmissionPolicySpec{}
	policiesErr := list(ctx, c, call{path: policiesPath}, func(policy *registration.ValidatingAdmissionPolicy) {
		if strings.HasPrefix(policy.Name, RulePrefix) {
			stored[policy.Name] = StoredRule{Policy: policy.ResourceVersion}.with(policy.ObjectMeta)
			specs[policy.Name] = policy.Spec
		}
	})
	bindingsErr := list(ctx, c, call{path: bindingsPath}, func(binding *registration.ValidatingAdmissionPolicyBinding) {
		if !strings.HasPrefix(binding.Name, RulePrefix) {
			return
		}
		rule, bound := stored[binding.Name].with(binding.ObjectMeta), binding.Spec
		rule.Binding = binding.ResourceVersion
		isPlain := bound.PolicyName == binding.Name && bound.MatchResources == nil && bound.ParamRef == nil && len(bound.ValidationActions) == 1
		if isPlain && rule.Policy != "" {
			rule.Is = deploy.Rule{Name: binding.Name, Action: bound.ValidationActions[0], Spec: specs[binding.Name]}.Digest()
		}
		stored[binding.Name] = rule
	})
	return stored, errors.Join(unlessMissing(policiesErr), unlessMissing(bindingsErr))
}

func (r StoredRule) with(meta metav1.ObjectMeta) StoredRule {
	written := deploy.RuleDigest(meta.Annotations[ruleAnnotation])
	r.Written = cmp.Or(r.Written, written)
	r.IsForeign = r.IsForeign || written == "" && meta.Labels[managedByLabel] != Manager
	return r
}

// WriteRule replaces both objects whole, so that nothing stays of someone's edit. It fails if one has changed since it was read.
func (c *Client) WriteRule(ctx context.Context, rule deploy.Rule, stored StoredRule) error {
	meta := metav1.ObjectMeta{
		Name:        rule.Name,
		Labels:      map[string]string{managedByLabel: Manager},
		Annotations: map[string]string{ruleAnnotation: string(rule.Digest())},
	}
	policy := registration.ValidatingAdmissionPolicy{ObjectMeta: meta, Spec: rule.Spec}
	policy.ResourceVersion = stored.Policy
	binding := registration.ValidatingAdmissionPolicyBinding{ObjectMeta: meta}
	binding.ResourceVersion = stored.Binding
	binding.Spec.PolicyName = rule.Name
	binding.Spec.ValidationActions = []registration.ValidationAction{rule.Action}

	first, second := createOrReplace(policiesPath, &policy), createOrReplace(bindingsPath, &binding)
	// The binding in the cluster may refuse, and a rule that is only to warn was never tried for that.
	if !rule.Refuses() && stored.Binding != "" {
		first, second = second, first
	}
	if err := c.send(ctx, first); err != nil {
		return err
	}
	return c.send(ctx, second)
}

func createOrReplace(collection string, object metav1.Object) call {
	if object.GetResourceVersion() == "" {
		return call{verb: http.MethodPost, path: collection, body: object}
	}
	return call{verb: http.MethodPut, path: collection + "/" + object.GetName(), body: object}
}

// DeleteRule deletes the binding first, since a binding with no policy may refuse requests. It leaves an object that has changed since it was read.
func (c *Client) DeleteRule(ctx context.Context, name string, stored StoredRule) error {
	remove := func(collection, version string) error {
		if version == "" {
			return nil
		}
		unchanged := metav1.DeleteOptions{Preconditions: &metav1.Preconditions{ResourceVersion: &version}}
		return unlessMissing(c.send(ctx, call{verb: http.MethodDelete, path: collection + "/" + name, body: unchanged}))
	}
	if err := remove(bindingsPath, stored.Binding); err != nil {
		return err
	}
	return remove(policiesPath, stored.Policy)
}

// TypeWarnings returns what the controller manager has found wrong with a policy's expressions, and whether it has looked yet.
func (c *Client) TypeWarnings(ctx context.Context, name string) (warnings []registration.ExpressionWarning, isChecked bool, err error) {
	policy, err := get[registration.ValidatingAdmissionPolicy](ctx, c, call{path: policiesPath + "/" + name})
	if checked := policy.Status.TypeChecking; checked != nil {
		return checked.ExpressionWarnings, true, err
	}
	return nil, false, err
}

// Objection is what a rule has against a request.
type Objection struct{ Rule, Why string }

// objection matches both a refusal and a warning.
var objection = regexp.MustCompile(`(?s)ValidatingAdmissionPolicy '([^']+)' with binding '[^']*'(?: denied request)?: (.*)`)

// ObjectionIn finds one of a rule of the steward's in the API server's words.
func ObjectionIn(text string) (Objection, bool) {
	match := objection.FindStringSubmatch(text)
	if match == nil || !strings.HasPrefix(match[1], RulePrefix) {
		return Objection{}, false
	}
	return Objection{Rule: match[1], Why: match[2]}, true
}
