package change

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

const (
	ready  = store.RequestReady
	unable = fleet.Unable

	schedulerAndOneKubelet = "rke2:\n  servers: {kube-scheduler-arg: [v=2]}\n  nodes: {worker-1: {kubelet-arg: [max-pods=60]}}\n"
	everyKubelet           = "rke2: {all: {kubelet-arg: [max-pods=90]}}\n"
	fatalKubelet           = "rke2: {all: {kubelet-arg: [node-labels=a" + fatal + "=x]}}\n"
)

func (w *world) files() (all []string) {
	for _, m := range w.machines {
		all = append(all, m.disk.text(policy.Path))
	}
	return all
}

func (w *world) allHave(text string) {
	w.t.Helper()
	for _, m := range w.machines {
		equal(w.t, "the file on "+m.name, m.disk.text(policy.Path), text)
	}
}

func (m *machine) askOf(scope fleet.Scope, typed store.Ask, adjust func(*store.Request)) *clusterCommand {
	return m.beginAskingOf(scope, typed, time.Hour, adjust).await()
}

func TestOneCommandDeliversAFileAndOneMoreTakesItBack(t *testing.T) {
	w := newWorld(t, 1, 3, 2)
	rehearsals := w.workers[0].rehearsals
	sent := w.servers[1].beginDelivering(delivery{text: schedulerAndOneKubelet})
	equal(t, "nodes down at once", w.mostDownUntil(w.machines, func() bool { return sent.ended }), 1)
	sent.gives(fleet.Succeeded, done, done, done, done, done)
	w.allHave(schedulerAndOneKubelet)
	equal(t, "restarts", w.restarts(), []int{1, 1, 1, 1, 0})
	equal(t, "rehearsals on a worker", w.workers[0].rehearsals-rehearsals, 1)
	contains(t, w.workers[0].loaded, "max-pods=60")
	contains(t, w.servers[2].loaded, "v=2")
	equal(t, "the groups", fmt.Sprint(sent.survey.Groups()), "[{[server-1 server-2 server-3] ready  true [sets the scheduler's flag v=2] [] []} "+
		"{[worker-1] ready  true [sets the kubelet's flag max-pods=60] [] []} {[worker-2] ready  false [] [] []}]")
	equal(t, "the parcel is left in the cluster", w.api.parcel != nil, false)
	w.settle()
	equal(t, "differences", len(rollout.Differences(w.nodes())), 0)

	w.servers[0].ask(rollAllBack).gives(fleet.Succeeded, done, done, done, done, done)
	w.settle()
	equal(t, "restarts", w.restarts(), []int{2, 2, 2, 2, 0})
	for _, m := range w.machines {
		m.is("no-policy")
		equal(t, "the file is there", m.disk.Stat(policy.Path).Missing(), true)
		equal(t, "the config", m.config(), originalConfig)
	}
}

func TestEachRollbackGoesOneDeliveryFurtherBack(t *testing.T) {
	w := liveEverywhere(t, 1, 1, pinned)
	server := w.servers[0]
	server.deliver(delivery{text: pinned + everyKubelet}).gives(fleet.Succeeded, done, done)
	server.deliver(delivery{text: pinned + everyKubelet + "# a remark\n" + manual}).gives(fleet.Succeeded, done, done)
	equal(t, "restarts", w.restarts(), []int{2, 1})

	server.ask(rollAllBack).gives(fleet.Succeeded, done, done).says("it ran this policy before the delivery")
	w.settle()
	w.allHave(pinned + everyKubelet)
	equal(t, "restarts for the remark", w.restarts(), []int{2, 1})
	server.is("live")

	server.ask(rollAllBack).gives(fleet.Succeeded, done, done)
	w.settle()
	w.allHave(pinned)
	equal(t, "restarts", w.restarts(), []int{3, 2})
	server.is("live")
	w.workers[0].is("live")
}

