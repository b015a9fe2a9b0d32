package change

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const guards = rules.Floor + " " + rules.Hold

func (a *apiObjects) ruleNames() string { return strings.Join(slices.Sorted(maps.Keys(a.rules)), " ") }

// neverHoldsForNothing fails the test if the hold is ever in the cluster while one of some namespaces lacks its mark.
func (w *world) neverHoldsForNothing(names ...string) {
	w.after = func(e effect) error {
		for _, name := range names {
			hold, isHeld := w.api.rules[rules.Hold]
			if isHeld && strings.Contains(string(encoded(hold.rule)), name[:4]) && !w.api.namespaces[name].IsReady {
				w.t.Errorf("after the %s of %s, the pods of %s are refused", e.kind, e.what, name)
			}
		}
		return nil
	}
}

// staysAtRest checks that the daemons write no rule, however often they look.
func (w *world) staysAtRest() {
	w.t.Helper()
	writes := w.api.ruleWrites
	w.wait(time.Hour)
	equal(w.t, "further writes of rules", w.api.ruleWrites-writes, 0)
}

func TestTheHoldComesAfterTheMarksAndGoesBeforeThem(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.api.addNamespace("team-a")
	w.api.editNamespace("team-a", "kubectl", enforceLabel, new("privileged"))
	w.api.addNamespace("team-b")
	w.neverHoldsForNothing("team-a", "team-b")

	m.save(baseline + restrictedTeams)
	w.settle()
	equal(t, "the rules", w.api.ruleNames(), guards)
	equal(t, "an uncovered namespace is marked", w.api.namespaces["test"].IsReady, false)

	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the rules", w.api.ruleNames(), "")
	equal(t, "the mark is left", w.api.namespaces["team-b"].IsReady, false)
}

func TestTheHoldWaitsForANamespaceThatCannotBeMarked(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.api.addNamespace("team-a")
	w.neverHoldsForNothing("team-a")
	w.refuse(namespaceWrite, errWebhook)
	m.save(baseline + restrictedTeams)
	w.wait(10 * time.Minute)
	m.is("waiting", "guard.example.test")
	equal(t, "the rules", w.api.ruleNames(), rules.Floor)
}

func TestANamespaceIsMarkedWellAfterItsLabelEvenIfItClaimsToHaveHadOne(t *testing.T) {
	w, m := liveOn(t, baseline+restrictedTeams)
	m.stopDaemon()
	w.api.addNamespace("team-a")
	w.api.addNamespace("other")
	forged := w.api.namespaces["team-a"]
	forged.Fields[deploy.LabelledAnnotation], forged.Owned[deploy.LabelledAnnotation] = "restricted", "restricted"
	var writes []time.Duration
	w.after = func(e effect) error {
		if e.kind == namespaceWrite {
			writes = append(writes, w.elapsed)
		}
		return nil
	}
	m.disk.put(store.PausedFile, []byte("user test"))
	m.welcome("team-a", "other")
	equal(t, "the level", w.levelOf("team-a"), "restricted")
	equal(t, "it is ready", w.api.namespaces["team-a"].IsReady, true)
	equal(t, "writes", len(writes), 2)
	equal(t, "the mark waited", writes[1]-writes[0] >= 400*time.Millisecond, true)
}

// asBeforeGuards makes the cluster and the servers' states what a release with no guards would have left.
func (w *world) asBeforeGuards() {
	for _, m := range w.servers {
		m.stopDaemon()
		state := m.state()
		state.Current.Objects.Guard = deploy.NoGuard
		if err := store.New(m.disk).Save(state); err != nil {
			w.t.Fatal(err)
		}
		report := w.api.node(m).Report
		report.Guards = false
		w.api.nodes[m.name].report = encoded(report)
	}
	clear(w.api.rules)
	for _, m := range w.servers {
		m.startDaemon()
	}
	w.settle()
}

func TestAnUpgradeAddsNoGuardUntilSomeoneAppliesOnAnyServer(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+restrictedTeams)
	w.asBeforeGuards()
	equal(t, "the rules", w.api.ruleNames(), "")
	w.servers[1].is("live", "guards-pending")

	w.servers[0].run(intent(store.Apply)).ends(Done)
	w.settle()
	equal(t, "the rules", w.api.ruleNames(), guards)
	for _, m := range w.servers {
		equal(t, m.name+" guards", m.state().Current.Objects.Guards(), true)
		equal(t, "restarts", m.restarts, 1)
	}
	w.staysAtRest()
}

