package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// planOver plans a policy on a node that has another in force.
func planOver(t testing.TB, config, before, after string) *plan.Plan {
	t.Helper()
	version, _ := rke2.ParseVersion("v1.34.1+rke2r1")
	observer := observe.Observer{
		Clock: clock.System{}, Version: version, Previous: &observe.Draft{Name: "before", Data: []byte(before)},
		FS: testtree.New(t, testtree.Files{"config.yaml": config, "steward.yaml": after, "/etc/hook": "{}"}),
	}
	node, err := observer.Observe(t.Context(), nil)
	if err != nil || node.Policy == nil {
		t.Fatal(err, node.PolicyFindings)
	}
	return plan.Make(node, plan.Request{Ask: store.Ask{Kind: store.Apply, By: "user test"}})
}

func lossesOf(planned *plan.Plan) string {
	var losses []string
	for _, change := range planned.Protection {
		if change.IsLoss() {
			losses = append(losses, change.String())
		}
	}
	return strings.Join(losses, "; ")
}

const (
	nothing    = "version: 1\n"
	restricted = "podSecurity: {enforce: restricted}\n"
	audited    = "audit: {preset: recommended}\n"
	cis        = "profile: cis\n"
	issuer     = "{issuer: {url: 'https://sso.example.test', audiences: [k]}, claimMappings: {username: {claim: sub, prefix: 'o:'}}"
)

func security(more string) string   { return "podSecurity: {enforce: restricted, " + more + "}\n" }
func namespaces(text string) string { return "namespaces: {" + text + "}\n" }
func args(text string) string       { return "apiServer: {args: {" + text + "}}\n" }
func rules(text string) string      { return "audit: {rules: [" + text + "]}\n" }
func auditLog(text string) string   { return "audit: {preset: recommended, log: {" + text + "}}\n" }
func configure(text string) string  { return "admission: {configure: {" + text + "}}\n" }
func mirror(text string) string {
	return "registries: {mirrors: {docker.io: {endpoint: [" + text + "]}}}\n"
}

