package scenario_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

var acceptances atomic.Int64

// accepting adds to a policy an entry for each loss that it would bring on any of the nodes, as someone does who deploys from Git.
func (s servers) accepting(policy string) string {
	entries := map[string]bool{}
	reason := fmt.Sprint("ticket ", acceptances.Add(1))
	for _, n := range s {
		var report struct{ Protection []struct{ Loss string } }
		n.write("/root/losing.yaml", policy)
		must(n.t, json.Unmarshal([]byte(n.sh("rke2-steward plan -f /root/losing.yaml -o json 2>/dev/null || true")), &report))
		for _, change := range report.Protection {
			if change.Loss != "" {
				entries[change.Loss+": "+reason] = true
			}
		}
	}
	return policy + "accept: {" + strings.Join(slices.Sorted(maps.Keys(entries)), ", ") + "}\n"
}

func (s servers) saveAccepted(policy string) { s.save(s.accepting(policy)) }
func (n node) saveAccepted(policy string)    { servers{n}.saveAccepted(policy) }

func TestProtectionIsNeverLostByAccident(t *testing.T) {
	files := packages(t, secondPackage, todaysPackage)
	l := up(t, rig.Options{Servers: 1, NoSteward: true, Files: files})
	const (
		guarded = "podSecurity:\n  enforce: restricted\naudit:\n  preset: recommended\n"
		whole   = guarded + "restart:\n  mode: manual\n"
	)
	l.setUp(func(l lab) {
		n := l.server(1)
		n.sh("dpkg -i " + secondPackage + "; kubectl create secret generic payroll --from-literal=key=planted-salary")
		n.save(whole)
		n.sh("rke2-steward apply")
	})
	l.story("an upgrade from the second release", func(l lab) {
		t, n := l.t, l.server(1)
		running := func() string {
			return n.invocation() + n.sh("pgrep -x kube-apiserver; find /etc/rancher -type f ! -name steward.yaml | sort | xargs sha256sum")
		}
		before := running()
		// failPatch returns what the audit log gains from a patch that the API server cannot decode.
		failPatch := func() string {
			lines := strings.TrimSpace(n.sh("wc -l <" + auditLog))
			n.exits(1, `kubectl patch secret payroll --type merge -p '{"data":{"other":"not base64"}}'`)
			n.sh("kubectl create configmap after-line-" + lines)
			n.eventually("grep after-line-" + lines + " " + auditLog)
			return n.sh("tail -n +" + lines + " " + auditLog + ` | grep '"verb":"patch"' | grep payroll`)
		}
		salary := base64.StdEncoding.EncodeToString([]byte("planted-salary"))

		l.step("a policy that the second release made live stays live, with no restart", func() {
			n.needsToday()
			contains(t, n.sh("rke2-steward version; rke2-steward apply; rke2-steward status --verify"), "1.0.0", "Nothing was changed", "is verified")
			equal(t, "what runs", running(), before)
			contains(t, failPatch(), salary)
			n.await("live", "logs a failed patch of a Secret")
		})
		l.step("after a restart, a failed patch of a Secret is in the log without the Secret", func() {
			n.sh("rke2-steward restart")
			lacks(t, n.await("live").raw, "audit-logs-secrets")
			logged := failPatch()
			contains(t, logged, `"stage":"RequestReceived"`)
			lacks(t, logged, salary)
		})
	})
	l.story("a stricter label stays, and a rollback gives back what was displaced", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsToday()
		n.save(guarded)
		n.sh("rke2-steward apply; kubectl create namespace team-strict; kubectl create namespace team-loose")
		n.label("team-strict", enforceLabel+"=restricted")
		n.label("team-loose", enforceLabel+"=privileged "+enforceLabel+"-version=v1.30")
		own := n.fieldsOf("team-strict") + n.fieldsOf("team-loose")
		n.saveAccepted(guarded + "namespaces: {team-*: {podSecurity: baseline}}\nnamespaceDrift: restore\n")
		n.comesToRefuse("team-loose", "baseline")
		n.sh("rke2-steward status --cluster --wait; rke2-steward status --verify")
		n.comesToRefuse("team-strict", "restricted")
		contains(t, n.sh("rke2-steward rollback"), "give back")
		equal(t, "the namespaces", n.fieldsOf("team-strict")+n.fieldsOf("team-loose"), own)
		equal(t, "whose label it is", n.namespace("team-loose").Enforce.Manager, "kubectl-label")
	})
	l.story("the daemon goes on as soon as the workload that held it is gone", func(l lab) {
		n := l.server(1)
		n.needsToday()
		n.save(guarded)
		n.sh("rke2-steward apply")
		n.save(guarded + "namespaces: {web: {podSecurity: privileged}}\n")
		n.sh("kubectl create namespace web; rke2-steward status --cluster --wait; kubectl create cronjob root -n web --image=c --schedule='0 0 29 2 *'")
		n.save(guarded + "namespaces: {web: {podSecurity: restricted}}\n")
		n.eventually("systemctl status rke2-steward | grep 'refused.*CronJob/root'")
		const watches = `kubectl get --raw /metrics | grep '^apiserver_longrunning_requests.*resource="cronjobs".*scope="resource".*WATCH'`
		n.eventually(watches + " | grep ' 1$'")
		n.sh("kubectl delete cronjob root -n web")
		n.comesToRefuse("web", "restricted")
		n.eventually(watches + " | grep ' 0$'")
	})
}