func TestIfOneNodeRefusesNoneInstalls(t *testing.T) {
	for name, c := range map[string]struct {
		prepare func(w *world)
		text    string
		says    string
	}{
		"a rehearsal fails there": {func(*world) {}, "rke2: {nodes: {worker-2: {kubelet-arg: [node-labels=" + unrehearsable + "]}}}\n", "13 is unlucky"},
		"it lacks a file": {func(w *world) {
			w.workers[0].disk.put("/etc/k.yaml", []byte("apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"))
		}, "rke2: {workers: {kubelet-arg: [config=/etc/k.yaml]}}\n", "new.yaml:1"},
		"it is paused":          {func(w *world) { w.workers[1].disk.put(store.PausedFile, []byte("user test")) }, everyKubelet, "paused by user test"},
		"its file is another's": {func(w *world) { w.workers[1].save("version: 1 # mine\n") }, everyKubelet, "replace it with --overwrite"},
		"it has a risky edit":   {func(w *world) { w.workers[1].edit("first-token", "other-token") }, everyKubelet, "covers only the policy"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1, 2)
			c.prepare(w)
			w.settle()
			before := w.files()
			sent := w.servers[0].deliver(delivery{text: c.text, accept: true})
			sent.gives(fleet.Failed, ready, ready, declined).says(c.says)
			contains(t, sent.survey.Obstacle, "refused by worker-2")
			w.settle()
			equal(t, "the files", w.files(), before)
			equal(t, "restarts", w.restarts(), []int{0, 0, 0})
		})
	}
}

func TestAPlanForTheClusterLendsNoWordToTheNodesOwnFile(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(withTTL(2) + manual)
	w.settle()
	m.deliver(delivery{text: withTTL(3) + manual, onlyPlans: true}).gives(fleet.Succeeded, ready)
	w.settle()
	m.is("waiting", "manual")
	equal(t, "restarts", m.restarts, 1)
	w.allHave(withTTL(2) + manual)
}

func TestRisksAreShownAndNeedAnAcceptance(t *testing.T) {
	const cis = "rke2: {all: {profile: cis}}\n"
	w := newWorld(t, 1, 1, 1)
	sent := w.servers[0].deliver(delivery{text: cis})
	contains(t, sent.survey.Obstacle, "risks on server-1 need `apply --accept`")
	contains(t, fmt.Sprint(sent.survey.Groups()), "new.yaml:1", "NetworkPolicies", "service account default", "no rollback undoes it", "restricted")
	w.allHave("")

	w.servers[0].deliver(delivery{text: cis, accept: true}).gives(fleet.Succeeded, done, done)
	contains(t, w.workers[0].loaded, `profile: "cis"`)
}

func TestAFileThatSomeoneHasChangedIsOverwrittenOnlyOnRequestAndComesBack(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	server, worker := w.servers[0], w.workers[0]
	server.deliver(delivery{text: everyKubelet}).gives(fleet.Succeeded, done, done)
	mine := everyKubelet + "# mine\n"
	for _, m := range w.machines {
		m.save(mine)
	}
	server.deliver(delivery{text: everyKubelet + mirror}).gives(fleet.Failed, declined, declined)

	sent := server.deliver(delivery{text: everyKubelet + mirror, overwrite: true}).gives(fleet.Succeeded, done, done)
	contains(t, fmt.Sprint(sent.survey.Groups()), "is overwritten")
	equal(t, "a copy is kept for a person", worker.disk.has(store.Dir+"/saved/", mine), true)
	server.ask(rollAllBack).gives(fleet.Succeeded, done, done)
	w.allHave(mine)
}

func TestAFileThatIsSavedBetweenTheCheckAndTheDeliveryStays(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	worker := w.workers[0]
	sent := w.servers[0].beginDelivering(delivery{text: everyKubelet, overwrite: true})
	w.until("the worker has judged", func() bool { return worker.state().Request != nil && worker.state().Request.Judged != nil })
	worker.save("version: 1\n")
	sent.await().gives(fleet.Failed, done, declined).says("has changed there since the file was checked")
	equal(t, "the worker's file", worker.disk.text(policy.Path), "version: 1\n")
}

