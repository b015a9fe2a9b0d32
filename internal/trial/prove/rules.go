package prove

import (
	"context"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// wanted are the objects that the cluster is to have.
func (s Subject) wanted() deploy.Objects {
	if s.Coming != nil {
		return *s.Coming
	}
	return s.State.Current.Objects
}

// inCluster returns those of some rules that the cluster has as they are. The others may be waiting for the other servers.
func (s Subject) inCluster(wanted []deploy.Rule) []deploy.Rule {
	return slices.DeleteFunc(wanted, func(rule deploy.Rule) bool { return s.Cluster.Rules[rule.Name].Is != rule.Digest() })
}

// rulesSpareCluster repeats on the live cluster what a twin has tried, in case its verdict was waived or it has missed something.
func rulesSpareCluster(ctx context.Context, s Subject) Verdict {
	own := s.inCluster(rules.Own(s.wanted()))
	if len(own) == 0 {
		return passed()
	}
	for _, request := range rules.Vital(s.Name) {
		if request.NeedsPod {
			continue
		}
		_, err := request.Try(ctx, s.client.Local())
		if err != nil && !kube.Answered(err) {
			return verdict(Pending, "%v", err)
		}
		if objection := objectionIn(err); deploy.RuleNamed(own, objection.Rule).Name != "" {
			name, _ := rules.OwnName(objection.Rule)
			harm := verdict(Wrong, "the rule %s refuses %s (%s)", name, request.What, objection.Why)
			harm.IsOfRule = true
			return harm
		}
	}
	all := passed("the policy's own rules refuse no dry run of the steward's, the kubelet's or the control plane's")
	all.add(notTested("what the policy's own rules refuse"))
	return all
}

func objectionIn(err error) kube.Objection {
	if err == nil {
		return kube.Objection{}
	}
	objection, _ := kube.ObjectionIn(err.Error())
	return objection
}

// rulesRefuse sends a request that each of the steward's own rules must refuse.
func rulesRefuse(ctx context.Context, s Subject) Verdict {
	if s.Objects != nil {
		if differences := objects.RuleDifferences(*s.Objects, s.Cluster); len(differences) > 0 {
			return verdict(Wrong, "%s", finding.Some(differences))
		}
	}
	all, wanted := passed(), s.wanted()
	for _, rule := range s.inCluster(rules.Of(wanted)) {
		for _, offence := range offencesAgainst(s, rule.Name, wanted) {
			all.add(offence.try(ctx))
		}
	}
	return all
}

// offence is a dry run that one rule must refuse.
type offence struct {
	rule, what string
	send       func(context.Context) error
}

func (o offence) try(ctx context.Context) Verdict {
	err := o.send(ctx)
	exchange := Exchange{Topic: OfAdmission, Sent: "a dry run of " + o.what, Received: replyOf(err)}
	switch {
	case err == nil:
		return verdict(Wrong, "%s is admitted, and the ValidatingAdmissionPolicy %s should refuse it", o.what, o.rule).of(exchange)
	case !kube.Answered(err):
		return verdict(Pending, "%v", err)
	case objectionIn(err).Rule != o.rule:
		return Doubtful(refusalOf(err).cause, fmt.Sprintf("%s: %v", o.what, err)).of(exchange)
	}
	return passed(o.what + " is refused").of(exchange)
}

func offencesAgainst(s Subject, rule string, wanted deploy.Objects) (offences []offence) {
	add := func(what string, send func(context.Context) error) {
		offences = append(offences, offence{rule: rule, what: what, send: send})
	}
	switch rule {
	case rules.Hold:
		if name := exampleOf(wanted, wanted.Covers); name != "" {
			add(fmt.Sprintf("a pod in a new namespace %q", name), podFor(s, rule, name, ""))
		}
	case rules.Floor:
		if name := exampleOf(wanted, func(name string) bool { return looser(wanted.For(name)) != nil }); name != "" {
			add(fmt.Sprintf("a team's loosening of namespace %q", name), namespaceFor(s, name, looser(wanted.For(name))))
		}
	case rules.Images:
		allowed := "docker.io"
		if len(wanted.Images.Allow) > 0 {
			allowed = wanted.Images.Allow[0]
			add("a pod with an image from another registry", podFor(s, rule, metav1.NamespaceDefault, "rke2-steward.invalid/probe:1"))
		}
		if wanted.Images.DenyLatest {
			add("a pod with the tag latest", podFor(s, rule, metav1.NamespaceDefault, allowed+"/probe/probe:latest"))
		}
	}
	return offences
}

// exampleOf returns a name that one of the policy's entries stands for and that suits, or "".
func exampleOf(wanted deploy.Objects, suits func(name string) bool) string {
	for _, key := range slices.Sorted(maps.Keys(wanted.ByKey())) {
		if name := deploy.Pattern(key).Example(); suits(name) {
			return name
		}
	}
	return ""
}

// looser returns the metadata of a namespace that has less than some fields, or nil if none can.
func looser(fields deploy.Fields) *metav1.ObjectMeta {
	for _, mode := range admission.Modes {
		if !fields.Level(mode).Privileged() {
			return &metav1.ObjectMeta{Labels: map[string]string{deploy.LevelLabel(mode): string(psa.LevelPrivileged)}}
		}
	}
	if fields[deploy.SelectorAnnotation] != "" {
		return &metav1.ObjectMeta{Annotations: map[string]string{deploy.SelectorAnnotation: ""}}
	}
	return nil
}

// addressTo has one rule judge an object as if that were, or were in, a namespace.
func addressTo(meta *metav1.ObjectMeta, rule, namespace string) {
	meta.Name = probeName
	metav1.SetMetaDataAnnotation(meta, rules.ProbeOf, rule)
	metav1.SetMetaDataAnnotation(meta, rules.ProbeIn, namespace)
}

// podFor sends its pod to kube-public, which every cluster has, and which has no mark and hardly ever a quota.
func podFor(s Subject, rule, namespace, image string) func(context.Context) error {
	pod := probe{namespace: kube.Namespace{Name: metav1.NamespacePublic}, level: psa.LevelRestricted}.pod(s)
	addressTo(&pod.ObjectMeta, rule, namespace)
	if image != "" {
		pod.Spec.Containers[0].Image = image
	}
	return func(ctx context.Context) error {
		_, _, err := s.client.Local().DryRun(ctx, pod)
		return err
	}
}

func namespaceFor(s Subject, name string, meta *metav1.ObjectMeta) func(context.Context) error {
	addressTo(meta, rules.Floor, name)
	return func(ctx context.Context) error { return s.client.Local().DryRunNamespace(ctx, *meta) }
}