func TestWhatIsALossAndWhatIsRoutine(t *testing.T) {
	const unchecked = "registries: {configs: {r.example.test: {tls: {insecure_skip_verify: true}}}}\n"
	// An empty want means that no acceptance is needed.
	for _, c := range []struct{ config, before, after, want string }{
		{"", restricted + audited, namespaces("test: {podSecurity: baseline}"), "Pod Security: restricted -> privileged; Audit log: on -> off"},
		{"", restricted, "podSecurity: {enforce: 'restricted:v1.30'}\n", "Pod Security: restricted -> restricted:v1.30"},
		{"", "podSecurity: {enforce: baseline}\n", "podSecurity: {enforce: 'restricted:v1.31'}\n", ""},
		{"", "podSecurity: {warn: restricted}\n", nothing, "Pod Security's warn level: restricted -> privileged"},
		{"", "podSecurity: {warn: restricted}\n", restricted, ""},
		{"", restricted, "podSecurity: {enforce: 'restricted:v1.34'}\n", ""},
		{"", "podSecurity: {enforce: baseline}\n", restricted + audited, ""},
		{"", "podSecurity: {enforce: baseline}\n", "podSecurity: {enforce: 'restricted:v1.0'}\n", "Pod Security: baseline -> restricted:v1.0"},
		{"", "", "podSecurity: {enforce: 'privileged:v1.30'}\n", "Pod Security: privileged:latest -> privileged:v1.30"},
		{"", "", "podSecurity: {enforce: 'baseline:v1.0'}\n", "Pod Security: privileged:latest -> baseline:v1.0"},
		{"", "", "podSecurity: {enforce: 'baseline:v1.31'}\n", ""},
		{cis, restricted, nothing, ""},
		{cis, "podSecurity: {enforce: privileged}\n", "podSecurity: {enforce: baseline}\n", ""},
		{cis, "podSecurity: {enforce: baseline}\n", "podSecurity: {enforce: privileged}\nwaive: {weaker-than-base: old}\n", "Pod Security: baseline -> privileged"},

		{cis, "", namespaces(`"*": {podSecurity: privileged}`), "Pod Security in *: restricted -> privileged"},
		{"", restricted, restricted + namespaces("team-*: {podSecurity: baseline}"), "Pod Security in team-*: restricted -> baseline"},
		{"", namespaces("team-*: {podSecurity: restricted}"), nothing, "Pod Security in team-*: restricted -> privileged"},
		{"", namespaces("team-*: {podSecurity: restricted}"), namespaces("team-a*: {podSecurity: restricted}"), "Pod Security in team-*: restricted -> privileged"},
		{"", namespaces("team-*: {podSecurity: restricted}"), namespaces("team-*: {podSecurity: restricted}, team-a*: {}"), "Pod Security in team-a*: restricted -> privileged"},
		{"", namespaces("t*: {podSecurity: restricted}"), namespaces(`"*": {podSecurity: restricted}, "*-prod": {}`), "Pod Security in t*-prod: restricted -> privileged"},
		{"", namespaces("a: {podSecurity: restricted}, b: {podSecurity: restricted}"), nothing, "Pod Security in a, b: restricted -> privileged"},
		{"", namespaces("a: {podSecurity: {enforce: baseline, audit: restricted}}"), namespaces("a: {podSecurity: baseline}"), "Pod Security's audit level in a: restricted -> privileged"},
		{"", namespaces("team-*: {podSecurity: restricted}"), restricted, ""},
		{"", namespaces("team-*: {podSecurity: restricted}"), namespaces("team-*: {podSecurity: restricted}, team-a: {}"), ""},
		{"", namespaces("a: {podSecurity: restricted}"), namespaces("a: {podSecurity: baseline}"), ""},
		{"", restricted, restricted + namespaces("a: {podSecurity: privileged}"), ""},
		{"", namespaces("prod: {podSecurity: restricted}, ci: {podSecurity: privileged}"), namespaces("prod: {podSecurity: privileged}"), "Pod Security in prod: restricted -> privileged"},
		{"", restricted + namespaces("ci: {podSecurity: privileged}"), restricted + namespaces("build: {podSecurity: privileged}"), ""},
		{"", namespaces("a: {nodeSelector: 'env=prod,pci=yes'}"), namespaces("a: {nodeSelector: env=prod}"), "Node selector in a: env=prod,pci=yes -> env=prod"},
		{"", namespaces("a: {nodeSelector: e=a}"), "podNodeSelector: {default: 'e=a,f=b'}\n", ""},
		{"", restricted + namespaces("a: {podSecurity: privileged}"), restricted, ""},
		{"", namespaces("a: {podSecurity: baseline}") + "namespaceDrift: restore\n", namespaces("a: {podSecurity: baseline}"), "Restoring namespaces' labels: on -> off"},

		{"", "", security("exempt: {usernames: ['system:serviceaccount:kube-system:replicaset-controller']}"), "User system:serviceaccount:kube-system:replicaset-controller: not exempt -> exempt"},
		{"", "", security("exempt: {usernames: ['system:serviceaccount:kube-system:job-controller']}"), "User system:serviceaccount:kube-system:job-controller: not exempt -> exempt"},
		{"", "", security("exempt: {runtimeClasses: [kata]}"), "Runtime class kata: not exempt -> exempt"},
		{"", restricted, security("exempt: {usernames: [ci]}"), "User ci: not exempt -> exempt"},
		{"", security("exempt: {presets: [rancher], remove: [istio-system]}"), security("exempt: {presets: [rancher]}"), "Namespace istio-system: not exempt -> exempt"},
		{"", restricted, restricted + "rancher: {updatePSA: [a/b]}\n", "Account a/b: may not set levels -> may set levels"},
		{"", restricted, security("exempt: {namespaces: [a], presets: [longhorn]}"), ""},
		{"", security("exempt: {usernames: [ci], namespaces: [a]}"), restricted, ""},
		{"", namespaces("a: {podSecurity: restricted}"), "podSecurity: {exempt: {namespaces: [a]}}\n", ""},

		{"", "podNodeSelector: {default: 'a=b,c=d'}\n", "podNodeSelector: {default: a=b}\n", "Default node selector: a=b,c=d -> a=b"},
		{"", "podNodeSelector: {default: a=b}\n", "podNodeSelector: {default: a=c, exempt: [x]}\n", ""},
		{"", "podNodeSelector: {default: a=b}\n", "podNodeSelector: {default: a=b}\n" + namespaces(`t*: {nodeSelector: ""}`), "Node selector in t*: a=b -> none"},
		{"", "podNodeSelector: {default: a=b}\n", "podNodeSelector: {default: a=b}\n" + namespaces(`t*: {nodeSelector: a=t}, x: {nodeSelector: ""}`), ""},
		{"", namespaces("a: {nodeSelector: e=a}, b: {nodeSelector: e=b}, c: {nodeSelector: e=c}"), namespaces("a: {nodeSelector: e=a}"), "Node selector in b, c: its own -> none"},
		{"", namespaces("a: {nodeSelector: e=a, allowedSelectors: e=a}"), namespaces("a: {nodeSelector: e=a}"), "Allowed selectors in a: limited -> any"},
		{"", namespaces("a: {nodeSelector: e=a, allowedSelectors: e=a}"), namespaces("a: {nodeSelector: e=b, allowedSelectors: 'e=b,d=s'}"), ""},

		{"", "admission: {enable: [AlwaysPullImages]}\n", nothing, "Admission plugin AlwaysPullImages: on -> off"},
		{"kube-apiserver-arg: enable_admission_plugins=AlwaysPullImages\n", "admission: {enable: [AlwaysPullImages]}\n", nothing, ""},
		{"", "admission: {disable: [LimitRanger]}\n", nothing, ""},
		{"", configure("EventRateLimit: {limits: [{type: User, qps: 1, burst: 1}, {type: Server, qps: 1, burst: 1}]}"),
			configure("EventRateLimit: {limits: [{type: Server, qps: 2, burst: 2}]}"), "Admission plugin EventRateLimit, limits[User]: set -> gone"},
		{"", configure("ImagePolicyWebhook: {imagePolicy: {kubeConfigFile: /etc/hook}}"),
			configure("ImagePolicyWebhook: {imagePolicy: {kubeConfigFile: /etc/hook, defaultAllow: true}}"), "ImagePolicyWebhook's defaultAllow: false -> true"},

		{"", "audit: {preset: stig}\n", audited, "Audit log of /healthz*: RequestResponse -> None; Flag audit-log-mode of the API server: blocking-strict -> blocking"},
		{"", audited, "audit: {preset: stig}\n", ""},
		{"", audited, "audit: {preset: recommended, rules: [{level: None, users: [bob]}]}\n", "Audit log of create requests of rbac.authorization.k8s.io by bob: Request -> None"},
		{"", audited, "audit: {preset: recommended, rules: [{level: Request, resources: [{group: apps}]}]}\n", ""},
		{"", rules("{level: Metadata, namespaces: [a]}"), rules("{level: None, users: [bob]}, {level: Metadata, namespaces: [a]}"), "Audit log of some requests in a by bob: Metadata -> None"},
		{"", rules("{level: Request}"), rules("{level: Metadata, resources: [{resources: [secrets]}, {group: authentication.k8s.io, resources: [tokenreviews]}]}, {level: Request}"), ""},
		{"", rules("{level: Metadata}"), rules("{level: Metadata, omitStages: [ResponseComplete]}"), "Audit log of some requests: Metadata -> its arrival only"},
		{"", rules("{level: Metadata, resources: [{resources: [secrets]}]}"), audited, ""},
		{"kube-apiserver-arg: event_ttl=2h\n", "", args("event-ttl: 2h"), ""},
		{"", auditLog("maxAge: 90"), audited, "Flag audit-log-maxage of the API server: 90 -> 30"},
		{"", auditLog("maxBackup: 0"), auditLog("maxBackup: 99"), "Flag audit-log-maxbackup of the API server: 0 -> 99"},
		{"", auditLog("maxAge: 7"), audited, ""},
		{"", auditLog("path: /var/log/k/audit.log"), audited, "Flag audit-log-path of the API server: /var/log/k/audit.log -> /var/lib/rancher/rke2/server/logs/audit.log"},
		{"", audited, auditLog("path: /var/log/k/audit.log"), ""},
		{"", audited, auditLog("path: '-'"), "Flag audit-log-path of the API server: /var/lib/rancher/rke2/server/logs/audit.log -> -"},

		{"", args("event-ttl: 2h"), nothing, "Flag event-ttl of the API server: 2h0m0s -> none"},
		{"", args("event-ttl: 2h"), args("event-ttl: 3h"), ""},
		{"kube-apiserver-arg: event-ttl=120m\n", args("event-ttl: 2h"), nothing, ""},
		{"", args("tls-min-version: VersionTLS13"), args("tls-min-version: VersionTLS12"), "Flag tls-min-version of the API server: VersionTLS13 -> VersionTLS12"},
		{"", args("tls-min-version: VersionTLS11"), nothing, ""},
		{"", "", args("tls-cipher-suites: TLS_RSA_WITH_RC4_128_SHA"), "Flag tls-cipher-suites of the API server"},
		{"", "", args("tls-cipher-suites: TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256"), ""},
		{"", "", args("profiling: T"), "Flag profiling of the API server: false -> true"},
		{"", "", args("anonymous-auth: 'False'"), ""},
		{"", args("anonymous-auth: 'true'"), nothing, ""},
		{"", "", args("anonymous-auth: 'true'") + "waive: {auth-flag-changed: sign-on}\n", "Flag anonymous-auth of the API server: false -> true"},
		{"", "authentication: {jwt: [" + issuer + "}]}\n", nothing, "Sign-on: https://sso.example.test -> none"},
		{"", "authentication: {jwt: [" + issuer + ", claimValidationRules: [{claim: hd, requiredValue: x}]}]}\n",
			"authentication: {jwt: [" + issuer + "}]}\nwaive: {auth-flag-changed: sign-on}\n", "Sign-on, [https://sso.example.test].claimValidationRules: set -> gone"},

		{"", "", unchecked, "TLS check of registry r.example.test: on -> off"},
		{"", unchecked, nothing, ""},
		{"", mirror("'https://m.example.test'"), mirror("'http://m.example.test'"), "TLS check of registry m.example.test: on -> off"},
		{"", mirror("'https://m.example.test'"), nothing, "Registries, mirrors: set -> gone"},
		{"", mirror("'https://m.example.test'"), mirror("'https://n.example.test', 'http://127.0.0.1:5000'"), ""},

		{"", "apiServer:\n  args:\n    max-requests-inflight: 800\n", "apiServer:\n  args:\n    max-requests-inflight: 80", "The file's last value"},
		{"", "apiServer:\n  args:\n    max-requests-inflight: 800\n", "apiServer:\n  args:\n    max-requests-inflight: 80\n", ""},
		{"", "apiServer:\n  args:\n    max-requests-inflight: 800\n", "apiServer:\n  args:\n    max-requests-inflight: 900", ""},
		{"", "registries:\n  configs:\n    r:\n      auth:\n        username: u\n        password: hunter22\n", "registries:\n  configs:\n    r:\n      auth:\n        username: u\n        password: hunt", "The file's last value"},
	} {
		planned := planOver(t, c.config, c.before, c.after)
		errs := planned.Findings.With(finding.Error)
		if got := lossesOf(planned); !strings.HasPrefix(got, c.want) || (got == "") != (c.want == "") || (len(errs) == 0) != (c.want == "") || errs.HasFaults() {
			t.Errorf("%s\n->\n%s\nloses %q, want %q; errors: %v", c.before, c.after, got, c.want, errs)
		}
	}
}