func TestAWorkerThatIsAwayIsReportedAndBroughtUpToDateByTheSameCommand(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	w.workers[1].powerOff()
	w.servers[0].deliver(delivery{text: everyKubelet}).gives(fleet.Failed, done, done, unable).says("not Ready")
	w.workers[1].powerOn()
	w.settle()
	contains(t, fmt.Sprint(rollout.Differences(w.nodes())), "is not on worker-2", "--cluster")

	w.servers[0].deliver(delivery{text: everyKubelet}).gives(fleet.Succeeded, unchanged, unchanged, done)
	equal(t, "restarts", w.restarts(), []int{1, 1, 1})
	w.settle()
	equal(t, "differences", len(rollout.Differences(w.nodes())), 0)
}

func TestANodeCanOptOutOfDeliveries(t *testing.T) {
	w := newWorld(t, 1, 3, 1)
	optOut := func(m *machine) {
		m.stopDaemon()
		m.refusesFiles = true
		m.startDaemon()
		w.settle()
	}
	optOut(w.workers[0])
	w.servers[0].deliver(delivery{text: everyKubelet}).gives(fleet.Failed, done, done, done, unable).says("opted out of deliveries")
	equal(t, "the worker's file", w.workers[0].disk.text(policy.Path), "")

	optOut(w.servers[2])
	sent := w.servers[0].deliver(delivery{text: schedulerAndOneKubelet})
	contains(t, sent.survey.Obstacle, "every server needs it", "server-3")
	equal(t, "the first server's file", w.servers[0].disk.text(policy.Path), everyKubelet)
}

func TestACanaryThatFailsKeepsTheFileFromTheOthers(t *testing.T) {
	w := liveEverywhere(t, 1, 2, pinned)
	sent := w.servers[0].deliver(delivery{text: pinned + fatalKubelet, scope: fleet.Scope{First: "worker-2"}})
	sent.gives(fleet.Failed, declined, declined, failed)
	equal(t, "the files", w.files(), []string{pinned, pinned, pinned + fatalKubelet})
	contains(t, w.servers[0].deliver(delivery{text: pinned + fatalKubelet}).survey.Obstacle, "refused by worker-2")

	// The server's own file is still the good one, which must not be what is left.
	w.servers[0].ask(rollAllBack).gives(fleet.Succeeded, unchanged, unchanged, done)
	w.settle()
	w.allHave(pinned)
	equal(t, "restarts", w.restarts(), []int{1, 0, 2})
	for _, m := range w.machines {
		m.is("live")
	}
}

func TestACanaryGoesBeforeEveryOtherNode(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	sent := w.servers[0].beginDelivering(delivery{text: everyKubelet, scope: fleet.Scope{First: "worker-2"}})
	w.until("the canary is live", func() bool { return w.workers[1].state().Current.Policy != "" })
	equal(t, "the files", w.files(), []string{"", "", everyKubelet})
	sent.await().gives(fleet.Succeeded, done, done, done)
}

func TestAFailedPolicyIsDeliveredAgainOnlyWithRetry(t *testing.T) {
	w := newWorld(t, 1, 3, 0)
	server := w.servers[0]
	equal(t, "the ending", server.deliver(delivery{text: fatalKubelet}).summary.Ending, fleet.Failed)
	server.ask(rollAllBack).gives(fleet.Succeeded, done, done, done)
	w.settle()
	w.allHave("")
	contains(t, server.deliver(delivery{text: fatalKubelet}).survey.Obstacle, "this policy failed on", "--retry")
	equal(t, "the obstacle", server.deliver(delivery{text: fatalKubelet, retry: true}).survey.Obstacle, "")
}

func TestOnlyTheNodesThatAreMeantAreAsked(t *testing.T) {
	w := liveEverywhere(t, 1, 2, pinned)
	server, one := w.servers[0], fleet.Scope{Only: []string{"*-2"}}
	server.deliver(delivery{text: pinned + everyKubelet, scope: one}).gives(fleet.Succeeded, done)
	server.askOf(fleet.Scope{Only: []string{"workers"}}, restartAll, nil).gives(fleet.Succeeded, done, done)
	equal(t, "restarts", w.restarts(), []int{1, 1, 2})

	server.askOf(one, rollAllBack, nil).gives(fleet.Succeeded, done)
	w.allHave(pinned)
	contains(t, fmt.Sprint(fleet.Scope{Only: []string{"wroker-1"}}.Check(w.nodes())), "means no node", "worker-1")
	contains(t, fmt.Sprint(fleet.Scope{Only: []string{"servers"}, First: "worker-1"}.Check(w.nodes())), "not among")
}

