package scenario_test

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// manyPatterns has a thousand. Nine in ten begin with a name, as most do. The tenth begins with a wildcard, which costs most.
func manyPatterns() string {
	policy := "namespaces:\n"
	for i := range 1000 {
		pattern, levels := fmt.Sprintf("team-%d-*", i), fmt.Sprintf("'baseline:v1.%d'", 30+i%4)
		if i%10 == 9 {
			pattern, levels = fmt.Sprintf("*-stage-%d", i), "{audit: restricted}"
		}
		policy += fmt.Sprintf("  %q: {podSecurity: %s}\n", pattern, levels)
	}
	return policy
}

// BenchmarkGuards times a pod's dry run with the guards and without them, in turns, among 10,000 namespaces and 1,000 patterns.
func BenchmarkGuards(b *testing.B) {
	const namespaces, rounds, runs = 10_000, 16, 300
	l := up(b, rig.Options{Servers: 1, ConfigOf: map[string]string{"server-1": fastControllers}, Files: map[string]string{"/etc/audit.yaml": auditOfStewards}})
	n := l.server(1)
	measure(b, func(report *figures) {
		const covered, uncovered = "team-0-0", "a-namespace-outside-the-policy"
		n.await("no-policy")
		n.sh("kubectl create namespace " + uncovered)
		for i := range namespaces {
			n.sendNamespace(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":"team-%d-%d"}}`, i%100*10, i/100))
		}
		n.eventually("kubectl get -n team-990-99 serviceaccount/default configmap/kube-root-ca.crt")
		n.followPolicy(manyPatterns())
		n.awaitDaemonLive()

		usable := n.timesUntilUsable()
		report.add("a new namespace admits pods", usable.in("s"), "", "2 s", metIf(usable.percentile(100) <= 2))

		n.sh("systemctl stop rke2-steward; kubectl create namespace team-0-held")
		n.sh("kubectl get validatingadmissionpolicy,validatingadmissionpolicybinding -o json | sed '/\"resourceVersion\"/d' >/root/guards.json")
		tenant := n.tenant()
		requests := map[string]func() error{
			"a pod in a covered namespace":    func() error { return offered(n.api, covered) },
			"a pod in an uncovered namespace": func() error { return offered(n.api, uncovered) },
			"a team's edit of its namespace": func() error {
				_, _, err := tenant.Send(http.MethodPatch, "/api/v1/namespaces/"+covered+"?dryRun=All", `{"metadata":{"labels":{"a":"b"}}}`)
				return err
			},
		}
		// The machine's pace drifts by more than the guards cost. So each request takes turns with a dry run that no policy ever sees.
		control := func() error {
			const binding = `{"metadata":{"name":"control"},"spec":{"policyName":"none","validationActions":["Deny"]}}`
			_, _, err := n.api.Send(http.MethodPost, "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings?dryRun=All", binding)
			return err
		}
		with, without := map[string]timings{}, map[string]timings{}
		round := func(all map[string]timings, isGuarded bool) {
			n.until(func() error {
				if isHeld := offered(n.api, "team-0-held") != nil; isHeld != isGuarded {
					return errors.New("the API server has not followed yet")
				}
				return nil
			})
			for name, send := range requests {
				var took, ofControl samples
				for range runs {
					took = append(took, secondsOf(func() { must(b, send()) }))
					ofControl = append(ofControl, secondsOf(func() { must(b, control()) }))
				}
				all[name] = timings{append(all[name].milliseconds, 1000*took.median()), append(all[name].controls, took.median()/ofControl.median())}
			}
		}
		for range rounds {
			round(with, true)
			n.sh("kubectl delete -f /root/guards.json")
			round(without, false)
			n.sh("kubectl create -f /root/guards.json")
		}
		for name := range requests {
			ratio, margin := with[name].controls.against(without[name].controls)
			target, result := "1.10 times", atMost(1.1, ratio-margin, ratio+margin)
			if !strings.HasPrefix(name, "a pod") {
				target, result = "", noTarget
			}
			guarded := fmt.Sprintf("%.2f ms, %.3f ± %.3f times", with[name].milliseconds.median(), ratio, margin)
			report.add(name, guarded, fmt.Sprintf("%.2f ms", without[name].milliseconds.median()), target, result)
		}
	})
}

// timings have the median of each round, in milliseconds and as a multiple of the control's.
type timings struct{ milliseconds, controls samples }

func offered(api rig.API, namespace string) error {
	_, err := offer(api, namespace, false)
	return err
}

// timesUntilUsable makes namespaces one after another, and gives the seconds until each admitted a pod.
func (n node) timesUntilUsable() (took samples) {
	for i := range 30 {
		name := fmt.Sprint("team-0-new-", i)
		took = append(took, secondsOf(func() {
			n.sendNamespace(http.MethodPost, "", fmt.Sprintf(`{"metadata":{"name":%q}}`, name))
			must(n.t, rig.Every(n.t.Context(), 20*time.Millisecond, patience, func() error { return offered(n.api, name) }))
		}))
	}
	return took
}
