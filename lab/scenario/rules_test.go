package scenario_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// ownRule is a policy with one rule, named mine. more has further lines of that rule.
func ownRule(group, operation, resource, expression string, more ...string) string {
	return fmt.Sprintf(`admission:
  policies:
    mine:
      matchConstraints:
        resourceRules: [{apiGroups: [%q], apiVersions: ["*"], operations: [%s], resources: [%s]}]
      validations: [{expression: %q}]
      %s
`, group, operation, resource, expression, strings.Join(more, "\n      "))
}

const (
	newTeams     = "namespaces: {team-*: {podSecurity: restricted}}\n"
	onlyInApp    = `matchConditions: [{name: app, expression: "request.namespace == 'app'"}]`
	ruleVersions = "for kind in policy policybinding; do kubectl get validatingadmission$kind -o jsonpath='{.items[*].metadata.uid} {.items[*].metadata.generation} '; done"
	theirPolicy  = `---
{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: rke2-steward-rule-theirs}, spec: {
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}, validations: [{expression: "true"}]}}`
)

var refusesLeases = ownRule("coordination.k8s.io", "UPDATE", "leases", "false")

func TestOwnRules(t *testing.T) { ownRules(up(t, rig.Options{Servers: 1})) }
func TestOwnRulesOnTheirFirstRelease(t *testing.T) {
	ownRules(up(t, rig.Options{Servers: 1, Kubernetes: "1.30"}))
}

func ownRules(l lab) {
	l.setUp(func(l lab) {
		n := l.server(1)
		n.write("/root/theirs.yaml", theirPolicy)
		n.sh(`kubectl create -f /root/theirs.yaml; kubectl create namespace app; kubectl create deployment web -n app --image=nginx
			kubectl create cronjob nightly -n app --image=registry.example.test/nightly:1 --schedule='0 0 29 2 *'`)
		n.eventually("kubectl get pods -n app | grep web-; kubectl get pods -n kube-system | grep etcd-")
		n.await("no-policy")
	})
	l.story("a bad rule is stopped with the cluster untouched", badRulesAreStopped)
	l.story("a rule that the checker only dislikes is let through", func(l lab) {
		n := l.server(1)
		for _, rule := range []string{
			ownRule("", "CREATE", "pods", "object.spec.containers.all(c, !has(c.resources.limits))", onlyInApp),
			ownRule("", "CREATE", "pods", "!has(object.spec.initContainers) || size(object.spec.containers + object.spec.initContainers) < 9"),
			ownRule("*", "CREATE", "pods, deployments", "object.kind == 'Pod' ? size(object.spec.containers) > 0 : object.spec.replicas < 9"),
			ownRule("coordination.k8s.io", "UPDATE", "leases", "false", "action: warn"),
			newTeams + ownRule("", "CREATE, UPDATE", "namespaces", "'owner' in object.metadata.labels"),
		} {
			n.write("/root/draft.yaml", rule)
			contains(l.t, n.sh("rke2-steward plan -f /root/draft.yaml"), "Rehearsal passed")
		}
	})
	l.story("the guide", followRulesGuide)
	l.story("a rule that gets past the twin is taken back", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", refusesLeases+twinWaived)
		contains(t, n.exits(1, "rke2-steward apply --accept -f /root/draft.yaml 2>&1"), "the rule mine refuses", "rolled back")
		lacks(t, n.sh(ourRules), "rule-mine")
		n.await("held")
	})
	l.story("a rule follows a restart, and release takes only the steward's", func(l lab) {
		t, n := l.t, l.server(1)
		n.write("/root/draft.yaml", "podSecurity: {warn: baseline}\n"+newTeams+ownRule("", "CREATE", "pods", "false", onlyInApp))
		n.sh("kubectl create namespace team-a; rke2-steward apply --accept -f /root/draft.yaml")
		contains(t, n.exits(1, "kubectl run x -n app --image=x --dry-run=server 2>&1"), "rke2-steward-rule-mine")
		contains(t, n.sh("rke2-steward status --verify"), `a team's loosening of namespace "team-x" is refused`, `a pod in a new namespace "team-x" is refused`)
		n.sh("rke2-steward release")
		equal(t, "what is left", n.sh(ourRules), "validatingadmissionpolicy.admissionregistration.k8s.io/rke2-steward-rule-theirs\n")
		equal(t, "team-a", n.fieldsOf("team-a"), `{"kubernetes.io/metadata.name":"team-a"} `)
	})
}