func TestARestartOfWhatIsPendingPassesOverTheRest(t *testing.T) {
	w := newWorld(t, 1, 1, 2)
	w.workers[1].edit("", "debug: true\n")
	onlyPending := func(request *store.Request) { request.OnlyPending = true }
	w.servers[0].askOf(fleet.Scope{}, restartAll, onlyPending).gives(fleet.Succeeded, unchanged, unchanged, done).says("nothing to load")
	equal(t, "restarts", w.restarts(), []int{0, 0, 1})
}

func TestOneCommandReleasesEveryNode(t *testing.T) {
	w := newWorld(t, 1, 3, 2)
	w.servers[0].deliver(delivery{text: pinned + schedulerAndOneKubelet + oftenEnough}).gives(fleet.Succeeded, done, done, done, done, done)
	release := w.servers[0].beginAsking(store.Ask{Kind: store.Release}, time.Hour)
	equal(t, "servers down at once", w.mostDownUntil(w.servers, func() bool { return release.ended }), 1)
	release.gives(fleet.Succeeded, done, done, done, done, done)
	w.settle()
	for _, m := range w.machines {
		m.is("released")
		equal(t, "the config", m.config(), originalConfig)
	}
	equal(t, "restarts", w.restarts(), []int{2, 2, 2, 2, 0})
	equal(t, "the selector", w.selector("test"), "")
	equal(t, "the rules", len(w.api.ruleNames()), 0)
}

func TestAnOldDeliveryCannotBeReplayed(t *testing.T) {
	for name, loseState := range map[string]bool{"as it is": false, "after the node has lost its state and its report": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, 1, 1, 1)
			server, worker := w.servers[0], w.workers[0]
			object := w.api.nodes[worker.name]
			var recorded [][]byte
			sent := server.beginDelivering(delivery{text: everyKubelet})
			w.until("it has ended", func() bool {
				if object.request != nil && (recorded == nil || string(recorded[len(recorded)-1]) != string(object.request)) {
					recorded = append(recorded, object.request)
				}
				return sent.ended
			})
			var first store.Request
			_ = json.Unmarshal(recorded[0], &first)
			server.ask(rollAllBack).gives(fleet.Succeeded, done, done)
			if loseState {
				worker.stopDaemon()
				worker.disk.drop(store.Dir)
				worker.disk.drop("/run")
				object.report = nil
				worker.startDaemon()
			}

			w.api.parcel, w.api.parcelDigest = &kube.Parcel{Data: []byte(everyKubelet)}, first.Parcel.Digest
			for _, request := range recorded {
				object.request = request
				worker.wake()
				w.wait(time.Minute)
			}
			equal(t, "the requests that were replayed", len(recorded), 2)
			equal(t, "the reply", w.api.node(worker).Said().Reply.Result, declined)
			equal(t, "the worker's file", worker.disk.text(policy.Path), "")
		})
	}
}

func TestARollbackThatIsNotRootsLeavesTheFile(t *testing.T) {
	w := newWorld(t, 1, 1, 0)
	w.servers[0].deliver(delivery{text: everyKubelet}).gives(fleet.Succeeded, done)
	w.api.nodes["server-1"].lacksRoot = true
	w.servers[0].ask(rollAllBack).gives(fleet.Succeeded, done)
	w.allHave(everyKubelet)
	w.servers[0].is("held")
}

func TestNoSecretOfADeliveredFileIsInAReport(t *testing.T) {
	const password = "planted-password"
	w := newWorld(t, 1, 1, 1)
	text := "registries: {configs: {a.test: {auth: {username: u, password: " + password + "}}}}\nrke2: {all: {kube-proxy-extra-env: [LOGIN=" + password + "-2]}}\n"
	var published strings.Builder
	sent := w.servers[0].beginDelivering(delivery{text: text})
	w.until("it has ended", func() bool {
		for _, object := range w.api.nodes {
			published.Write(object.report)
			published.Write(object.request)
		}
		return sent.ended
	})
	sent.gives(fleet.Succeeded, done, done)
	contains(t, published.String(), "kube-proxy-extra-env: LOGIN=")
	equal(t, "the password is published", strings.Contains(published.String(), password), false)
}

