package prove

import (
	"net/http"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	klogError = "E0101 00:00:00.000000 1 main.go:1] "
	klogInfo  = "I0101 00:00:00.000000 1 main.go:1] "
)

func kubeletLogged(lines ...string) func(*fake) {
	return func(f *fake) { f.files[kubeletLog] = strings.Join(lines, "\n") + "\n" }
}

func kubeletRunsWith(arg string) func(*fake) {
	return func(f *fake) { f.runs(rke2.Kubelet, f.ago(25), arg) }
}

func restartedAfter(name rke2.Program, line string) func(*fake) {
	return func(f *fake) {
		f.logs(name, line)
		f.runs(name, f.ago(1), f.manifests[name]...)
	}
}

// term gives the Leases' times in seconds before now. The components started 10 s ago.
func term(began, renewed int) func(*fake) {
	return func(f *fake) { f.api.term = &kube.Term{Began: f.ago(began), Renewed: f.ago(renewed)} }
}

func runsFor(seconds int, names ...rke2.Program) func(*fake) {
	return func(f *fake) {
		f.Service.Started = f.ago(seconds)
		for _, name := range names {
			f.runs(name, f.ago(seconds), f.manifests[name]...)
		}
	}
}

func logsFail(f *fake)  { f.api.podLogs = http.StatusInternalServerError }
func isUndoing(f *fake) { f.Undoing = true }

var workCases = map[string]exerciseCases{
	"leases-renewed": {rke2.Server, asItIs, []trialCase{
		{"a leader renews", term(600, 1), Passed, "the Lease of the controller manager is being renewed"},
		{"only the old process has renewed", term(600, 12), Pending, "the Lease of the controller manager is not being renewed yet"},
		{"it renewed in the second of its end", term(600, 9), Pending, "is not being renewed yet"},
		{"each leader exits at once", term(1, 1), Pending, "is not being renewed yet"},
		{"nobody leads for minutes", then(term(600, 200), runsFor(300, rke2.ControllerManager, rke2.Scheduler)), Inconclusive, "no server renews the Lease of the controller manager"},
		{"there is no election", then(term(600, 12), startedWith(rke2.ControllerManager, "--leader-elect=false"), startedWith(rke2.Scheduler, "--config=/c")), Passed, ""},
		{"a rollback does not wait", then(term(600, 12), isUndoing), Passed, ""},
	}},
	"serves-logs": {rke2.Server, func(f *fake) { f.Before.ServesLogs = true }, []trialCase{
		{"it does", asItIs, Passed, "serves a pod's log"},
		{"the tunnel may still come", logsFail, Pending, "`kubectl logs` does not work yet"},
		{"it no longer does", then(logsFail, runsFor(90, rke2.KubeAPIServer)), Wrong, "worked before the change, and now fails: no preferred addresses found"},
		{"it did not before", then(logsFail, func(f *fake) { f.Before.ServesLogs = false }), Passed, ""},
		{"a rollback does not wait", then(logsFail, isUndoing), Passed, ""},
	}},
	"has-no-rival": {rke2.Server, (*fake).wasHealthy, []trialCase{
		{"it is alone", asItIs, Passed, ""},
		{"a copy shares its port", func(f *fake) { f.hasRival = true }, Inconclusive, "a second API server shares this one's port"},
	}},
}
