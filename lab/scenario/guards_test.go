package scenario_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	guarded = `namespaces:
  team-*: {podSecurity: restricted}
  team-legacy: {}
  team-gpu-*: {podSecurity: {enforce: "baseline:v1.30", warn: restricted}, nodeSelector: env=gpu}
  team-gpu-free: {nodeSelector: ""}
rancher: {updatePSA: [trident/operator]}
`
	selectorKey = "scheduler.alpha.kubernetes.io/node-selector"
	readyLabel  = "rke2-steward/ready"
	holdRule    = "rke2-steward-new-namespaces"
	tryAgain    = "try again in a moment"
	// On 1.30, kubectl prints an empty list of bindings as an object with no name.
	ourRules = "(kubectl get validatingadmissionpolicy,validatingadmissionpolicybinding -o name | sed /unknown/d)"
)

// tenant may do anything that RBAC can allow, and is no member of system:masters.
func (n node) tenant() rig.API {
	n.sh("kubectl create clusterrolebinding tenants --clusterrole=cluster-admin --group=tenants --serviceaccount=trident:operator || true")
	api, err := n.API("tenant", "tenants")
	must(n.t, err)
	n.until(func() error { return api.Get(namespacePath) })
	return api
}

func (n node) awaitReady(namespace string) {
	n.t.Helper()
	n.eventually("kubectl get namespace " + namespace + " --show-labels | grep " + readyLabel)
}

func (n node) isHeld(namespace string) {
	n.t.Helper()
	_, err := offer(n.api, namespace, false)
	contains(n.t, fmt.Sprint(err), "403", tryAgain, "kubectl label namespace "+namespace+" "+readyLabel+"=true")
}

func (n node) comesToAdmit(namespace string) {
	n.t.Helper()
	n.until(func() error {
		_, err := offer(n.api, namespace, true)
		return err
	})
}

func TestGuards(t *testing.T) {
	l := up(t, rig.Options{Servers: 1, Files: packages(t, todaysPackage)})
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("kubectl create namespace team-older; kubectl label namespace team-older " + enforceLabel + "=privileged")
		n.save(guarded)
		n.await("live")
		n.awaitDaemonLive()
	})
	l.story("a team cannot loosen its namespace", teamCannotLoosen)
	l.story("a chart installs into its new namespace", func(l lab) {
		n := l.server(1)
		n.write("/root/chart.yaml", chart)
		n.sh("kubectl create -f /root/chart.yaml")
		n.eventually("kubectl get pods -n team-chart | grep web- && kubectl get pods -n team-chart | grep hook-")
	})
	l.story("a pod that an administrator let in is reported", func(l lab) {
		t, n := l.t, l.server(1)
		n.sh("kubectl create namespace team-let-in")
		n.awaitReady("team-let-in")
		n.label("team-let-in", enforceLabel+"=privileged")
		n.eventually("kubectl run root -n team-let-in --image=root --privileged")
		n.label("team-let-in", enforceLabel+"=restricted")
		contains(t, n.status().raw, "pod-breaks-level", "namespace team-let-in: Pod/root runs with what restricted:latest forbids: privileged")
		n.eventually("curl -s 127.0.0.1:9847/metrics | grep -x 'rke2_steward_pods_breaking_level 1'")
		n.sh("kubectl delete pod -n team-let-in root --force")
		n.patiently().eventually("curl -s 127.0.0.1:9847/metrics | grep -x 'rke2_steward_pods_breaking_level 0'")
	})
	l.story("a guard that is deleted or edited comes back", func(l lab) {
		t, n := l.t, l.server(1)
		const specs = "kubectl get validatingadmissionpolicy,validatingadmissionpolicybinding -o jsonpath='{.items[*].spec}'"
		before := n.sh(specs)
		for _, harm := range []string{
			"delete validatingadmissionpolicybinding " + holdRule,
			"delete validatingadmissionpolicy --all",
			"patch validatingadmissionpolicy " + holdRule + ` --type=merge -p '{"spec": {"matchConditions": [{"name": "off", "expression": "false"}]}}'`,
			"patch validatingadmissionpolicybinding " + holdRule + ` --type=merge -p '{"spec": {"validationActions": ["Audit"]}}'`,
		} {
			n.sh("kubectl " + harm)
			n.until(func() error {
				if n.sh(specs) != before {
					return errors.New("not back after " + harm)
				}
				return nil
			})
		}
		n.await("live")
		equal(t, "restarts", n.restarts(), 1)
	})
	l.story("new namespaces get their pods while the steward is paused", func(l lab) {
		n := l.server(1)
		n.sh("rke2-steward pause; kubectl create namespace team-paused")
		n.comesToRefuse("team-paused", "restricted")
		n.awaitReady("team-paused")
		n.sh("rke2-steward resume")
	})
	l.story("with no daemon the pods wait, until an administrator lets them in", func(l lab) {
		n := l.server(1)
		n.sh("systemctl stop rke2-steward; kubectl create namespace team-waits; kubectl create namespace team-urgent; kubectl create namespace uncovered")
		n.isHeld("team-waits")
		n.comesToAdmit("uncovered")
		n.sh("kubectl label namespace team-urgent " + readyLabel + "=true")
		n.comesToAdmit("team-urgent")
		n.sh("systemctl start rke2-steward")
		n.awaitReady("team-waits")
		n.comesToRefuse("team-urgent", "restricted")
	})
	l.story("removing the package leaves no hold", func(l lab) {
		t, n := l.t, l.server(1)
		reinstall := func() {
			n.sh("dpkg -i " + todaysPackage)
			n.eventually(ourRules + " | grep binding.*" + holdRule)
			n.await("live")
		}
		n.sh("dpkg -r rke2-steward; kubectl create namespace team-after")
		n.comesToAdmit("team-after")
		contains(t, n.sh(ourRules), "rke2-steward-namespace-levels")
		reinstall()

		n.sh("systemctl stop rke2-server; mv /var/lib/rancher/rke2/agent/pod-manifests/kube-apiserver.yaml /root; kill -9 $(pidof kube-apiserver)")
		n.eventually("! pidof kube-apiserver")
		contains(t, n.sh("dpkg -r rke2-steward 2>&1"), "rke2-steward-unguard.service removes that guard")
		n.sh("systemctl start rke2-server; kubectl create namespace team-much-later")
		n.patiently().comesToAdmit("team-much-later")
		n.eventually("! ls /etc/systemd/system/rke2-steward-unguard.service && ! ls /etc/systemd/system/*.wants/rke2-steward-unguard.service")
		reinstall()
	})
	l.story("no pod wins the race against a new namespace", podsLoseTheRace)
}

