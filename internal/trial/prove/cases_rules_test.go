package prove

import (
	"fmt"
	"net/http"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func refusalBy(rule string) string {
	return fmt.Sprintf("ValidatingAdmissionPolicy '%[1]s' with binding '%[1]s' denied request: no", rule)
}

// hasRules gives the cluster every kind of rule. Each of the steward's own refuses the probe that names it.
func hasRules(f *fake) {
	f.State.Current.Objects = deploy.Objects{
		Guard:    deploy.GuardOn,
		Patterns: []deploy.Entry{{Key: "team-*", Fields: deploy.Fields{deploy.LevelLabel("warn"): "baseline"}}},
		Images:   images.Rules{Allow: []string{"a.test"}, DenyLatest: true},
		Rules:    []deploy.Rule{{Name: "mine", Action: registration.Deny}},
	}
	f.Cluster.Rules = map[string]kube.StoredRule{}
	for _, rule := range rules.Of(f.State.Current.Objects) {
		f.Cluster.Rules[rule.Name] = kube.StoredRule{Is: rule.Digest(), Policy: "1", Binding: "1"}
	}
	enforces(rules.Floor, rules.Hold, rules.Images)(f)
}

func enforces(names ...string) func(*fake) {
	return func(f *fake) {
		f.api.objects = func(_ *http.Request, body string) string {
			for _, name := range names {
				if strings.Contains(body, name) {
					return refusalBy(name)
				}
			}
			return ""
		}
	}
}

func refusesUser(user, refusal string) func(*fake) {
	return func(f *fake) {
		f.api.objects = func(r *http.Request, _ string) string {
			if r.Header.Get("Impersonate-User") == user {
				return refusal
			}
			return ""
		}
	}
}

var ruleCases = map[string]exerciseCases{
	"rules-spare-cluster": {rke2.Server, hasRules, []trialCase{
		{"nothing is refused", asItIs, Passed, "refuse no dry run"},
		{"the kubelet is refused", refusesUser("system:node:node-1", refusalBy("rke2-steward-rule-mine")), Wrong, "the rule mine refuses a kubelet's registration"},
		{"someone else's policy refuses", refusesUser("system:node:node-1", refusalBy("theirs")), Passed, "refuse no dry run"},
		{"the rule is not in the cluster yet", func(f *fake) { f.Cluster.Rules = nil }, Passed, ""},
		{"no answer", func(f *fake) { f.api.downOn = "/leases" }, Pending, "shutting down"},
	}},
	"rules-refuse": {rke2.Server, hasRules, []trialCase{
		{"the hold", asItIs, Passed, `a pod in a new namespace "team-x" is refused`},
		{"the floor", asItIs, Passed, `a team's loosening of namespace "team-x" is refused`},
		{"the tag", asItIs, Passed, "a pod with the tag latest is refused"},
		{"a hold that holds nothing", enforces(rules.Floor, rules.Images), Wrong, "rke2-steward-new-namespaces should refuse it"},
		{"a floor that gives way", enforces(rules.Hold, rules.Images), Wrong, "rke2-steward-namespace-levels should refuse it"},
		{"any image gets in", enforces(rules.Hold, rules.Floor), Wrong, "another registry is admitted"},
		{"something else refuses first", refusesUser("", refusalBy("theirs")), Inconclusive, `"theirs" refuses the test pod`},
		{"a rule waits for the other servers", func(f *fake) { f.Cluster.Rules = nil }, Passed, ""},
		{"a rule is missing on demand", func(f *fake) {
			f.Objects = &f.State.Current.Objects
			delete(f.Cluster.Rules, rules.Hold)
		}, Wrong, "the cluster lacks the ValidatingAdmissionPolicy rke2-steward-new-namespaces"},
	}},
}
