package scenario_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	teamsPolicy = "namespaces:\n  team-*: {podSecurity: {enforce: restricted, audit: restricted}}\nnamespaceDrift: restore\n"
	// fastControllers have given each namespace its service account and ConfigMap by the time that the measuring starts.
	fastControllers = "audit-policy-file: /etc/audit.yaml\nkube-controller-manager-arg: [kube-api-qps=1000, kube-api-burst=1000]\n"
	teamsTarget     = 100 // MiB
)

// BenchmarkManyNamespaces has the daemon label every namespace by one pattern. The baseline is a client that only sends the patches.
func BenchmarkManyNamespaces(b *testing.B) {
	l := up(b, rig.Options{
		Servers:  1,
		ConfigOf: map[string]string{"server-1": fastControllers},
		Files:    map[string]string{"/etc/audit.yaml": auditOfStewards},
	})
	n := l.server(1)
	measure(b, func(report *figures) {
		n.await("no-policy")
		idlePeak, made := n.peakOfDaemon(), 0
		var each []float64
		for _, size := range []int{1000, 10_000} {
			for ; made < size; made++ {
				n.sendNamespace(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":"team-%05d"}}`, made))
			}
			n.eventually(fmt.Sprintf("kubectl get -n team-%05d serviceaccount/default configmap/kube-root-ca.crt", size-1))
			byHand := secondsOf(func() {
				for i := range size {
					n.sendNamespace(http.MethodPatch, fmt.Sprintf("/team-%05d", i), fmt.Sprintf(`{"metadata":{"labels":{"size":"%d"}}}`, size))
				}
			})
			took := secondsOf(func() { n.followPolicy(teamsPolicy) })
			equal(b, "labelled namespaces", strings.Count(n.sh("kubectl get namespaces -o name -l "+enforceLabel+"=restricted"), "team-"), size)
			each = append(each, took/float64(size))
			report.add(fmt.Sprintf("labelling %d", size), fmt.Sprintf("%.1f s", took), fmt.Sprintf("%.1f s", byHand), "", noTarget)
			report.add(fmt.Sprintf("a new namespace among %d", size), n.timesToLabel(size).in("s"), "", "", noTarget)
			listing := secondsOf(func() { n.sh("rke2-steward namespaces >/dev/null") })
			report.add(fmt.Sprintf("`namespaces` with %d", size), fmt.Sprintf("%.1f s", listing), "", "", noTarget)
			if size < 10_000 {
				n.emptyPolicy()
			}
		}
		growth := each[1] / each[0]
		// Each is a single timed run, which is taken to be right only to within a factor of one and a half.
		report.add("time for each, 10,000 against 1,000", fmt.Sprintf("%.2f times", growth), "", "about 1", atMost(1.25, growth/1.5, growth*1.5))

		// This is longer than the daemon's five minutes between rescans.
		n.await("live")
		idle := n.callsDuring(func() { time.Sleep(6 * time.Minute) })
		report.add("writes in 6 idle minutes", fmt.Sprintf("%d, of %d requests", idle.writes, idle.ofServer), "", "0", metIf(idle.writes == 0))
		report.add("removing the labels of 10000", fmt.Sprintf("%.1f s", secondsOf(func() { n.emptyPolicy() })), "", "", noTarget)
		peak := n.peakOfDaemon()
		report.add("peak of the daemon", fmt.Sprintf("%.0f MiB", peak), fmt.Sprintf("no policy: %.0f MiB", idlePeak), "100 MiB", metIf(peak < teamsTarget))
		equal(b, "the daemon's restarts", n.sh("systemctl show -p NRestarts --value rke2-steward"), "0\n")
		lacks(b, n.sh("curl -s 127.0.0.1:9847/metrics"), "team-")
	})
}

func secondsOf(do func()) float64 {
	began := time.Now()
	do()
	return time.Since(began).Seconds()
}

// followPolicy saves a policy, and waits until the daemon has made all of it live.
func (n node) followPolicy(policy string) {
	n.save(policy)
	n.sh("rke2-steward status --cluster --wait --timeout 20m")
}

// emptyPolicy takes every label away, which is a loss that a person must accept.
func (n node) emptyPolicy() {
	n.save("version: 1\n")
	n.sh("rke2-steward apply --accept --timeout 20m")
}

func (n node) sendNamespace(method, path, body string) string {
	code, answer, err := n.api.Send(method, "/api/v1/namespaces"+path, body)
	must(n.t, err)
	if code >= http.StatusBadRequest {
		n.t.Fatal(answer)
	}
	return answer
}

// timesToLabel makes namespaces one after another, and gives the seconds until each had its label.
func (n node) timesToLabel(size int) (took samples) {
	for i := range 10 {
		name := fmt.Sprintf("team-%d-new-%d", size, i)
		took = append(took, secondsOf(func() {
			n.sendNamespace(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
			must(n.t, rig.Every(n.t.Context(), 50*time.Millisecond, patience, func() error {
				if !strings.Contains(n.sendNamespace(http.MethodGet, "/"+name, ""), enforceLabel) {
					return fmt.Errorf("%s has no label", name)
				}
				return nil
			}))
		}))
		n.sendNamespace(http.MethodDelete, "/"+name, "")
	}
	return took
}
