package scenario_test

import (
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	// registryRule stands for Kyverno or Gatekeeper: it wants the company's images, a label, and no privileged pod.
	registryRule = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: house-rules}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]},
  matchConditions: [{name: not-kubelets, expression: "!request.userInfo.username.startsWith('system:node:')"}],
  validations: [
    {expression: "object.spec.containers.all(c, c.image.startsWith('registry.example.test/'))"},
    {expression: "has(object.metadata.labels) && 'team' in object.metadata.labels"},
    {expression: "object.spec.containers.all(c, !c.?securityContext.?privileged.orValue(false))"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: house-rules}, spec: {policyName: house-rules, validationActions: [Deny]}}
`
	// labelRule refuses every pod in a namespace that has one label, which a change with no restart can bring.
	labelRule = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: sealed}, spec: {
  matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}],
    namespaceSelector: {matchLabels: {pod-security.kubernetes.io/audit: baseline}}},
  validations: [{expression: "false"}]}}
---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: sealed}, spec: {policyName: sealed, validationActions: [Deny]}}
`
	deadWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: sidecars}, webhooks: [{
  name: sidecars.example.test, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1/"},
  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}]}]}
`
	deadBackend = `{apiVersion: v1, kind: Config, current-context: a, contexts: [{name: a, context: {cluster: a, user: a}}],
  clusters: [{name: a, cluster: {server: "https://127.0.0.1:2/"}}], users: [{name: a, user: {}}]}
`
	testPod = "proof:\n  image: registry.example.test/pause:1\n  labels: {team: platform}\n  resources: {requests: {cpu: 10m}}\n"
)

func TestNoEvidenceNoClaim(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Files: map[string]string{
		"/root/rule.yaml": registryRule, "/root/label-rule.yaml": labelRule, "/root/webhook.yaml": deadWebhook, "/etc/hooks/backend": deadBackend,
	}})
	const policy = "podSecurity: {enforce: baseline}\nnamespaces:\n  test: {podSecurity: restricted, nodeSelector: env=test}\n"
	const proofMetric = "curl -s 127.0.0.1:9847/metrics | grep -x 'rke2_steward_proof{result="
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace test; kubectl apply -f /root/rule.yaml")
		n.eventually("kubectl run web --image=web --dry-run=server 2>&1 | grep house-rules")
	})

	l.story("a change whose test pods are refused goes live unproven, and frees the lock", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", policy)
		const cause = `ValidatingAdmissionPolicy "house-rules" refuses the test pod`
		contains(t, n.sh("rke2-steward apply -f /root/draft.yaml"), "is live, but not proven: "+cause)
		contains(t, n.exits(1, "rke2-steward status --verify"), "could not be verified", "inconclusive: "+cause)
		contains(t, n.exits(1, "rke2-steward status --verify -o json"), `"verified": false`, `"verdict": "inconclusive"`)
		lacks(t, n.await("live", "proof-inconclusive").raw, `"proven"`)
		contains(t, n.sh("rke2-steward history"), "live (unproven)")
		contains(t, n.sh("rke2-steward status --cluster"), "but not proven", "The lock is free")
		n.eventually(proofMetric + `"inconclusive"} 1'`)
	})
	l.story("a dead image backend behind that rule is still found, and blamed", func(l lab) {
		n := l.server(1)
		n.needsPolicy(policy)
		n.save(policy + "admission:\n  configure:\n    ImagePolicyWebhook: {imagePolicy: {kubeConfigFile: /etc/hooks/backend, retryBackoff: 1, defaultAllow: false}}\n")
		n.await("held", "refused for another reason than before the change", "127.0.0.1:2")
	})
	l.story("a test pod that meets the rule, and a quota, gives a real proof with no restart", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(policy)
		invocation := n.invocation()
		n.sh("kubectl create quota cpu -n test --hard=requests.cpu=1")
		n.save(policy + strings.Replace(testPod, "  resources: {requests: {cpu: 10m}}\n", "", 1))
		n.eventually(`rke2-steward status --verify | grep 'ResourceQuota "cpu" refuses the test pod'`)
		n.save(policy + testPod)
		lacks(t, n.await("live", `"proven"`).raw, "proof-inconclusive")
		contains(t, n.sh("rke2-steward status --verify"), `a baseline pod in "test" is refused under restricted:latest`, "is verified")
		n.eventually(proofMetric + `"passed"} 1'`)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.story("a webhook that goes down in mid-change is not blamed on the policy", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(policy + testPod)
		restarts := n.restarts()
		n.freezeAt("restarting", func() { n.save(policy + testPod + "apiServer: {args: {event-ttl: 2h}}\n") })
		n.sh("kubectl apply -f /root/webhook.yaml; systemctl kill -s CONT rke2-steward")
		equal(t, "the outcome", n.await("live", "sidecars.example.test", "cannot be reached").Last.Outcome, "live")
		equal(t, "restarts", n.restarts(), restarts+1)
		n.eventually("rke2-steward status --cluster | grep 'The lock is free'")

		n.sh("kubectl delete -f /root/webhook.yaml")
		n.eventually("rke2-steward status --verify")
	})
	l.story("a change with no restart is proven, and taken back if pods are newly refused", func(l lab) {
		t, n := l.t, l.server(1)
		live := policy + testPod + "apiServer: {args: {event-ttl: 2h}}\n"
		n.needsPolicy(live)
		invocation := n.invocation()
		n.sh("kubectl create namespace vault; kubectl apply -f /root/label-rule.yaml")
		withVault := func(levels string) string {
			return strings.Replace(live, "namespaces:\n", "namespaces:\n  vault: {podSecurity: {"+levels+"}}\n", 1)
		}

		n.write("/root/draft.yaml", withVault("enforce: restricted"))
		contains(t, n.sh("rke2-steward apply -f /root/draft.yaml"), "test pods are treated as they should be", "is live.")

		n.write("/root/draft.yaml", withVault("enforce: restricted, audit: baseline"))
		contains(t, n.exits(1, "rke2-steward apply -f /root/draft.yaml"), `in "vault", admitted before the change, is refused`, "sealed")
		n.await("held", "sealed")
		labels := n.sh("kubectl get namespace vault -o jsonpath='{.metadata.labels}'")
		equal(t, "the labels", labels, `{"kubernetes.io/metadata.name":"vault","pod-security.kubernetes.io/enforce":"restricted","`+readyLabel+`":"true"}`)
		n.eventually("rke2-steward status --cluster | grep 'The lock is free'")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
}
