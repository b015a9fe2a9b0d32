package change

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	baseline  = "podSecurity: {enforce: baseline}\n"
	exception = "namespaces: {test: {podSecurity: privileged}}\n"
)

func (w *world) levelOfTest() string {
	return w.api.namespaces["test"].Fields[deploy.SecurityPrefix+"enforce"]
}

func (w *world) nodes() (nodes []kube.Node) {
	for _, m := range w.machines {
		if !w.api.nodes[m.name].isDeleted {
			nodes = append(nodes, w.api.node(m))
		}
	}
	return nodes
}

func TestOneServersFileLoosensNoNamespace(t *testing.T) {
	const general = "podNodeSelector: {default: env=general}\n"
	for name, c := range map[string]struct{ before, after string }{
		"a weaker level":             {baseline, baseline + exception},
		"an older version":           {baseline, baseline + "namespaces: {test: {podSecurity: 'baseline:v1.25'}}\n"},
		"with a restart":             {baseline, "podSecurity: {enforce: restricted}\n" + exception},
		"a selector for the default": {general, general + "namespaces: {test: {nodeSelector: env=a}}\n"},
		"an exemption":               {general, "podNodeSelector: {default: env=general, exempt: [test]}\n"},
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 3, 0, c.before)
			m := w.servers[0]
			m.save(c.after)
			w.settle()
			m.is("waiting", "loosens namespace test", "server-2", "server-3")
			equal(t, "the namespace's fields", len(w.api.namespaces["test"].Fields), 0)
			equal(t, "restarts", m.restarts, 1)

			w.saveEverywhere(c.after)
			w.settle()
			m.is("live")
			equal(t, "the namespace has its setting", len(w.api.namespaces["test"].Fields) > 0, true)
		})
	}
}

func TestOneServersFileMayTightenANamespaceAndProtectsANewSystemNamespace(t *testing.T) {
	const before = baseline + "podNodeSelector: {default: env=general}\n"
	w := liveEverywhere(t, 3, 0, before)
	w.servers[0].save(before + "namespaces: {test: {podSecurity: restricted}}\n")
	w.settle()
	equal(t, "the level", w.levelOfTest(), "restricted")
	w.api.addNamespace("cattle-system")
	w.settle()
	equal(t, "it is protected", w.api.namespaces["cattle-system"].Fields.Selector() != nil, true)
}

func TestAServerWithNoPolicyIsNotTakenToAgreeToALoosening(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	m := w.servers[0]
	m.save(baseline)
	w.settle()
	m.save(baseline + exception)
	w.settle()
	m.is("waiting", "loosens namespace test")
	equal(t, "the level", w.levelOfTest(), "")
}

func TestDifferencesBetweenNodesAreReported(t *testing.T) {
	w := liveEverywhere(t, 3, 2, pinned+mirror)
	differences := func() string {
		w.settle()
		return fmt.Sprint(rollout.Differences(w.nodes()))
	}
	for _, m := range w.machines {
		m.edit("", "kube-proxy-arg: [hostname-override="+m.name+", v=2]\n")
	}
	equal(t, "what is meant to differ", differences(), "[]")

	w.servers[1].edit("", "kubelet-arg: [max-pods=200, --token hunter2hunter2]\n")
	contains(t, differences(), "kubelet --max-pods: the default on server-1", "on server-2")
	if report := string(w.api.nodes["server-2"].report); strings.Contains(report, "hunter2") {
		t.Errorf("the report has a secret: %s", report)
	}

	w.servers[2].run(intent(store.Rollback)).ends(Done)
	contains(t, differences(), "some nodes have rolled back", "no policy on server-3")

	w.workers[0].disk.put("/etc/rancher/rke2/registries.yaml", []byte("mirrors: {quay.io: {endpoint: ['https://q.example.test']}}\n"))
	w.workers[0].run(intent(store.Apply)).ends(Done)
	contains(t, differences(), "renders to different files", "on worker-1")

	w.servers[0].save(withTTL(2))
	contains(t, differences(), "policies differ: policy ", " on server-1")
}

func TestTheReportShowsEachStepOfAChange(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	m := w.servers[0]
	var steps []string
	w.after = func(e effect) error {
		if report := w.api.node(m).Report; e.kind == nodeWrite && report.State == "changing" {
			steps = append(steps, regexp.MustCompile(`[0-9a-f]{12}`).ReplaceAllString(report.Reason, "R"))
		}
		return nil
	}
	m.save(withTTL(2))
	m.awaitPhase(store.Restarting)
	w.until("RKE2 has restarted", func() bool { return m.restarts == 2 })
	m.readyAt += 20 * time.Second
	w.settle()
	equal(t, "the steps", slices.Compact(steps), []string{"preparing policy R", "committing policy R", "restarting policy R", "proving policy R"})
}

func TestALockWhoseHolderIsLostIsFreedByTheWayThatTheStatusNames(t *testing.T) {
	w := liveEverywhere(t, 4, 1, pinned)
	lost, worker := w.servers[0], w.workers[0]
	lost.save(withTTL(2))
	lost.awaitPhase(store.Proving)
	lost.powerOff()
	w.servers[1].save(withTTL(2))
	w.wait(time.Minute)
	equal(t, "a holder that may only be restarting is taken for lost", strings.Contains(w.servers[1].status().Reason, "delete"), false)
	w.wait(2 * time.Minute)
	w.servers[1].is("waiting", "kubectl delete node server-1")

	// Only a worker needs the lock now, and no worker can take it over.
	w.servers[1].save(pinned)
	worker.save(mirror)
	w.settle()
	worker.is("waiting")
	w.api.nodes[lost.name].isDeleted = true
	w.api.changed()
	w.settle()
	worker.is("live")
	equal(t, "the lock's holder", w.api.lock().Holder, "")
}

func TestWritesGrowInLineWithTheWorkers(t *testing.T) {
	writesForEach := func(workers int) int {
		w := liveEverywhere(t, 1, workers, mirror)
		return (w.api.nodeWrites + w.api.leaseWrites) / workers
	}
	if few, many := writesForEach(4), writesForEach(16); many > few+1 {
		t.Errorf("%d writes for each of 4 workers, and %d for each of 16", few, many)
	}
}
