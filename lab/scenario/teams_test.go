package scenario_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const enforceLabel = "pod-security.kubernetes.io/enforce"

// teamsWorkloads are those that the guide speaks of. Only the first has a pod.
const teamsWorkloads = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: team-shop}, spec: {strategy: {type: Recreate}, selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {terminationGracePeriodSeconds: 0, containers: [{name: web, image: web}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: backup, namespace: team-storage}, spec: {schedule: "0 0 29 2 *", jobTemplate: {spec:
 {template: {spec: {restartPolicy: Never, volumes: [{name: disks, hostPath: {path: /}}], containers: [{name: c, image: c}]}}}}}}
`

// guideBlocks returns the policies and the commands of the guide, each in their order.
func guideBlocks(t testing.TB) (policies, commands []string) {
	for _, block := range regexp.MustCompile("(?s)```(yaml|sh)\n(.*?)```").FindAllStringSubmatch(readFile(t, "../../docs/guides/restricted.md"), -1) {
		if block[1] == "yaml" {
			policies = append(policies, block[2])
		} else {
			commands = append(commands, "cd /root; "+block[2])
		}
	}
	if len(policies) != 3 || len(commands) != 6 {
		t.Fatalf("the guide has %d policies and %d commands, which is not what this test follows", len(policies), len(commands))
	}
	return policies, commands
}

type setting struct{ Level, Selector, Source, Entry, Manager string }

type namespaceRow struct {
	Enforce, Audit, Warn, NodeSelector setting
	Loosened                           bool
	Passes                             struct{ Level, Because string }
}

func (n node) namespace(name string) namespaceRow {
	n.t.Helper()
	var report struct{ Namespaces []namespaceRow }
	must(n.t, json.Unmarshal([]byte(n.sh("rke2-steward namespaces -o json "+name)), &report))
	return report.Namespaces[0]
}

// comesToRefuse waits until a privileged pod is refused in a namespace, under a level.
func (n node) comesToRefuse(namespace, level string) {
	n.t.Helper()
	n.until(func() error {
		_, err := offer(n.api, namespace, true)
		if errors.Is(err, errRefused) && strings.Contains(err.Error(), level+":latest") {
			return nil
		}
		return errors.Join(fmt.Errorf("%s does not enforce %s", namespace, level), err)
	})
}

func (n node) label(namespace, label string) {
	n.t.Helper()
	n.sh("kubectl label --overwrite namespace " + namespace + " " + label)
}

func (n node) fieldsOf(namespace string) string {
	return n.sh("kubectl get namespace " + namespace + " -o jsonpath='{.metadata.labels} {.metadata.annotations}'")
}

func (n node) restoresIn(namespace string) int {
	return strings.Count(n.sh("kubectl get events -n "+namespace), "NamespaceRestored")
}

func TestManyTeams(t *testing.T) {
	l := up(t, rig.Options{Servers: 1})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace team-shop; kubectl create namespace team-storage; kubectl create namespace outside")
	})
	l.story("the guide", followGuide)
	policies, _ := guideBlocks(t)
	guidesLastPolicy := policies[2]

	const metrics = "curl -s 127.0.0.1:9847/metrics"
	l.story("a loosened label comes back, with an Event that says who did it", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(guidesLastPolicy)
		for i, edit := range []string{enforceLabel + "=privileged", enforceLabel + "-", enforceLabel + "-version=v1.0"} {
			namespace := fmt.Sprint("team-", i)
			n.sh("kubectl create namespace " + namespace)
			n.awaitReady(namespace)
			before := n.fieldsOf(namespace)
			n.label(namespace, edit)
			n.eventually("kubectl get events -n " + namespace + " | grep NamespaceRestored")
			equal(t, "the fields after "+edit, n.fieldsOf(namespace), before)
		}
		contains(t, n.sh("kubectl get events -n team-0"), `which kubectl-label had set to "privileged"`)
		n.comesToRefuse("team-0", "restricted")
	})
	l.story("a loosened namespace outside the policy is reported, and left as it is", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(guidesLastPolicy)
		n.eventually(metrics + " | grep -x 'rke2_steward_loosened_namespaces 0'")
		n.label("outside", enforceLabel+"=privileged")
		n.await("live", "namespace-loosened", "namespace outside has enforce privileged", "kubectl-label")
		contains(t, n.sh("rke2-steward check"), "namespace-loosened", "privileged in outside")
		n.eventually(metrics + " | grep -x 'rke2_steward_loosened_namespaces 1'")
		lacks(t, n.sh(metrics), "outside", "team-")
		row := n.namespace("outside")
		equal(t, "enforce", row.Enforce, setting{Level: "privileged", Source: "label", Manager: "kubectl-label"})
		equal(t, "loosened", row.Loosened, true)
		equal(t, "kube-system", n.namespace("kube-system").Enforce, setting{Level: "privileged", Source: "exemption"})
	})
	l.story("removing the pattern removes only what the steward set", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsPolicy(guidesLastPolicy)
		n.label("team-shop", "pod-security.kubernetes.io/warn=restricted owner=shop")
		n.sh("kubectl annotate namespace team-shop scheduler.alpha.kubernetes.io/node-selector=env=shop")
		n.write("/root/own.yaml", "{apiVersion: v1, kind: Namespace, metadata: {name: team-own, labels: {"+enforceLabel+": restricted}}}")
		n.sh("kubectl create -f /root/own.yaml")
		n.eventually("kubectl get namespace team-own --show-labels | grep audit=restricted")
		n.save("podSecurity: {enforce: restricted}\nnamespaces: {team-storage: {podSecurity: privileged}}\nnamespaceDrift: restore\n")
		n.sh("rke2-steward status --cluster --wait")
		equal(t, "team-shop", n.fieldsOf("team-shop"), `{"kubernetes.io/metadata.name":"team-shop","owner":"shop","pod-security.kubernetes.io/warn":"restricted"} `+
			`{"scheduler.alpha.kubernetes.io/node-selector":"env=shop"}`)
		equal(t, "team-own", n.fieldsOf("team-own"), `{"kubernetes.io/metadata.name":"team-own","`+enforceLabel+`":"restricted"} `)
		equal(t, "restarts", n.restarts(), 1)
	})
}

func followGuide(l lab) {
	t, n := l.t, l.server(1)
	n.write("/root/workloads.yaml", teamsWorkloads)
	n.sh("kubectl apply -f /root/workloads.yaml")
	n.eventually("kubectl get pods -n team-shop | grep web-")
	policies, commands := guideBlocks(t)
	look, planWarning, install, fix, lookAgain, plan := commands[0], commands[1], commands[2], commands[3], commands[4], commands[5]
	invocation := n.invocation()

	l.step("the guide: see where you stand", func() {
		contains(t, n.sh(look), "baseline (Deployment/web)", "privileged (CronJob/backup)", "privileged (Pod/")
	})
	l.step("the guide: warn", func() {
		n.write("/root/draft.yaml", policies[0])
		contains(t, n.sh(planWarning), "namespace team-shop: Deployment/web would be flagged by warn and audit", "securityContext.runAsNonRoot=true",
			"namespace team-storage: CronJob/backup would be flagged", `volume "disks"`)
		n.sh(install)
		equal(t, "warn", n.namespace("team-shop").Warn, setting{Level: "restricted", Source: "policy", Entry: "team-*"})
		contains(t, n.sh("kubectl create deployment new -n team-shop --image=new --dry-run=server 2>&1"), "Warning: would violate", "created")
	})
	l.step("the guide: enforcing too early is held", func() {
		n.write("/root/draft.yaml", policies[1])
		contains(t, n.exits(1, "rke2-steward plan -f /root/draft.yaml"), "Deployment/web would be refused")
	})
	l.step("the guide: fix, and enforce", func() {
		contains(t, n.sh(lookAgain), "Deployment/web would be flagged", "securityContext.runAsNonRoot=true")
		n.sh(fix)
		n.eventuallyLacks(lookAgain, "Deployment/web")
		equal(t, "what team-shop passes", n.namespace("team-shop").Passes.Level, "restricted")
		n.sh(plan)
		n.sh(install)
		n.comesToRefuse("team-shop", "restricted")
		n.sh("kubectl create namespace team-new")
		n.comesToRefuse("team-new", "restricted")
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.step("the guide: make it the default, and every workload still gets its pods", func() {
		n.write("/root/draft.yaml", policies[2])
		n.sh(plan)
		n.sh(install)
		n.comesToRefuse("outside", "restricted")
		n.sh("kubectl scale deployment web -n team-shop --replicas=2; kubectl create job now -n team-storage --from=cronjob/backup")
		n.eventually("[ $(kubectl get pods -n team-shop -o name | wc -l) = 2 ] && kubectl get pods -n team-storage | grep now-")
	})
}

// namespacesAreNotFoughtOver is the last story of TestClusterFaults.
func namespacesAreNotFoughtOver(l lab) {
	t, all := l.t, l.servers(3)
	all.needPolicy(pinned)
	// A new cluster has not started its fourth server.
	if late := l.server(4); late.status().State == "live" {
		all = append(all, late)
	}
	first := all[0]
	writes := func() (count int) {
		for _, n := range all {
			lines, _ := strconv.Atoi(strings.TrimSpace(n.sh("journalctl -u rke2-steward | grep -c 'namespace team-a: .*enforce' || true")))
			count += lines
		}
		return count
	}
	all.save(pinned + "  team-*: {podSecurity: restricted}\nnamespaceDrift: restore\n")
	first.sh("rke2-steward status --cluster --wait; kubectl create namespace team-a")
	first.comesToRefuse("team-a", "restricted")
	first.label("team-a", enforceLabel+"=privileged")
	first.comesToRefuse("team-a", "restricted")
	first.sh("rke2-steward status --cluster --wait")
	equal(t, "Events", first.restoresIn("team-a"), 1)
	equal(t, "writes", writes(), 2)
}