func TestReportTurnsTheGuardsOffOnceEveryServerSaysSo(t *testing.T) {
	w := withTeam(t, 3, baseline+restrictedTeams)
	first := w.servers[0]
	first.save(baseline + restrictedTeams + reporting)
	w.settle()
	first.is("refused", "Guard of the namespaces: on")

	w.saveAccepted(baseline+restrictedTeams+reporting, first)
	w.settle()
	first.is("waiting", "once every server")
	equal(t, "the rules", w.api.ruleNames(), guards)
	equal(t, "the mark", w.api.namespaces["team-a"].IsReady, true)
	w.staysAtRest()

	w.saveAccepted(baseline+restrictedTeams+reporting, w.servers[1:]...)
	w.settle()
	equal(t, "the rules", w.api.ruleNames(), "")

	w.saveEverywhere(baseline + restrictedTeams)
	w.settle()
	equal(t, "the rules", w.api.ruleNames(), guards)
}

func TestServersWithThreePoliciesLeaveARuleAsItIs(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+withRule("first"))
	w.saveAccepted(baseline+withRule("second"), w.servers[0])
	w.saveAccepted(baseline, w.servers[1])
	w.settle()
	equal(t, "the rule", w.api.expression(), "first")
	w.staysAtRest()

	clear(w.api.rules)
	w.api.changed()
	w.settle()
	equal(t, "the rule is back", w.api.expression() != "", true)
	w.staysAtRest()

	w.saveAccepted(baseline+withRule("second"), w.servers[1:]...)
	w.settle()
	equal(t, "the rule", w.api.expression(), "second")
}

func TestARuleThatTheTwinStopsHoldsTheWholePolicy(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.verdictOnRules.Faults = []store.RuleEffect{{Rule: "mine", What: "has a mistake"}}
	m.save(withTTL(2) + withRule("typo"))
	w.wait(time.Hour)
	m.is("refused", "steward.yaml", "the rule mine has a mistake")
	equal(t, "restarts", m.restarts, 1)
	equal(t, "writes of rules", w.api.ruleWrites, 0)
	equal(t, "twins", w.ruleTrials, 1)
}

func TestARuleWaitsForWhatMayPassWithNoEditOfThePolicy(t *testing.T) {
	for words, verdict := range map[string]store.RuleVerdict{
		"Deployment/web would be refused by the rule mine": {Refusals: []store.RuleEffect{{Rule: "mine", Workload: "Deployment/web", Denies: true}}},
		"could not be tried on a twin: no memory":          {Untried: "no memory"},
	} {
		w, m := liveOn(t, baseline)
		w.verdictOnRules = verdict
		m.save(baseline + withRule("strict"))
		w.wait(time.Minute)
		m.is("refused", words)

		w.verdictOnRules = store.RuleVerdict{}
		w.wait(11 * time.Minute)
		m.is("live")
		equal(t, "the rule", w.api.expression(), "strict")
	}
}

func TestARuleFollowsItsRestartWithOneAcceptanceAndCanStillBeTakenBack(t *testing.T) {
	w, m := liveOn(t, pinned+withRule("first"))
	w.verdictOnRules.Refusals = []store.RuleEffect{{Rule: "mine", Denies: true}}
	m.stopDaemon()
	m.save(withTTL(2) + withRule("second"))
	m.run(acceptingApply()).ends(Done)
	equal(t, "the rule", w.api.expression(), "second")
	equal(t, "restarts", m.restarts, 2)

	m.save(withTTL(3) + withRule(fatalRule))
	m.run(acceptingApply()).ends(Failed)
	m.startDaemon()
	w.settle()
	m.is("held", "a rule refuses the Leases")
	equal(t, "the rule", w.api.expression(), "second")
	w.staysAtRest()
}

func TestARuleThatRefusesTheLockCanStillBeRemoved(t *testing.T) {
	w, m := liveOn(t, baseline)
	m.save(baseline + withRule("first"))
	w.settle()
	w.refuse(leaseWrite, errWebhook)
	w.saveAccepted(baseline, m)
	w.wait(time.Minute)
	equal(t, "the rules", w.api.ruleNames(), "")
}

func TestAReleaseThatKeepsThePolicyEndsTheHoldWithTheLastServer(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+restrictedTeams)
	keep := intent(store.Release)
	keep.Keep = true
	for i, want := range []string{guards, guards, rules.Floor} {
		w.servers[i].run(keep).ends(Done)
		w.settle()
		equal(t, "the rules", w.api.ruleNames(), want)
	}
}

func podOf(namespace, image string, isPrivileged bool) kube.Workload {
	container := corev1.Container{Name: "c", Image: image, SecurityContext: &corev1.SecurityContext{Privileged: &isPrivileged}}
	return kube.Workload{Namespace: namespace, Name: "Pod/one", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}}
}

