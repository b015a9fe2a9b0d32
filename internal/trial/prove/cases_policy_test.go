package prove

import (
	"net/http"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func levels(enforce, warn, audited string) admission.Security {
	return admission.Security{Levels: map[string]admission.Level{
		admission.Enforce: {Name: enforce, Version: "latest"},
		admission.Warn:    {Name: warn, Version: "latest"},
		admission.Audit:   {Name: audited, Version: "latest"},
	}}
}

func enforcesBaseline(f *fake) {
	f.Expect.AdmissionFile = admissionFile
	f.Expect.Security = levels("baseline", "restricted", "privileged")
	f.api.security = f.Expect.Security
}

func serverHas(security admission.Security) func(*fake) {
	return func(f *fake) { f.api.security = security }
}

func refusesPods(words string) func(*fake) {
	return func(f *fake) { f.api.refuse = func(*corev1.Pod) string { return words } }
}

func changesPods(change func(*corev1.Pod)) func(*fake) {
	return func(f *fake) { f.api.mutate = change }
}

func admittedBefore(f *fake) { f.Before.Admitted = []string{"default/restricted"} }

func exemptsTheSteward(f *fake) {
	f.Expect.Security.Exempt = map[string][]string{"usernames": {steward}}
	f.api.security = f.Expect.Security
}

func expectsSelector(f *fake) {
	f.Expect.Selects = true
	f.Expect.Selectors.Default = "env=x"
}

func expectsWhitelist(f *fake) {
	f.Cluster.Namespaces["team"] = kube.Namespace{Name: "team"}
	f.Expect.Selectors.Whitelists = map[string]string{"team": "env=x"}
}

func keepsToWhitelist(f *fake) {
	f.api.refuse = func(pod *corev1.Pod) string {
		if len(pod.Spec.NodeSelector) > 0 {
			return "pod node label selector labels conflict with its namespace whitelist"
		}
		return ""
	}
}

func expectsPulls(f *fake) { f.Expect.PullsAlways = true }

func teamObjects(level string) *deploy.Objects {
	return &deploy.Objects{Namespaces: map[string]deploy.Fields{"team": {psa.EnforceLevelLabel: level}}}
}

// hasPrivilegedTeam gives the cluster a namespace that the steward has labelled.
func hasPrivilegedTeam(f *fake) {
	fields := teamObjects("privileged").For("team")
	f.Cluster.Namespaces["team"] = kube.Namespace{Name: "team", Fields: fields, Owned: fields}
}

var admissionCases = map[string]exerciseCases{
	"admits-pods": {rke2.Server, enforcesBaseline, []trialCase{
		{"they are admitted", asItIs, Passed, ""},
		{"a webhook refuses them", refusesPods(byWebhook), Inconclusive, `webhook "kyverno.test" refuses the test pod`},
		{"a webhook hangs", func(f *fake) { f.api.hangsOn = "/pods" }, Inconclusive, `a restricted pod in "default" gets none within 3s`},
		{"they are newly refused", then(admittedBefore, refusesPods("bad selector")), Wrong, "admitted before the change, is refused: bad selector"},
	}},
	"namespaces-match": {rke2.Server, hasPrivilegedTeam, []trialCase{
		{"they match", func(f *fake) { f.Objects = teamObjects("privileged") }, Passed, "have the policy's labels and annotations"},
		{"a change is under way", asItIs, Passed, ""},
		{"a label differs", func(f *fake) { f.Objects = teamObjects("baseline") }, Wrong, "namespace team "},
	}},
	"admission-behaves": {rke2.Server, enforcesBaseline, []trialCase{
		{"the level is enforced", asItIs, Passed, `a privileged pod in "default" is refused under baseline:latest`},
		{"a label lifts the level", hasPrivilegedTeam, Passed, `a privileged pod in "team" is admitted`},
		{"a namespace has lost its label on the way back", func(f *fake) {
			f.Cluster.Namespaces["team"] = kube.Namespace{Name: "team"}
			f.Undoing, f.Before.Admitted = true, []string{"team/restricted"}
		}, Passed, `a privileged pod in "team" is refused under baseline:latest`},
		{"there is no admission file", func(f *fake) { f.Expect.AdmissionFile = "" }, Passed, ""},
		{"the selector is given", then(expectsSelector, changesPods(func(pod *corev1.Pod) {
			pod.Spec.NodeSelector = map[string]string{"env": "x"}
		})), Passed, `a pod in "default" is given env=x`},
		{"the whitelist holds", then(expectsWhitelist, keepsToWhitelist), Passed, `a pod in "team" is refused a selector outside its whitelist`},
		{"images are pulled", then(expectsPulls, changesPods(func(pod *corev1.Pod) {
			pod.Spec.Containers[0].ImagePullPolicy = corev1.PullAlways
		})), Passed, "a pod is made to pull its image"},

		{"nothing is enforced", serverHas(levels("privileged", "restricted", "privileged")), Wrong, `a privileged pod in "default" is admitted, and baseline:latest should refuse it`},
		{"too much is enforced", serverHas(levels("restricted", "restricted", "privileged")), Wrong, `a baseline pod in "default" is refused, and not as the policy says`},
		{"there is no warning", serverHas(levels("baseline", "privileged", "privileged")), Wrong, "draws no warning under restricted:latest"},
		{"the selector is not given", expectsSelector, Wrong, `is given the node selector "", not env=x`},
		{"the whitelist does not hold", expectsWhitelist, Wrong, "is admitted with a selector outside its whitelist"},
		{"images are not pulled", expectsPulls, Wrong, "is not made to pull its image"},
		{"a wrong answer comes before a missing one", then(expectsPulls, func(f *fake) { f.api.downOn = "/kube-system/pods" }), Wrong, "is not made to pull its image"},
		{"the server goes away", func(f *fake) { f.api.downOn = "/pods" }, Pending, "shutting down"},

		{"a webhook refuses the pods", refusesPods(byWebhook), Inconclusive, `webhook "kyverno.test" refuses the test pod`},
		{"the steward is exempt", exemptsTheSteward, Inconclusive, "Pod Security exempts " + steward},
		{"the answers are slow", func(f *fake) { f.api.podTakes = 8 * time.Second }, Inconclusive, "the test pods are answered too slowly"},
		{"no namespace is plain", func(f *fake) { delete(f.Cluster.Namespaces, "default") }, Inconclusive, "no namespace has only the cluster's defaults"},
	}},
}

const (
	issuerURL     = "https://issuer.test"
	oneIssuer     = "jwt: [{issuer: {url: '" + issuerURL + "', audiences: [k8s]}}]"
	badSignature  = "failed to verify id token signature"
	noKeys        = "oidc: verify token: fetching keys: dial tcp: connection refused"
	notDiscovered = "oidc: authenticator not initialized"
	cannotReach   = "for " + issuerURL + ", the issuer cannot be reached"
)

func hasIssuer(f *fake) {
	f.brings(authenticationFile, oneIssuer)
	f.api.review.Error = badSignature
}

func reviewSays(words string) func(*fake) { return func(f *fake) { f.api.review.Error = words } }

func hadIssuer(config string) func(*fake) {
	return func(f *fake) { f.changes().From.Files[authenticationFile] = []byte(config) }
}

func logsWrongCA(f *fake) {
	f.logs(rke2.KubeAPIServer, `oidc authenticator: initializing plugin: Get "`+issuerURL+`/.well-known/openid-configuration": x509: unknown authority`)
}

func noChange(f *fake) { f.State.Journal = nil }

func onDemand(f *fake) { f.OnDemand = true }

func withoutFile(name string) func(*fake) {
	return func(f *fake) { delete(f.files, revision.Path(name)) }
}

func anonymousAuth(value string) func(*fake) {
	return then(withoutFile(authenticationFile), onDemand, startedWith(rke2.KubeAPIServer, "--anonymous-auth="+value))
}

var signOnCases = map[string]exerciseCases{
	"refuses-anonymous": {rke2.Server, hasIssuer, []trialCase{
		{"it gets 401", asItIs, Passed, "an anonymous request is refused with 401"},
		{"it is let in", func(f *fake) { f.api.anonymous = http.StatusOK }, Wrong, "is not refused with 401, and gets: success"},
		{"it gets 403", func(f *fake) { f.api.anonymous = http.StatusForbidden }, Wrong, "is not refused with 401, and gets: 403"},
		{"the server goes away", func(f *fake) { f.api.downOn = "/version" }, Pending, "shutting down"},
		{"the policy has no such section", withoutFile(authenticationFile), Passed, ""},
		{"a person asks, and the flag is False", anonymousAuth("False"), Passed, "is refused with 401"},
		{"a person asks, and the flag is 0", anonymousAuth("0"), Passed, "is refused with 401"},
		{"a person asks, and the flag is True", anonymousAuth("True"), Passed, "the API server is not told to refuse them all"},
	}},
	"issuers-work": {rke2.Server, hasIssuer, []trialCase{
		{"only the signature fails", asItIs, Passed, "reaches and trusts " + issuerURL + `, and takes the audience "k8s"`},
		{"the policy has no such section", withoutFile(authenticationFile), Passed, "single sign-on, since the policy has no authentication section"},

		{"a new issuer is down", reviewSays(noKeys), Wrong, cannotReach},
		{"a new issuer hangs", func(f *fake) { f.api.hangsOn = "/tokenreviews" }, Wrong, "no answer to a token within 5s"},
		{"an issuer with a new CA is down", then(reviewSays(noKeys), hadIssuer(strings.Replace(oneIssuer, "audiences", "certificateAuthority: old, audiences", 1))), Wrong, cannotReach},
		{"a person asks", then(reviewSays(noKeys), noChange, onDemand), Wrong, cannotReach},
		{"discovery has failed", then(reviewSays(notDiscovered), logsWrongCA), Wrong, "the issuer's certificate is not trusted"},
		{"discovery has had its time", then(reviewSays(notDiscovered), func(f *fake) { f.runs(rke2.KubeAPIServer, f.ago(60)) }), Wrong, "cannot read the issuer's discovery document"},
		{"discovery is under way", reviewSays(notDiscovered), Pending, "the API server is still looking up " + issuerURL},

		{"an earlier issuer is down", then(reviewSays(noKeys), hadIssuer(oneIssuer)), Inconclusive, cannotReach},
		{"RKE2 has only started", then(reviewSays(noKeys), noChange), Inconclusive, cannotReach},
		{"it is the way back", then(reviewSays(noKeys), func(f *fake) { f.changes().Failure = "it failed" }), Inconclusive, cannotReach},
		{"it is a person's way back", then(reviewSays(noKeys), func(f *fake) { f.changes().Kind = store.Rollback }), Inconclusive, cannotReach},
		{"it is the first start", then(reviewSays(noKeys), func(f *fake) { f.changes().By = store.FirstStart }), Inconclusive, cannotReach},
		{"the review fails", func(f *fake) { f.api.downOn = "/tokenreviews" }, Inconclusive, "shutting down"},
		{"the false token logs in", func(f *fake) { f.api.review.Authenticated = true }, Inconclusive, "some other authenticator takes a token"},
	}},
}

const (
	allAtMetadata = "rules: [{level: Metadata}]"
	operatorsFile = "/etc/audit-policy.yaml"
)

func auditsAtMetadata(f *fake) {
	f.brings(auditFile, allAtMetadata)
	f.start(rke2.KubeAPIServer, "--"+audit.FlagPolicyFile+"="+revision.Path(auditFile), "--"+audit.FlagPath+"="+auditLog)
	f.files[auditLog] = ""
	f.api.logLevel = audit.Metadata
}

func auditPolicyIs(rules string) func(*fake) { return func(f *fake) { f.brings(auditFile, rules) } }

// operatorAudits replaces the steward's audit policy by a file of the operator's.
func operatorAudits(rules string) func(*fake) {
	return func(f *fake) {
		delete(f.files, revision.Path(auditFile))
		f.files[operatorsFile] = rules
		f.config += "audit-policy-file: " + operatorsFile + "\n"
		f.start(rke2.KubeAPIServer, "--"+audit.FlagPolicyFile+"="+operatorsFile)
	}
}

// apiServerIsOld has the process start before any of the node's files was written.
func apiServerIsOld(f *fake) {
	f.runs(rke2.KubeAPIServer, f.ago(2*3600), f.manifests[rke2.KubeAPIServer]...)
}

func logsNothing(f *fake) { f.api.logLevel = "" }

func logIsGone(f *fake) { delete(f.files, auditLog) }

func diskIsFull(f *fake) { f.freeBytes = 0 }

func auditMode(mode string) func(*fake) {
	return startedWith(rke2.KubeAPIServer, "--"+audit.FlagMode+"="+mode)
}

func auditsRestricted(f *fake) {
	f.Expect.Security = levels("privileged", "privileged", "restricted")
	f.api.security = f.Expect.Security
}

const butReadyz = "rules: [{level: None, nonResourceURLs: ['*']}, {level: Metadata}]"

var auditCases = map[string]exerciseCases{
	"audits": {rke2.Server, auditsAtMetadata, []trialCase{
		{"the events are as the policy says", asItIs, Passed, "Secret with a random value is in the audit log at Metadata, and its value is not"},
		{"a request is rightly left out", then(auditPolicyIs(butReadyz), func(f *fake) { f.api.skipsReadyz = true }), Passed, "GET /readyz is not logged, as the audit policy says"},
		{"the log is the pod's", func(f *fake) {
			f.start(rke2.KubeAPIServer, "--"+audit.FlagPath+"="+audit.StandardOutput)
			f.logs(rke2.KubeAPIServer, "started")
			f.api.logFile = podLog(rke2.KubeAPIServer)
		}, Passed, "GET /readyz is in the audit log at Metadata"},
		{"a pod is marked", auditsRestricted, Passed, `a privileged pod in "default" is marked in the audit log under restricted:latest`},
		{"the policy would log a secret", then(auditPolicyIs("rules: [{level: Request}]"), func(f *fake) {
			f.api.logLevel = audit.WithRequest
			f.api.logsBodies = true
		}), Passed, "since the audit policy would put it in the log"},
		{"there is no log", startedWith(rke2.KubeAPIServer, "--"+audit.FlagPath+"="), Passed, "the API server writes no audit log on this node"},

		{"the operator audits", operatorAudits(allAtMetadata), Passed, ""},
		{"the operator audits, and asks", then(operatorAudits(allAtMetadata), onDemand), Passed, "a dry-run ClusterRole is in the audit log at Metadata"},
		{"the operator has edited the policy", then(operatorAudits(allAtMetadata), onDemand, apiServerIsOld), Passed, "is not known to be as the API server has loaded it"},
		{"the operator's log is gone", then(operatorAudits(allAtMetadata), onDemand, logIsGone), Passed, "auditing, and Pod Security's audit level: open "},
		{"the operator logs no test request", then(operatorAudits("rules: [{level: None}]"), onDemand), Passed, "auditing: the audit policy logs none"},

		{"the level is another", func(f *fake) { f.api.logLevel = audit.WithRequest }, Wrong, "GET /readyz is logged at Request, not Metadata"},
		{"a secret is logged", func(f *fake) { f.api.logsBodies = true }, Wrong, "the value of a dry-run Secret with a random value is there"},
		{"too much is logged", auditPolicyIs(butReadyz), Wrong, "GET /readyz is logged"},
		{"nothing is logged", logsNothing, Wrong, "audit events do not reach the log (GET /readyz is not in " + auditLog},
		{"the log is gone", logIsGone, Wrong, "audit events do not reach the log"},
		{"a pod is marked under another level", then(auditsRestricted, serverHas(levels("privileged", "privileged", "baseline"))), Wrong, "and not under restricted:latest"},

		{"nothing is logged, and no change is to blame", then(logsNothing, noChange), Inconclusive, "audit events do not reach the log"},
		{"the disk is full", then(logsNothing, diskIsFull), Inconclusive, "the disk of " + auditLog + " is full"},
		{"no rule matches", auditPolicyIs("rules: [{level: Metadata, users: [a]}]"), Inconclusive, "logs none of the steward's test requests"},
		{"events come in batches", then(logsNothing, auditMode("batch")), Inconclusive, "the audit log is written in batches"},
		{"events are not JSON", func(f *fake) { f.api.logsAsText = true }, Inconclusive, "the audit log is not in JSON"},
		{"a request gets no answer", func(f *fake) { f.api.downOn = "/secrets" }, Inconclusive, "a test request for the audit log gets no answer"},
		{"a pod is not marked", then(auditsRestricted, refusesPods(byWebhook)), Inconclusive, "Pod Security's audit level leaves no mark"},
	}},
}