func badRulesAreStopped(l lab) {
	t, n := l.t, l.server(1)
	before := n.sh(ruleVersions)
	for rule, words := range map[string]string{
		ownRule("", "CREATE", "pods", "!has(object.spec.hostNetwrk)", onlyInApp):                                     "has a mistake in validations[0]: undefined field 'hostNetwrk'",
		ownRule("", "CREATE", "services", "variables.a == 1", "variables: [{name: a, expression: object.spec.typ}]"): "has a mistake in variables[0]: undefined field 'typ'",
		ownRule("apps", "CREATE", "statefulsets", "object.spec.replicas > '1'"):                                      "no matching overload",
		ownRule("", "CREATE", "pods", "object.spec.("):                                                               "is not valid: validations[0].expression: Syntax error",
		refusesLeases: "refuses the steward's update of its Lease",
		ownRule("coordination.k8s.io", "UPDATE", "leases", "request.namespace == 'kube-system'"):                                          "refuses a kubelet's renewal of its Lease",
		ownRule("", "UPDATE", "nodes/status", "false"):                                                                                    "refuses a kubelet's update of its Node's status",
		ownRule("", "DELETE", "pods", "false"):                                                                                            "refuses a kubelet's removal of a pod",
		ownRule("", "CREATE", "pods/binding", "false"):                                                                                    "refuses the scheduler's binding",
		ownRule("", "CREATE", "pods", "!has(object.spec.hostNetwork)"):                                                                    "in kube-system, which is part of the system",
		ownRule("", "UPDATE", "pods", "false", onlyInApp):                                                                                 "Deployment/web would be refused by the rule mine",
		ownRule("batch", "CREATE", "cronjobs", "false"):                                                                                   "CronJob/nightly would be refused by the rule mine",
		"namespaces: {app: {podSecurity: {warn: baseline}}}\n" + ownRule("", "UPDATE", "namespaces", "'owner' in object.metadata.labels"): "refuses the steward's labelling of namespace app",
		newTeams + ownRule("", "UPDATE", "namespaces", "object.metadata.labels == oldObject.metadata.labels"):                             "refuses the steward's labelling of namespace team-x",
		newTeams + ownRule("", "UPDATE", "namespaces", "!('rke2-steward/ready' in object.metadata.labels)"):                               "refuses the steward's labelling of namespace team-x",
	} {
		n.write("/root/draft.yaml", rule)
		contains(t, n.exits(1, "rke2-steward apply -f /root/draft.yaml 2>&1"), "/root/draft.yaml:", words)
	}
	n.save(refusesLeases)
	n.await("refused", "refuses the steward's update of its Lease")
	n.sh("rm " + policyPath)
	equal(t, "the rules' versions", n.sh(ruleVersions), before)
}

func followRulesGuide(l lab) {
	t, n := l.t, l.server(1)
	policy := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readFile(t, "../../docs/guides/rules.md"))[1]
	n.write("/root/draft.yaml", policy)
	contains(t, n.exits(1, "rke2-steward plan -f /root/draft.yaml"), "Deployment/web would be refused: the image docker.io/library/nginx is not under images.allow")
	n.sh("rke2-steward apply --accept -f /root/draft.yaml")
	contains(t, n.sh("rke2-steward status --verify"), "a pod with an image from another registry is refused", "a pod with the tag latest is refused", "is verified")

	tenant := n.tenant()
	_, answer, err := tenant.Send(http.MethodPost, "/api/v1/namespaces?dryRun=All", `{"metadata": {"name": "nobodys"}}`)
	must(t, err)
	contains(t, answer, "a namespace needs the label owner")
	n.sh("kubectl label pod -n app -l app=web still=editable")

	n.write("/root/draft.yaml", strings.Replace(policy, "[registry.example.test]", "[registry.example.test, docker.io/library/redis, docker.io/team/, quay.io:8443/a.b]", 1))
	n.sh("rke2-steward apply --accept -f /root/draft.yaml; kubectl create serviceaccount helm-chart -n app")
	const foreign, unpinned, ours = "is not from an allowed place", "has the tag latest", "registry.example.test/a:1"
	isJudged := func(namespace, metadata, spec, refusal string) {
		t.Helper()
		code, answer, err := tenant.Send(http.MethodPost, "/api/v1/namespaces/"+namespace+"/pods?dryRun=All", `{"metadata": {"name": "x"`+metadata+`}, "spec": {`+spec+`}}`)
		must(t, err)
		if (code == http.StatusCreated) != (refusal == "") || !strings.Contains(answer, refusal) {
			t.Errorf("%s in %s: want %q, got %d: %s", spec, namespace, refusal, code, answer)
		}
	}
	runs := func(image string) string { return fmt.Sprintf(`"containers": [{"name": "c", "image": %q}]`, image) }
	for image, refusal := range map[string]string{
		ours: "", "redis:7": "", "docker.io/redis:7": "", "index.docker.io/library/redis:7": "", "team/a:1": "", "quay.io:8443/a.b/c:1": "",
		"registry.example.test/a:latest@sha256:" + strings.Repeat("0", 64): "",
		"registry.example.test/a": unpinned, "redis:latest": unpinned, "quay.io:8443/a.b/c": unpinned,
		"registry.example.test.evil.test/a:1": foreign, "registry.example.test:5000/a:1": foreign, "registry.example.test:1": foreign,
		"redis-evil:7": foreign, "team:1": foreign, "teams/a:1": foreign, "quay.io:8443/aXb/c:1": foreign, "localhost/team/a:1": foreign,
	} {
		isJudged("app", "", runs(image), refusal)
	}
	isJudged("app", "", runs(ours)+`, "initContainers": [{"name": "i", "image": "evil:1"}]`, foreign)
	isJudged("kube-system", "", runs("evil"), "")
	running := strings.Fields(n.sh("kubectl get pods -n app -o name"))[0]
	contains(t, n.exits(1, "kubectl debug -n app "+running+" --image=evil:1 2>&1"), foreign)

	const helmLabel = `, "labels": {"helmcharts.helm.cattle.io/chart": "chart"}`
	helmJob := runs("rancher/klipper-helm:v0") + `, "serviceAccountName": "helm-chart"`
	isJudged("app", helmLabel, helmJob, foreign)
	n.sh("kubectl create clusterrolebinding helm-app-chart --clusterrole=cluster-admin --serviceaccount=app:helm-chart")
	n.eventually("kubectl auth can-i '*' '*' --as=system:serviceaccount:app:helm-chart")
	isJudged("app", helmLabel, helmJob, "")

	n.sh("rke2-steward rollback")
	isJudged("app", "", runs("redis:7"), foreign)
}