// Whichever write a daemon is killed after, the file is installed once, and the way back is kept.
func TestADeliveryAndItsRollbackOutliveAKillAtEveryWrite(t *testing.T) {
	for n := 1; ; n++ {
		w := liveEverywhere(t, 1, 0, pinned)
		m := w.servers[0]
		writes := 0
		w.after = func(e effect) error {
			if e.kind == diskWrite && w.running == m.daemon {
				if writes++; writes == n {
					w.running.kill()
				}
			}
			return nil
		}
		m.deliver(delivery{text: pinned + everyKubelet}).gives(fleet.Succeeded, done)
		m.ask(rollAllBack).gives(fleet.Succeeded, done)
		w.settle()
		w.allHave(pinned)
		m.is("live")
		if writes < n || t.Failed() {
			return
		}
	}
}

// etcdIsDown is a machine whose etcd member does not come back from a start with a flag of the policy's.
type etcdIsDown struct{ *machine }

func (m etcdIsDown) Prove(ctx context.Context, subject prove.Subject) prove.Verdict {
	switch {
	case !strings.Contains(m.loaded, "heartbeat-interval"):
		return m.machine.Prove(ctx, subject)
	case subject.IsNarrow:
		return prove.Verdict{Result: prove.Delayed, Reason: "etcd is not healthy"}
	}
	return prove.Verdict{Reason: "etcd is not healthy"}
}

func TestAFaultOfEtcdIsNoDelayWhenThePolicyHasChangedItsSettings(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.stopDaemon()
	m.save(pinned + "rke2: {servers: {etcd-arg: [heartbeat-interval=400]}}\nrestart: {timeout: 30s}\n")
	apply := &command{intent: intent(store.Apply)}
	apply.process = w.spawn(m, "apply", func(ctx context.Context) {
		engine := m.newEngine("apply")
		engine.Prober = etcdIsDown{m}
		apply.outcome, apply.err = engine.Run(ctx, apply.intent)
	})
	w.sawCommand(m, apply)
	apply.await().ends(Failed)
	m.is("held", "etcd is not healthy")
}

func TestAManagerThatAKeyOfThePolicyStopsLaterIsRolledBack(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.save(pinned + "rke2: {servers: {kube-controller-manager-extra-env: [A=" + lateFault + "]}}\n")
	w.settle()
	m.is("held", lateWords)
}

// trafficOf is what a delivery that restarts every node costs the API, beyond what the idle daemons cost in the same time.
func trafficOf(t testing.TB, workers int) (delivering, idle traffic) {
	w := newWorld(t, 1, 3, workers)
	w.api.traffic = &delivering
	began := w.elapsed
	sent := w.servers[0].beginDelivering(delivery{text: everyKubelet, patience: store.LongestRequest})
	for !sent.ended {
		w.log = w.log[max(0, len(w.log)-200):]
		w.wait(time.Minute)
	}
	equal(t, "the ending", sent.summary.Ending, fleet.Succeeded)
	took := w.elapsed - began

	const sample = time.Hour
	w.api.traffic = nil
	w.settle()
	w.api.traffic = &idle
	w.wait(sample)
	share := float64(took) / float64(sample)
	idle = traffic{int(share * float64(idle.requests)), int(share * float64(idle.bytes))}
	return traffic{delivering.requests - idle.requests, delivering.bytes - idle.bytes}, idle
}

func TestADeliverysTrafficGrowsNoFasterThanTheWorkers(t *testing.T) {
	const few, many = 10, 40
	small, _ := trafficOf(t, few)
	large, _ := trafficOf(t, many)
	if large.requests/many > small.requests/few || large.bytes/many > small.bytes/few {
		t.Errorf("%d workers cost %+v, and %d cost %+v", few, small, many, large)
	}
}