func TestImagesArePreviewedOutsideTheSystem(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.api.workloads = []kube.Workload{podOf("kube-system", "evil", false), podOf("test", "a.test/web:1", false), podOf("app", "web:1", false)}
	m.save(baseline + "images: {allow: [a.test]}\n")
	w.wait(time.Minute)
	equal(t, "refusals", m.messagesOf(finding.WouldRefuse), "namespace app: Pod/one would be refused: the image docker.io/library/web:1 is not under images.allow")
	equal(t, "the rules", w.api.ruleNames(), "")
}

func TestARunningPodThatBreaksItsLevelIsReported(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.api.workloads = []kube.Workload{podOf("kube-system", "a", true), podOf("test", "a", true)}
	equal(t, "pods", *m.status().Breaches, 1)
	equal(t, "findings", m.messagesOf(finding.PodBreaksLevel), "namespace test: Pod/one runs with what baseline:latest forbids: privileged")
}

func TestARuleIsTakenBackWhileAnotherServerHasYetToTryIt(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned)
	first := w.servers[0]
	w.after = func(effect) error {
		if first.state().Current.Objects.Untried {
			first.disk.put(store.PausedFile, []byte("user test"))
		}
		return nil
	}
	first.save(withTTL(2) + withRule(fatalRule))
	w.wait(5 * time.Minute)
	equal(t, "the first server has stopped between its steps", first.state().Current.Objects.Untried, true)
	w.saveEverywhere(withTTL(2) + withRule(fatalRule))
	w.wait(time.Hour)
	equal(t, "the rule was written", w.api.ruleWrites > 2, true)
	equal(t, "the rule", w.api.expression(), "")
}

func TestARollbackPassesOverAPolicyThatNeverGotItsRules(t *testing.T) {
	w, m := liveOn(t, pinned+withRule("first"))
	w.saveAccepted(withTTL(2)+withRule(fatalRule), m)
	w.settle()
	m.is("held")
	equal(t, "waits", len(m.status().Waits), 0)
	w.saveAccepted(withTTL(2)+withRule("corrected"), m)
	w.settle()
	equal(t, "the rule", w.api.expression(), "corrected")

	m.run(intent(store.Rollback)).ends(Done)
	w.settle()
	equal(t, "the rule", w.api.expression(), "first")
}

func TestAHoldThatHasOutlivedTheStateIsReportedAndReleased(t *testing.T) {
	w := liveEverywhere(t, 1, 0, restrictedTeams)
	m := w.servers[0]
	m.stopDaemon()
	m.disk.drop(store.Dir)
	m.disk.drop(policy.Path)
	m.is("no-policy", "guard-unattended")
	m.run(intent(store.Release)).ends(Done)
	equal(t, "the rules", w.api.ruleNames(), rules.Floor)
}

func TestNoNamespaceIsWelcomedUnderAPolicyThatWasTakenBack(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+restrictedTeams)
	for _, m := range w.servers {
		m.stopDaemon()
	}
	report := w.api.node(w.servers[1]).Report
	report.TakesBack = report.Live
	w.api.nodes[w.servers[1].name].report = encoded(report)
	w.api.addNamespace("team-a")
	w.servers[0].welcome("team-a")
	equal(t, "the level", w.levelOf("team-a"), "")
}

func (m *machine) welcome(names ...string) {
	p := m.world.spawn(m, "welcome", func(ctx context.Context) {
		if _, err := m.newEngine("welcome").Welcome(ctx, names); err != nil {
			m.world.t.Error(err)
		}
	})
	m.world.until("the welcome has ended", func() bool { return p.ended })
}

func TestTheHoldWaitsForANamespaceThatAnotherWriterWasFasterWith(t *testing.T) {
	w, m := liveOn(t, baseline)
	w.api.addNamespace("team-a")
	w.neverHoldsForNothing("team-a")
	w.fault = func(e effect) error {
		if e.kind != namespaceWrite {
			return nil
		}
		w.fault = nil
		return errConflict
	}
	m.save(baseline + restrictedTeams)
	w.settle()
	equal(t, "the rules", w.api.ruleNames(), guards)
}

func TestAnEditJustAfterTheWelcomeIsNotGivenBackByARollback(t *testing.T) {
	w, m := liveOn(t, baseline+restrictedTeams+restoring)
	w.api.addNamespace("team-a")
	welcomed := w.api.namespaces["team-a"]
	welcomed.Fields.SetLevel("enforce", admission.Level{Name: "restricted"})
	maps.Copy(welcomed.Owned, welcomed.Fields)
	w.api.editNamespace("team-a", "kubectl", enforceLabel, new("privileged"))
	w.promptly("team-a", "restricted")
	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the level", w.levelOf("team-a"), "")
}