func TestServersDoNotFightOverRules(t *testing.T) {
	l := up(t, rig.Options{Servers: 3})
	all, first := l.servers(3), l.server(1)
	policyOf := func(limit int, level string) string {
		return fmt.Sprintf("namespaces: {team-*: {podSecurity: %s}}\n", level) + ownRule("apps", "CREATE", "deployments", fmt.Sprint("object.spec.replicas < ", limit)) +
			"waive: {servers-differ: a test}\n"
	}
	// comesToRest has every daemon take two more looks, which must write nothing.
	comesToRest := func() string {
		first.exits(3, "rke2-steward status --cluster --wait --timeout 15s")
		before := first.sh(ruleVersions)
		first.exits(3, "rke2-steward status --cluster --wait --timeout 10s")
		equal(t, "the rules' versions", first.sh(ruleVersions), before)
		return before
	}
	// accept does not wait for the other servers. A daemon that is at work may keep a command from its turn.
	accept := func(n node, policy string) {
		n.save(policy)
		n.eventually("rke2-steward apply --accept --timeout 1s || true; rke2-steward status | grep -E '^State +(live|waiting: objects)'")
	}
	var agreed string
	l.step("all have one policy", func() {
		all.save(policyOf(5, "baseline"))
		first.sh("rke2-steward status --cluster --wait")
		equal(t, "objects", strings.Count(first.sh(ourRules), "\n"), 6)
		agreed = first.sh(ruleVersions)
	})
	l.step("each has another", func() {
		for i, n := range all[:2] {
			accept(n, policyOf(6+i, "restricted"))
		}
		equal(t, "the rules' versions", comesToRest(), agreed)
		first.sh("kubectl create namespace team-a")
		first.awaitReady("team-a")
	})
	l.step("the rules are deleted meanwhile", func() {
		first.sh("kubectl delete validatingadmissionpolicybinding,validatingadmissionpolicy --all")
		first.eventually("[ $( " + ourRules + " | wc -l) = 6 ]")
		comesToRest()
	})
	l.step("all have one policy again", func() {
		for _, n := range all {
			accept(n, policyOf(7, "restricted"))
		}
		first.sh("rke2-steward status --cluster --wait")
		contains(t, first.sh("kubectl get validatingadmissionpolicy rke2-steward-rule-mine -o yaml"), "replicas < 7")
		for _, n := range all {
			n.sh("rke2-steward status --verify")
		}
	})
	l.step("the hold goes with the last steward", func() {
		for _, n := range all {
			contains(t, first.sh(ourRules), holdRule)
			n.sh("dpkg -r rke2-steward")
		}
		lacks(t, first.sh(ourRules), holdRule)
	})
}
