// Package impact previews what a change would do to the cluster's workloads.
// Running pods stay, so a stricter policy breaks nothing until their next rollout.
package impact

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
)

// Cluster is what a preview asks of the cluster.
type Cluster interface {
	Workloads(ctx context.Context, visit func(kube.Workload)) error
	AnyNode(ctx context.Context, selector string) (bool, error)
}

// Rules are what admission does: an API server's settings, and the namespaces' own fields.
type Rules struct {
	store.Expectation
	Fields map[string]deploy.Fields // by namespace
	// Images is empty on both sides of a change that refuses no more of them.
	Images images.Rules
}

func (r Rules) given(namespace string) labels.Set {
	if !r.Selects {
		return nil
	}
	given, _ := r.Selectors.Given(r.Fields[namespace].Selector())
	return given
}

// Signature is equal for two sets of rules that treat a namespace's pods alike.
func (r Rules) Signature(namespace string) string {
	enforce, exempt := r.Security.In(namespace, r.Fields[namespace]).Enforce, r.Security.Exempt["runtimeClasses"]
	if enforce.Level == psa.LevelPrivileged {
		enforce, exempt = psa.LevelVersion{}, nil
	}
	malformed := r.Selects && !r.Selectors.Admits(namespace, r.Fields[namespace].Selector())
	return fmt.Sprint(enforce, exempt, r.given(namespace), r.Selectors.Whitelists[namespace], malformed)
}

// Change is rules before and after, on an API server of some minor.
type Change struct {
	Before, After Rules
	Minor         int
	// ListsFlagged also asks for the workloads that a new warn or audit level flags.
	ListsFlagged bool
}

// Touched lists the namespaces whose pods the change treats differently.
func (c Change) Touched() []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(c.After.Fields)), func(namespace string) bool {
		return c.Before.Signature(namespace) == c.After.Signature(namespace)
	})
}

// Outlook is what a preview has found.
type Outlook struct {
	Findings finding.List
	// Blocker is one of the workloads that would be refused, or nil. While it stays as it is, so does the refusal.
	Blocker *kube.Source
}

// Preview reports the workloads that are admitted now and would be refused or flagged, and selectors that no node matches.
func Preview(ctx context.Context, cluster Cluster, change Change) (Outlook, error) {
	touched, flagging := sets.New(change.Touched()...), change.Flagging()
	if len(touched)+len(flagging) == 0 && change.After.Images.IsZero() {
		return Outlook{}, nil
	}
	found, err := change.unmatched(ctx, cluster)
	if err != nil {
		return Outlook{}, err
	}
	var blocker *kube.Source
	refused, flagged := newTally(mostRefusalsNamed), newTally(mostFlagsNamed)
	refusalOfImage := change.imageRefusals()
	err = cluster.Workloads(ctx, func(workload kube.Workload) {
		if touched.Has(workload.Namespace) && !refused.has(workload) {
			refused.add(workload, change.refusal(workload))
		}
		if !refused.has(workload) {
			refused.add(workload, refusalOfImage(workload))
		}
		if blocker == nil && refused.has(workload) {
			blocker = new(workload.Source)
		}
		flags, isFlagging := flagging[workload.Namespace]
		if isFlagging && !refused.has(workload) && !flagged.has(workload) {
			flagged.add(workload, change.flag(workload, flags))
		}
	})
	fix := "`rke2-steward plan --suggest` gives the level that the namespace meets"
	if len(touched) == 0 {
		fix = "fix those that are named; `rke2-steward plan` then names more"
	}
	found.Add(refused.findings(finding.WouldRefuse, "so would %d more workloads", fix)...)
	found.Add(flagFindings(flagged)...)
	return Outlook{Findings: found.Sorted(), Blocker: blocker}, err
}

// refusal is the finding for a workload that only the new rules refuse, or nil.
func (c Change) refusal(workload kube.Workload) *finding.Finding {
	namespace, pod := workload.Namespace, workload.Pod
	refused := func(cause, fix string) *finding.Finding {
		return new(finding.WouldRefuse.At(finding.In(policy.Path), "namespace %s: %s would be refused: %s", namespace, workload.Shown(), cause).
			About(finding.OfNamespace.Named(namespace)).So("Its running pods stay, and no new one starts.").Do("%s", fix))
	}
	level := c.After.Security.In(namespace, c.After.Fields[namespace]).Enforce
	breach := c.After.Security.Judge(level, c.Minor, pod)
	if len(breach.Checks) > 0 && len(c.Before.Security.Refusals(namespace, c.Before.Fields[namespace], c.Minor, pod)) == 0 {
		fix := fmt.Sprintf("%s, or write namespaces: {%s: {podSecurity: %s}}", whatToChange(breach), namespace, admission.Strictest(c.Minor, pod))
		if preset := admit.PresetWith(namespace); preset != "" {
			fix += ", or podSecurity: {exempt: {presets: [" + preset + "]}}"
		}
		return refused(fmt.Sprintf("%s forbids %s", level, strings.Join(breach.Checks, ", ")), fix)
	}
	// A pod has what the plugin gave it. Its controller's template has only what was asked for.
	own := labels.Set(pod.Spec.NodeSelector)
	if strings.HasPrefix(workload.Name, "Pod/") {
		own = maps.Clone(own)
		maps.DeleteFunc(own, func(key, value string) bool { return c.Before.given(namespace)[key] == value })
	}
	if cause, fix := c.After.bars(namespace, own); cause != "" && !workload.Owned {
		if before, _ := c.Before.bars(namespace, own); before == "" {
			return refused(cause, fix)
		}
	}
	return nil
}

func whatToChange(breach admission.Breach) string {
	return "change the workload (" + strings.Join(breach.Fields, "; ") + ")"
}

// bars says why PodNodeSelector refuses a pod that asks for a selector, and the narrowest fix.
func (r Rules) bars(namespace string, own labels.Set) (cause, fix string) {
	given, err := r.Selectors.Given(r.Fields[namespace].Selector())
	switch {
	case !r.Selects:
	case err != nil:
		return "the namespace's annotation " + deploy.SelectorAnnotation + " is not a node selector", "correct or remove that annotation"
	case labels.Conflicts(given, own):
		return fmt.Sprintf("its node selector %s conflicts with %s", own, given), fmt.Sprintf("change the workload's selector, or namespaces.%s.nodeSelector", namespace)
	case !r.Selectors.Allows(namespace, labels.Merge(given, own)):
		return fmt.Sprintf("its node selector %s is outside the whitelist", labels.Merge(given, own)), fmt.Sprintf("add it to namespaces.%s.allowedSelectors", namespace)
	}
	return "", ""
}

// unmatched finds new selectors that no node has. That refuses no pod, and the nodes may be about to be labelled, so it holds nothing.
func (c Change) unmatched(ctx context.Context, cluster Cluster) (found finding.List, err error) {
	bySelector := map[string][]string{}
	for _, namespace := range c.Touched() {
		if given := c.After.given(namespace).String(); given != "" && given != c.Before.given(namespace).String() {
			bySelector[given] = append(bySelector[given], namespace)
		}
	}
	for selector, namespaces := range bySelector {
		if matched, err := cluster.AnyNode(ctx, selector); err != nil {
			return nil, err
		} else if !matched {
			found.Add(finding.NoNodeMatches.At(finding.In(policy.Path), "no node has %s", selector).About(finding.OfSelector.Named(selector)).
				So("New pods in %s would stay Pending.", finding.Some(namespaces)).Do("kubectl label node NAME %s", strings.ReplaceAll(selector, ",", " ")))
		}
	}
	return found, nil
}
