package prove

import (
	"errors"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	byWebhook   = `admission webhook "kyverno.test" denied the request: no`
	webhookDown = `Internal error occurred: failed calling webhook "kyverno.test": dial tcp 10.0.0.1:443: connection refused`
	deadBackend = `pods "rke2-steward-probe" is forbidden: Post "https://images.test": read tcp 10.0.0.2:41234: reset`
)

var (
	plain      = kube.Namespace{Name: "plain"}
	protected  = kube.Namespace{Name: "system", Fields: deploy.Fields{deploy.SelectorAnnotation: ""}}
	open       = kube.Namespace{Name: "open", Fields: deploy.Fields{psa.EnforceLevelLabel: "privileged"}}
	harmless   = probe{namespace: plain, level: psa.LevelRestricted}
	privileged = probe{namespace: plain, level: psa.LevelPrivileged}
	outside    = probe{namespace: plain, level: psa.LevelRestricted, outside: true}
)

func underBaseline(t *testing.T) Subject {
	s := newFake(t, rke2.Server).subject()
	s.Expect = store.Expectation{
		Security: admission.Security{Levels: map[string]admission.Level{"enforce": {Name: "baseline", Version: "latest"}}},
		Selects:  true, Selectors: admission.Selectors{Default: "env=x"},
	}
	return s
}

func judged(s Subject, p probe, selector map[string]string, refusal string) Verdict {
	a := answer{probe: p, pod: p.pod(s)}
	a.pod.Spec.NodeSelector = selector
	if refusal != "" {
		a.refusal = errors.New(refusal)
	}
	return judge(s, a, p.namespace.Name == open.Name)
}

func TestJudge(t *testing.T) {
	given := map[string]string{"env": "x"}
	for name, c := range map[string]struct {
		probe    probe
		selector map[string]string
		refusal  string
		want     Result
	}{
		"refused as the policy says":             {privileged, nil, `violates PodSecurity "baseline:latest"`, Passed},
		"refused under another level":            {privileged, nil, `violates PodSecurity "restricted:latest"`, Wrong},
		"not refused":                            {privileged, given, "", Wrong},
		"refused, but not by Pod Security":       {privileged, nil, byWebhook, Inconclusive},
		"refused for a sidecar":                  {harmless, nil, `violates PodSecurity "baseline:latest"`, Inconclusive},
		"given the default":                      {harmless, given, "", Passed},
		"not given the default":                  {harmless, nil, "", Wrong},
		"a system pod is given it":               {probe{namespace: protected, level: psa.LevelRestricted}, given, "", Wrong},
		"let past a whitelist":                   {outside, given, "", Wrong},
		"refused by a whitelist":                 {outside, nil, "pod node label selector labels conflict with its namespace whitelist", Passed},
		"refused, but not by the whitelist":      {outside, nil, byWebhook, Inconclusive},
		"let by, and refused by a stricter rule": {probe{namespace: open, level: psa.LevelPrivileged}, nil, byWebhook, Passed},
		"let by, for all that is known":          {probe{namespace: open, level: psa.LevelPrivileged}, nil, webhookDown, Inconclusive},
	} {
		if got := judged(underBaseline(t), c.probe, c.selector, c.refusal); got.Result != c.want {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestAPodThatPodSecurityNeverJudgesShowsNothing(t *testing.T) {
	subject := underBaseline(t)
	disarmed := answer{probe: privileged, pod: privileged.pod(subject)}
	disarmed.pod.Spec.Containers[0].SecurityContext = &corev1.SecurityContext{}
	if got := judge(subject, disarmed, true); got.Result != Inconclusive {
		t.Errorf("a pod that a webhook has disarmed: %+v", got)
	}
	subject.Expect.Security.Exempt = map[string][]string{"usernames": {subject.client.User()}}
	if got := judged(subject, privileged, nil, ""); got.Result != Inconclusive {
		t.Errorf("a pod of an exempt user: %+v", got)
	}
}

func TestWhichRefusalsCountAgainstAChange(t *testing.T) {
	admitted := func(s *Subject) { s.Before.Admitted = []string{harmless.key()} }
	refusedBy := func(text string) func(*Subject) {
		return func(s *Subject) {
			s.Before.Refused = map[string]string{harmless.key(): refusalOf(errors.New(text)).cause}
		}
	}
	onlyPolicy := func(webhooks func(*Subject) string) func(*Subject) {
		return func(s *Subject) {
			admitted(s)
			s.IsNarrow, s.Before.Webhooks = true, webhooks(s)
		}
	}
	for name, c := range map[string]struct {
		before  func(*Subject)
		refusal string
		want    Result
	}{
		"newly refused":                     {admitted, "invalid selector: [all]", Wrong},
		"newly refused by a webhook":        {admitted, byWebhook, Wrong},
		"refused before too":                {refusedBy(byWebhook), byWebhook, Inconclusive},
		"a new fault behind an old refusal": {refusedBy(byWebhook), deadBackend, Wrong},
		"the same fault on another port":    {refusedBy(strings.Replace(deadBackend, "41234", "40001", 1)), deadBackend, Inconclusive},
		"no baseline":                       {func(*Subject) {}, deadBackend, Inconclusive},
		"an image backend that says no":     {admitted, "image policy webhook backend denied one or more images", Inconclusive},
		"a webhook goes down":               {onlyPolicy(func(s *Subject) string { return webhookSettings(s.Snapshot) }), webhookDown, Inconclusive},
		"the policy changes how it is met":  {onlyPolicy(func(*Subject) string { return "other" }), webhookDown, Wrong},
		"the operator's edit may have":      {admitted, webhookDown, Wrong},
		"on the way back": {func(s *Subject) {
			admitted(s)
			s.Undoing = true
		}, deadBackend, Inconclusive},
	} {
		subject := underBaseline(t)
		c.before(&subject)
		got := judged(subject, harmless, nil, c.refusal)
		if got.Result != c.want || (got.Suspect != "") != (c.want == Wrong) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}

func TestWhatRefusesTheTestPodIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		byWebhook:   `webhook "kyverno.test" refuses`,
		webhookDown: `webhook "kyverno.test" cannot be reached`,
		`ValidatingAdmissionPolicy 'house' with binding 'b' denied request`: `ValidatingAdmissionPolicy "house"`,
		`pods "p" is forbidden: failed quota: team-a: must specify cpu`:     `ResourceQuota "team-a"`,
		`pods "p" is forbidden: exceeded quota: none, requested: pods=1`:    `ResourceQuota "none"`,
		`pods "p" is forbidden: minimum cpu usage per Pod is 1`:             "a LimitRange",
		deadBackend: `Post "https://images.test"`,
	} {
		if got := refusalOf(errors.New(text)).cause; !strings.Contains(got, want) {
			t.Errorf("%s: the cause is %s", text, got)
		}
	}
}

func TestDefaultsThatNoNamespaceHasAreNotProven(t *testing.T) {
	subject := underBaseline(t)
	subject.Cluster = &kube.Cluster{Namespaces: map[string]kube.Namespace{open.Name: open}}
	if got := defaultsWereTried(subject); got.Result != Inconclusive {
		t.Errorf("with no plain namespace: %+v", got)
	}
	subject.Cluster.Namespaces[plain.Name] = plain
	if got := defaultsWereTried(subject); got.Result != Passed {
		t.Errorf("with one: %+v", got)
	}
}