func TestAnEntryUnderAcceptCoversOneLossOnce(t *testing.T) {
	const baseline = "podSecurity: {enforce: baseline}\n"
	accept := func(planned *plan.Plan, reason string) string {
		return fmt.Sprintf("accept: {%s: %s}\n", planned.Losses()[0], reason)
	}
	lowering := planOver(t, "", restricted+audited, baseline+audited)
	entry := accept(lowering, "ticket 1")
	for name, c := range map[string]struct {
		config, before, after string
		isRefused             bool
	}{
		"that loss":                     {"", restricted + audited, baseline + audited + entry, false},
		"that loss, against the base":   {cis, audited, baseline + audited + entry, false},
		"another loss beside it":        {"", restricted + audited, baseline + entry, true},
		"a deeper loss":                 {"", restricted + audited, audited + entry, true},
		"the same loss, later":          {"", restricted + entry, baseline + entry, true},
		"the same loss, and a new word": {"", restricted + entry, baseline + accept(lowering, "ticket 2"), false},
	} {
		if found := planOver(t, c.config, c.before, c.after).Findings; found.HasErrors() != c.isRefused {
			t.Errorf("%s: %v", name, found)
		}
	}
}

func TestALossThatAnOlderCodeHoldsIsReportedOnce(t *testing.T) {
	errs := planOver(t, "", "", args("anonymous-auth: 'true'")).Findings.With(finding.Error)
	if len(errs) != 1 || errs[0].Code != finding.AuthFlagChanged || !strings.Contains(errs[0].Fix, "accept: {flag-") {
		t.Error(errs)
	}
}

func TestNoEntryUnderAcceptLetsAFatalFlagThrough(t *testing.T) {
	before, after := args("runtime-config: [a.b/v1alpha1=true, c.d/v1alpha1=true]"), args("runtime-config: api/all=false")
	entry := fmt.Sprintf("accept: {%s: meant}\n", planOver(t, "", before, after).Losses()[0])
	if found := planOver(t, "", before, after+entry).Findings; !found.With(finding.Error).Has(finding.FlagRefused) {
		t.Error(found)
	}
}
