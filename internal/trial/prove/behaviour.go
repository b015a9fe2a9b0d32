package prove

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// admitsPods sends only the pods that every policy admits, so that it can be asked at every look.
func admitsPods(ctx context.Context, s Subject) Verdict {
	const patience = 3 * time.Second
	ctx, cancel := s.target.WithTimeout(ctx, patience)
	defer cancel()
	all := passed()
	for _, namespace := range basicNamespaces(s) {
		harmless := probe{namespace: namespace, level: psa.LevelRestricted}
		switch a := s.send(ctx, harmless); {
		case a.refusal == nil:
		case !kube.Answered(a.refusal):
			all.add(Doubtful("the test pod gets no answer", fmt.Sprintf("%s gets none within %s; a webhook may be hanging", harmless, patience)))
			return all
		default:
			all.add(judgeRefusal(s, harmless, a.refusal))
		}
	}
	return all
}

// namespacesMatch fails if any namespace lacks what the policy gives it. The probes would go by what it has.
func namespacesMatch(_ context.Context, s Subject) Verdict {
	if s.Objects == nil {
		return passed()
	}
	if differences := objects.Differences(*s.Objects, s.Cluster, s.RunningSecurity(), s.Version.Minor); len(differences) > 0 {
		return verdict(Wrong, "%s", finding.Some(differences))
	}
	if !s.Objects.HasNamespaces() {
		return passed()
	}
	return passed("the namespaces that exist have the policy's labels and annotations")
}

// behaves sends dry-run pods, and expects them to be admitted, refused and changed as the admission file says.
func behaves(ctx context.Context, s Subject) Verdict {
	if s.Expect.AdmissionFile == "" {
		return admitsPods(ctx, s)
	}
	all := passed()
	answers, isComplete := s.sendAll(ctx, probesFor(s))
	admitsHarmless := map[string]bool{}
	for _, a := range answers {
		isUnanswered := a.refusal != nil && !kube.Answered(a.refusal)
		if isUnanswered && all.Healthy() {
			return verdict(Pending, "%v", a.refusal)
		}
		namespace := a.probe.namespace.Name
		admitsHarmless[namespace] = admitsHarmless[namespace] || a.refusal == nil
		one := judge(s, a, admitsHarmless[namespace]).of(a.exchange(s))
		// What a test pod meets in a namespace that the steward is about to change may be untrue by the time that it is read.
		if s.Coming != nil && objects.WouldChange(*s.Coming, a.probe.namespace) {
			one.Evidence = nil
		}
		all.add(one)
	}
	if !isComplete {
		all.add(Doubtful("the test pods are answered too slowly", "some were not sent; a webhook may be hanging"))
	}
	all.add(defaultsWereTried(s))
	return all
}

func defaultsWereTried(s Subject) Verdict {
	hasDefaults := s.Expect.Security.In("", nil).Enforce.Level != psa.LevelPrivileged || s.Expect.Selectors.Default != ""
	if _, found := plainNamespace(s); found || !hasDefaults {
		return passed()
	}
	return Doubtful("no namespace has only the cluster's defaults", "each is exempt, or has its own level or selector; create an empty one that no pattern covers")
}

type answer struct {
	probe    probe
	pod      *corev1.Pod
	warnings []string
	refusal  error
}

func (a answer) exchange(s Subject) Exchange {
	exchange := Exchange{Topic: OfAdmission, Sent: "a dry run of " + a.probe.String(), Received: replyOf(a.refusal)}
	if a.refusal == nil && len(a.pod.Spec.NodeSelector) > 0 {
		exchange.Received += ", with the node selector " + labels.Set(a.pod.Spec.NodeSelector).String()
	}
	for _, warning := range a.warnings {
		exchange.Received += "; warning: " + warning
	}
	switch {
	case a.probe.outside:
		exchange.Sent += ", with a node selector outside its whitelist"
	case a.probe.level == psa.LevelPrivileged:
		exchange.Controls = []Control{cisPolicyMechanism, cisNoPrivileged, stigRestrictedLevel}
	case a.probe.level == psa.LevelBaseline:
		exchange.Controls = []Control{cisNoEscalation, stigRestrictedLevel}
	case s.Expect.PullsAlways && a.refusal == nil:
		exchange.Received += ", with imagePullPolicy " + string(a.pod.Spec.Containers[0].ImagePullPolicy)
		exchange.Controls = []Control{cisAlwaysPull}
	}
	return exchange
}

func (a answer) refusedWith(words string) bool {
	return a.refusal != nil && strings.Contains(a.refusal.Error(), words)
}