// BenchmarkDelivery has the figures of docs/reference/figures.md.
func BenchmarkDelivery(b *testing.B) {
	for _, workers := range []int{125, 250, 500} {
		b.Run(fmt.Sprint("workers=", workers), func(b *testing.B) {
			cost, idle := trafficOf(b, workers)
			b.ReportMetric(float64(cost.requests)/float64(workers), "requests/worker")
			b.ReportMetric(float64(cost.bytes)/float64(workers)/1024, "KiB/worker")
			b.ReportMetric(float64(idle.requests)/float64(workers), "idle-requests/worker")
			b.ReportMetric(float64(idle.bytes)/float64(workers)/1024, "idle-KiB/worker")
		})
	}
}

func TestARollbackOfADeliveryThatIsRunAgainFinishesAndGoesNoFurther(t *testing.T) {
	w := liveEverywhere(t, 1, 2, pinned)
	server, away := w.servers[0], w.workers[1]
	before := server.state().Current.Policy
	server.deliver(delivery{text: pinned + everyKubelet})
	away.powerOff()
	equal(t, "the first ending", server.ask(rollAllBack).summary.Ending, fleet.Failed)
	away.powerOn()
	w.settle()
	equal(t, "the second ending", server.ask(rollAllBack).summary.Ending, fleet.Succeeded)
	for _, m := range w.machines {
		equal(t, m.name+"'s file", m.disk.text(policy.Path), pinned)
		equal(t, m.name+"'s policy", m.state().Current.Policy, before)
	}
}

func TestARollbackOfADeliveryOfOtherWordsLeavesEveryNodeOnThePolicy(t *testing.T) {
	w := liveEverywhere(t, 1, 1, pinned)
	server := w.servers[0]
	server.deliver(delivery{text: pinned + everyKubelet})
	delivered := server.state().Current.Policy
	server.deliver(delivery{text: pinned + everyKubelet + "# a comment\n", scope: fleet.Scope{Only: []string{"workers"}}})
	server.ask(rollAllBack)
	for _, m := range w.machines {
		equal(t, m.name+"'s file", m.disk.text(policy.Path), pinned+everyKubelet)
		equal(t, m.name+"'s policy", m.state().Current.Policy, delivered)
	}
	server.ask(rollAllBack)
	for _, m := range w.machines {
		equal(t, m.name+"'s file after another rollback", m.disk.text(policy.Path), pinned)
	}
}

func TestAnEarlierDeliveryThatAPersonHasPutBackIsNotOverwritten(t *testing.T) {
	w := newWorld(t, 1, 1, 1)
	server, worker := w.servers[0], w.workers[0]
	server.deliver(delivery{text: everyKubelet})
	server.deliver(delivery{text: everyKubelet + mirror})
	worker.save(everyKubelet)
	w.settle()
	equal(t, "the obstacle", server.deliver(delivery{text: everyKubelet + mirror + pinned}).survey.Obstacle, "it is refused by worker-1")
	equal(t, "the file", worker.disk.text(policy.Path), everyKubelet)
}

func TestAPlanDoesNotBreakIntoADeliveryToWorkersAlone(t *testing.T) {
	w := newWorld(t, 1, 1, 6)
	server := w.servers[0]
	sent := server.beginDelivering(delivery{text: everyKubelet, scope: fleet.Scope{Only: []string{"workers"}}})
	w.until("a worker has the file", func() bool { return w.workers[0].disk.text(policy.Path) != "" })
	contains(t, fmt.Sprint(server.deliver(delivery{text: mirror, onlyPlans: true}).err), "is under way")
	equal(t, "the ending", sent.await().summary.Ending, fleet.Succeeded)
}

func TestAServerThatDeclinesADeliveryLateKeepsItFromFurtherWorkers(t *testing.T) {
	w := newWorld(t, 1, 3, 6)
	edited := w.servers[2]
	sent := w.servers[0].beginDelivering(delivery{text: everyKubelet})
	w.until("it has judged the file", func() bool { return edited.state().Request != nil && edited.state().Request.Judged != nil })
	edited.edit("", "debug: true\n")
	equal(t, "the ending", sent.await().summary.Ending, fleet.Failed)
	equal(t, "the last worker's file", w.workers[5].disk.text(policy.Path), "")
}