// chart is what `helm install --create-namespace` sends, at once: the namespace, a workload and a hook.
const chart = `
---
{apiVersion: v1, kind: Namespace, metadata: {name: team-chart}}
---
{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: team-chart}, spec: {selector: {matchLabels: {app: web}},
 template: {metadata: {labels: {app: web}}, spec: {` + restrictedPod + `}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: hook, namespace: team-chart}, spec: {backoffLimit: 0, template: {spec: {restartPolicy: Never, ` + restrictedPod + `}}}}
`

const restrictedPod = `securityContext: {runAsNonRoot: true, seccompProfile: {type: RuntimeDefault}},
 containers: [{name: c, image: c, securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}}]`

func teamCannotLoosen(l lab) {
	t, n := l.t, l.server(1)
	tenant := n.tenant()
	for _, name := range []string{"team-a", "team-gpu-a", "team-gpu-free"} {
		n.sh("kubectl create namespace " + name)
		n.awaitReady(name)
	}
	n.sh("kubectl create namespace team-legacy; kubectl create namespace trident")
	n.sh("systemctl stop rke2-steward; kubectl create namespace team-held")
	defer n.sh("systemctl start rke2-steward; kubectl delete namespace trident --wait=false")

	const version, warn, create = enforceLabel + "-version", "pod-security.kubernetes.io/warn", "create"
	labels := func(pairs ...string) string { return `"labels": ` + jsonOf(pairs) }
	selector := func(value string) string { return `"annotations": ` + jsonOf([]string{selectorKey, value}) }
	for _, c := range []struct{ how, name, metadata, refusal string }{
		{"", "team-a", labels(enforceLabel, "baseline"), enforceLabel + " at restricted or stricter"},
		{"", "team-a", labels(enforceLabel, "null"), enforceLabel + " at restricted"},
		{"", "team-a", labels(version, "v1.0"), version + " at latest, or no such label"},
		{"/status", "team-a", labels(enforceLabel, "privileged"), enforceLabel + " at restricted"},
		{"/status", "team-a", labels(enforceLabel, "nonsense"), enforceLabel + " at restricted"},
		{"/finalize", "team-a", labels(enforceLabel, "privileged"), enforceLabel + " at restricted"},
		{"", "team-gpu-a", labels(version, "v1.9"), version + " at v1.30 or newer"},
		{"", "team-gpu-a", labels(version, "null"), version + " at v1.30"},
		{"", "team-gpu-a", labels(warn, "baseline"), warn + " at restricted"},
		{"", "team-gpu-a", selector("env=other"), selectorKey + " at env=gpu"},
		{"", "team-gpu-a", selector(""), selectorKey},
		{"/status", "team-gpu-a", selector("null"), selectorKey},
		{"", "team-held", labels(readyLabel, "true"), "only rke2-steward or an administrator"},
		{"", "team-held", labels(enforceLabel, "restricted", readyLabel, "true"), "only rke2-steward or an administrator"},
		{create, "team-b", labels(enforceLabel, "privileged"), enforceLabel + " at restricted"},
		{create, "team-b", labels(version, "v1.0"), version},
		{create, "team-b", labels(readyLabel, "true"), enforceLabel + " at restricted"},
		{create, "team-gpu-b", selector(""), selectorKey},
		{create, "team-gpu-b", labels(enforceLabel, "baseline", version, "v1.30", warn, "restricted", readyLabel, "true"), selectorKey},
		{create, "", `"generateName": "team-", ` + labels(enforceLabel, "privileged"), enforceLabel},
		{create, "team-b", labels(enforceLabel, "privileged") + `, "annotations": ` +
			jsonOf([]string{"rke2-steward/probe-of", "rke2-steward-namespace-levels", "rke2-steward/probe-in", "free"}), enforceLabel},

		{"", "team-a", labels("owner", "a", version, "latest", warn, "privileged"), ""},
		{"", "team-a", selector("env=any"), ""},
		{"", "team-gpu-a", labels(enforceLabel, "restricted", version, "v1.33"), ""},
		{"", "team-gpu-free", selector("env=any"), ""},
		{"", "team-older", labels("owner", "a"), ""},
		{"", "team-older", labels(enforceLabel, "baseline"), ""},
		{"", "team-legacy", labels(enforceLabel, "privileged"), ""},
		{"", "trident", labels(enforceLabel, "privileged"), ""},
		{create, "team-b", labels("owner", "b"), ""},
		{create, "team-b", labels(enforceLabel, "restricted", readyLabel, "true"), ""},
		{create, "other", labels(enforceLabel, "privileged"), ""},
	} {
		method, path := http.MethodPatch, "/"+c.name+c.how
		switch c.how {
		case create:
			method, path = http.MethodPost, ""
		case "/finalize":
			method = http.MethodPut
		}
		code, answer, err := tenant.Send(method, "/api/v1/namespaces"+path+"?dryRun=All", fmt.Sprintf(`{"metadata": {"name": %q, %s}}`, c.name, c.metadata))
		must(t, err)
		isRight := c.refusal == "" && code < 300 || c.refusal != "" && code == http.StatusForbidden && strings.Contains(answer, c.refusal)
		if !isRight {
			t.Errorf("%s %s with %s: want %q, got %d: %s", c.how, c.name, c.metadata, c.refusal, code, answer)
		}
	}
	loosen := "kubectl label --overwrite --dry-run=server namespace team-a " + enforceLabel + "=privileged"
	n.sh(loosen + "; " + loosen + " --as=system:serviceaccount:trident:operator")
}

