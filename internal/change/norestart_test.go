package change

import (
	"context"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func auditedAt(version string) string {
	return "namespaces: {test: {podSecurity: {audit: 'restricted:" + version + "'}}}\n"
}

func (w *world) auditVersion() string {
	return w.api.namespaces["test"].Fields[deploy.LevelLabel("audit")+"-version"]
}

func acceptingApply() Intent {
	apply := intent(store.Apply)
	apply.Accept = true
	return apply
}

func TestAChangeOfObjectsIsProvenWithNoSoakLockOrRestart(t *testing.T) {
	w := liveEverywhere(t, 1, 0, baseline)
	m := w.servers[0]
	m.stopDaemon()
	m.save(baseline + auditedAt("v1.30") + reporting)
	began, leaseWrites := w.elapsed, w.api.leaseWrites
	m.run(intent(store.Apply)).ends(Done)
	equal(t, "the label", w.auditVersion(), "v1.30")
	equal(t, "proven anew", m.state().Current.Proven.Equal(m.lastEvent().Time), true)
	equal(t, "quick", w.elapsed-began < time.Second, true)
	equal(t, "writes of the Lease", w.api.leaseWrites, leaseWrites)
	equal(t, "counted as a restart", m.lastEvent().Restarted, false)
}

func TestObjectsThatRefusePodsAreTakenBack(t *testing.T) {
	for name, c := range map[string]struct {
		servers      int
		before, want string
	}{
		"an addition":                       {1, "", ""},
		"an addition on the first of three": {3, "", ""},
		"a change":                          {1, auditedAt("v1.30"), "v1.30"},
		"a change on the last of three":     {3, auditedAt("v1.30"), "v1.30"},
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, c.servers, 0, baseline+c.before)
			for _, m := range w.servers {
				m.save(baseline + auditedAt(fatalVersion))
				m.edit("", "debug: true\n")
				m.run(acceptingApply())
				w.settle()
			}
			halts := w.api.lock().Halts
			if len(halts) != 1 {
				t.Fatalf("halts: %v", halts)
			}
			m := w.named(halts[0].Node)
			m.is("held")
			equal(t, "the outcome", m.lastEvent().Outcome, store.RolledBack)
			equal(t, "the label", w.auditVersion(), c.want)
			equal(t, "restarts", m.restarts, 1)
			contains(t, m.disk.text(configPath), "debug: true")
		})
	}
}

func TestObjectsAreNotTakenBackWithoutEvidence(t *testing.T) {
	for name, strike := range map[string]func(*world){
		"the write is refused": func(w *world) { w.refuse(namespaceWrite, errWebhook) },
		"the API goes down":    func(w *world) { w.refuse(apiRead, errNoAnswer) },
		"the kubelet fails":    func(w *world) { w.servers[0].ailment = kubeletIsDown },
		"all pods are refused": func(w *world) { w.podsRefusedBy = "a new webhook" },
	} {
		t.Run(name, func(t *testing.T) {
			w := liveEverywhere(t, 1, 0, baseline)
			m := w.servers[0]
			m.save(baseline + auditedAt("v1.30"))
			m.awaitPhase(store.Proving)
			strike(w)
			w.wait(2 * time.Minute)
			equal(t, "the policy in force", string(m.state().Current.Policy), m.policyDigest())
			equal(t, "a journal", m.state().ChangeInProgress(), false)
			w.fault, w.podsRefusedBy, m.ailment = nil, "", ""
			w.settle()
			m.is("live")
			equal(t, "the label", w.auditVersion(), "v1.30")
		})
	}
}

// killAt kills the process that has just had the nth effect from now. The result says whether it has come to that.
func (w *world) killAt(n int) *bool {
	wasKilled := new(bool)
	w.after = func(e effect) error {
		if e.kind == apiRead {
			return nil
		}
		if n--; n == 0 {
			*wasKilled = true
			w.running.kill()
		}
		return nil
	}
	return wasKilled
}

func TestAChangeOfObjectsSurvivesAKillAtEachStep(t *testing.T) {
	for version, want := range map[string]struct{ state, label string }{"v1.31": {"live", "v1.31"}, fatalVersion: {"held", "v1.30"}} {
		for step, goesOn := 1, true; goesOn; step++ {
			w := liveEverywhere(t, 1, 0, baseline+auditedAt("v1.30"))
			m := w.servers[0]
			wasKilled := w.killAt(step)
			w.saveAccepted(baseline+auditedAt(version), m)
			w.settle()
			m.is(want.state)
			equal(t, "the label", w.auditVersion(), want.label)
			equal(t, "the lock's holder", w.api.lock().Holder, "")
			goesOn = *wasKilled
		}
	}
}