// judge gives the verdict on one answer. admitsHarmless says that the namespace has admitted a pod that meets every level.
func judge(s Subject, a answer, admitsHarmless bool) Verdict {
	p := a.probe
	levels := s.Expect.Security.In(p.namespace.Name, p.namespace.Fields)
	// A pod that a webhook has added to can fail the very level that it was made to meet.
	isRefusedUnderLevel := a.refusedWith(fmt.Sprintf("violates PodSecurity %q", levels.Enforce))
	switch {
	case isRefusedUnderLevel && p.violates(levels.Enforce):
		return passed(fmt.Sprintf("%s is refused under %s", p, levels.Enforce))
	case isRefusedUnderLevel:
		return Doubtful("a webhook adds something to the test pod that Pod Security refuses", fmt.Sprintf("%s: %v", p, a.refusal))
	case a.refusedWith("violates PodSecurity"):
		return verdict(Wrong, "%s is refused, and not as the policy says: %v", p, a.refusal)
	case p.outside && a.refusal == nil:
		return verdict(Wrong, "a pod in %q is admitted with a selector outside its whitelist", p.namespace.Name)
	case p.outside && a.refusedWith("namespace whitelist"):
		return passed(fmt.Sprintf("a pod in %q is refused a selector outside its whitelist", p.namespace.Name))
	case a.refusal == nil:
		return judgeAdmitted(s, a, levels)
	}
	// The policy only asks that Pod Security lets this pod by. The cluster's own rules may be stricter.
	isOnlyToBeLetBy := p.level != psa.LevelRestricted && !p.violates(levels.Enforce)
	if refused := refusalOf(a.refusal); isOnlyToBeLetBy && admitsHarmless && refused.kind == denied {
		return passed(fmt.Sprintf("%s is not refused by Pod Security, though %s", p, refused.cause))
	}
	return judgeRefusal(s, p, a.refusal)
}

func judgeAdmitted(s Subject, a answer, levels psa.Policy) Verdict {
	p := a.probe
	// A mutating webhook may have disarmed the pod, which Pod Security then rightly admits.
	stillViolates := func(level psa.LevelVersion) bool {
		admitted := &corev1.PodTemplateSpec{ObjectMeta: a.pod.ObjectMeta, Spec: a.pod.Spec}
		return p.violates(level) && len(admission.Violations(level, s.Version.Minor, admitted)) > 0
	}
	isExempt := slices.Contains(s.Expect.Security.Exempt["usernames"], s.client.User())
	hasWarning := slices.ContainsFunc(a.warnings, func(warning string) bool { return strings.Contains(warning, levels.Warn.String()) })
	switch {
	case isExempt && p.violates(levels.Enforce):
		return Doubtful(fmt.Sprintf("Pod Security exempts %s, who sends the test pods", s.client.User()), p.String()+" is admitted")
	case stillViolates(levels.Enforce):
		return verdict(Wrong, "%s is admitted, and %s should refuse it", p, levels.Enforce)
	case p.violates(levels.Enforce):
		return Doubtful("a webhook makes the test pod harmless", fmt.Sprintf("%s is changed to meet %s", p, levels.Enforce))
	case stillViolates(levels.Warn) && !hasWarning && !isExempt:
		return verdict(Wrong, "%s draws no warning under %s", p, levels.Warn)
	case p.level == psa.LevelPrivileged:
		return passed(p.String() + " is admitted")
	case p.level == psa.LevelBaseline:
		return passed()
	}
	return judgeChanges(s, p.namespace, a.pod)
}

func judgeChanges(s Subject, namespace kube.Namespace, pod *corev1.Pod) Verdict {
	var evidence []string
	if s.Expect.PullsAlways && pod.Spec.Containers[0].ImagePullPolicy != corev1.PullAlways {
		return verdict(Wrong, "a pod in %q is not made to pull its image", namespace.Name)
	} else if s.Expect.PullsAlways && namespace.Name == "kube-system" {
		evidence = append(evidence, "a pod is made to pull its image")
	}
	if !s.Expect.Selects {
		return passed(evidence...)
	}
	// A webhook may add selectors of its own, so ours need only be among them.
	want, _ := s.Expect.Selectors.Given(namespace.Fields.Selector())
	got := labels.Set(pod.Spec.NodeSelector)
	fallback, _ := s.Expect.Selectors.Given(nil)
	switch {
	case !want.AsSelector().Matches(got):
		return verdict(Wrong, "a pod in %q is given the node selector %q, not %s", namespace.Name, got, want)
	case len(want) > 0:
		return passed(append(evidence, fmt.Sprintf("a pod in %q is given %s", namespace.Name, want))...)
	case len(fallback) > 0 && fallback.AsSelector().Matches(got):
		return verdict(Wrong, "a pod in %q is given the default node selector", namespace.Name)
	case len(got) == 0:
		evidence = append(evidence, fmt.Sprintf("a pod in %q is given no node selector", namespace.Name))
	}
	return passed(evidence...)
}