// jsonOf takes keys and values in turn. The value null removes its key.
func jsonOf(pairs []string) string {
	var members []string
	for i := 0; i < len(pairs); i += 2 {
		members = append(members, strings.Replace(fmt.Sprintf("%q: %q", pairs[i], pairs[i+1]), `"null"`, "null", 1))
	}
	return "{" + strings.Join(members, ", ") + "}"
}

// podsLoseTheRace has four clients offer a privileged pod without a pause, from a namespace's creation until Pod Security refuses it.
func podsLoseTheRace(l lab) {
	const namespaces, clients = 600, 4
	t, n := l.t, l.server(1)
	n.awaitDaemonLive()
	var admitted, held atomic.Int32
	race := func(name string) {
		for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); {
			_, err := offer(n.api, name, true)
			switch said := fmt.Sprint(err); {
			case err == nil:
				admitted.Add(1)
				return
			case strings.Contains(said, "violates PodSecurity"):
				return
			case strings.Contains(said, tryAgain):
				held.Add(1)
			}
		}
		t.Errorf("%s has no level after a minute", name)
	}
	for i := 0; i < namespaces && !t.Failed(); i++ {
		name := fmt.Sprint("team-race-", i)
		var racing sync.WaitGroup
		for range clients {
			racing.Go(func() { race(name) })
		}
		n.sendNamespace(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
		racing.Wait()
	}
	t.Logf("the hold has refused %d pods", held.Load())
	equal(t, "privileged pods that got in", admitted.Load(), 0)
	equal(t, "the hold had something to do", held.Load() > 0, true)
	n.await("live")
}