func TestAKilledCommandOnATreeIsFinishedByTheNext(t *testing.T) {
	for step, goesOn := 1, true; goesOn; step++ {
		w := newWorld(t, 1, 0, 0)
		m := newMachine(w, "image", true)
		m.save(baseline)
		wasKilled := w.killAt(step)
		for range 2 {
			p := w.spawn(m, "apply", func(ctx context.Context) {
				tree := &Engine{Observer: m.newEngine("apply").Observer, NodeLock: m}
				tree.Observer.Systemd = nil
				if _, err := tree.Run(ctx, intent(store.Apply)); err != nil {
					t.Errorf("killed at step %d: %v", step, err)
				}
			})
			w.until("apply has ended", func() bool { return p.ended })
		}
		equal(t, "the outcome", m.lastEvent().Outcome, store.Staged)
		equal(t, "a journal", m.state().ChangeInProgress(), false)
		contains(t, m.config(), string(m.state().Current.Revision))
		goesOn = *wasKilled
	}
}

func TestAServerThatFindsTheObjectsInPlaceNeverTakesThemBack(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline)
	w.servers[0].save(baseline + auditedAt("v1.30"))
	w.settle()
	m, writes := w.servers[1], w.api.namespaceWrites
	m.save(baseline + auditedAt("v1.30"))
	m.awaitPhase(store.Proving)
	w.podsRefusedBy = "a new webhook"
	w.settle()
	equal(t, "the outcome", m.lastEvent().Outcome, store.Live)
	equal(t, "writes", w.api.namespaceWrites, writes)
}

func TestObjectsStayTakenBackWhenAllServersGetTheFileAtOnce(t *testing.T) {
	for _, gap := range []time.Duration{0, 5 * time.Second} {
		w := liveEverywhere(t, 3, 0, baseline)
		for _, m := range w.servers {
			m.save(baseline + auditedAt(fatalVersion))
			w.wait(gap)
		}
		w.settle()
		equal(t, "the label", w.auditVersion(), "")
		for _, m := range w.servers {
			if m.state().Held == nil {
				m.is("waiting", "has taken this policy's objects back")
			}
		}

		w.saveAccepted(baseline+auditedAt("v1.30"), w.servers...)
		w.settle()
		equal(t, "the corrected label", w.auditVersion(), "v1.30")
		for _, m := range w.servers {
			m.is("live")
		}
	}
}

func TestAServerThatHasLostItsStateStripsNoObjects(t *testing.T) {
	const head = baseline + "podNodeSelector: {default: env=general}\n"
	w := newWorld(t, 1, 1, 0)
	w.api.addNamespace("prod")
	m := w.servers[0]
	m.save(head + "namespaces: {prod: {podSecurity: restricted}}\n")
	w.settle()
	m.stopDaemon()
	m.disk.drop(store.Dir)
	m.save(head + "namespaces: {prod: {podSecurity: restricted}, test: {podSecurity: {audit: 'restricted:" + fatalVersion + "'}}}\n")
	m.run(acceptingApply())
	w.settle()
	m.is("live", "but not proven")
	equal(t, "the level of prod", w.api.namespaces["prod"].Fields[enforceLabel], "restricted")
	equal(t, "kube-system is kept out of the default", w.api.namespaces["kube-system"].Fields.Has(deploy.SelectorAnnotation), true)
}

func TestAServerThatMayWriteNothingYetTakesNothingBack(t *testing.T) {
	const next = baseline + "namespaces: {prod: {podSecurity: restricted}, test: {podSecurity: {audit: 'restricted:v1.31'}}}\n"
	w := liveEverywhere(t, 3, 0, baseline+auditedAt("v1.30"))
	w.api.addNamespace("prod")
	w.servers[0].save(next)
	w.settle()
	w.servers[0].stopDaemon()
	m := w.servers[1]
	m.save(next)
	m.awaitPhase(store.Proving)
	writes := w.api.namespaceWrites
	w.podsRefusedBy = "a quota"
	w.settle()
	equal(t, "the outcome", m.lastEvent().Outcome, store.Live)
	equal(t, "writes", w.api.namespaceWrites, writes)
	equal(t, "the level of prod", w.api.namespaces["prod"].Fields[enforceLabel], "restricted")
}

// misbehaving is a machine whose health checks pass, and whose full proof does not.
type misbehaving struct{ *machine }

func (misbehaving) Prove(context.Context, prove.Subject) prove.Verdict {
	return prove.Verdict{Result: prove.Wrong, Reason: "it runs without a flag"}
}

func TestAFaultThatNoObjectCausedIsKeptAsADoubtAndDelaysNothing(t *testing.T) {
	w := liveEverywhere(t, 1, 0, baseline)
	m := w.servers[0]
	m.stopDaemon()
	m.save(baseline + "namespaces: {absent: {podSecurity: {audit: restricted}}}\n" + reporting)
	began := w.elapsed
	p := w.spawn(m, "apply", func(ctx context.Context) {
		engine := m.newEngine("apply")
		engine.Prober = misbehaving{m}
		if _, err := engine.Run(ctx, intent(store.Apply)); err != nil {
			t.Error(err)
		}
	})
	w.until("apply has ended", func() bool { return p.ended })
	equal(t, "quick", w.elapsed-began < wrongGrace/2, true)
	equal(t, "the doubt", m.state().Current.Doubt, "it runs without a flag")
}
