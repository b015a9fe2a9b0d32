package scenario_test

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

func TestOnKubernetes135(t *testing.T) { mainJobOn(t, "1.35") }
func TestOnKubernetes136(t *testing.T) { mainJobOn(t, "1.36") }
func TestOnKubernetes137(t *testing.T) { mainJobOn(t, "1.37") }

// mainJobOn is for the releases that the lab has to build, which takes some minutes for each the first time.
func mainJobOn(t *testing.T, minor string) {
	l := up(t, rig.Options{Servers: 1, Kubernetes: minor})
	l.setUp(func(l lab) {
		t, n := l.t, l.server(1)
		n.awaitEveryComponent()
		contains(t, n.sh("kubectl get nodes -o wide; curl -s 127.0.0.1:2381/metrics | grep etcd_server_version"),
			"v"+minor+".", "containerd://2.", `server_version="3.6.`)
	})

	l.story("bad values", func(l lab) { l.badValuesAreRefused(l.server(1)) })
	l.story("feature gates are rehearsed, also with their component's prefix", func(l lab) {
		t, n := l.t, l.server(1)
		for _, gate := range []string{"ContextualLogging=true", "kube:ContextualLogging=true"} {
			n.write(operatorsDropIn, "kube-apiserver-arg+: ['feature-gates="+gate+"']\n")
			// The one warning is that the edit is pending.
			contains(t, n.sh("rke2-steward check"), "a rehearsal has none of those", "0 errors, 1 warning.")
		}
	})
	if minor == "1.37" {
		l.story("the twin stops what the components alone let through", func(l lab) { l.twinStopsLateFaults(l.server(1)) })
	}
	l.story("good values", func(l lab) { l.goodValuesRun(l.server(1)) })
	l.story("the main job", func(l lab) { l.mainScenario(l.server(1), pinned) })
}
