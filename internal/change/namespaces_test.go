package change

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const (
	enforceLabel    = deploy.SecurityPrefix + "enforce"
	restrictedTeams = "namespaces: {team-*: {podSecurity: restricted}}\n"
	restoring       = "namespaceDrift: restore\n"
	reporting       = "namespaceDrift: report\n"
)

// withTeam has a namespace team-a, made after the policy went live.
func withTeam(t *testing.T, servers int, policy string) *world {
	w := liveEverywhere(t, servers, 0, policy)
	w.api.addNamespace("team-a")
	w.settle()
	return w
}

func (w *world) levelOf(namespace string) string {
	return w.api.namespaces[namespace].Fields[enforceLabel]
}

// promptly lets a few seconds pass, after which a namespace must have a level.
func (w *world) promptly(namespace, level string) {
	w.t.Helper()
	w.wait(5 * time.Second)
	equal(w.t, "the level of "+namespace, w.levelOf(namespace), level)
}

func (m *machine) messagesOf(code finding.Code) string {
	var messages []string
	for _, found := range m.status().Findings {
		if found.Code == code {
			messages = append(messages, found.Message)
		}
	}
	return strings.Join(messages, "\n")
}

func TestANewNamespaceIsLabelledPromptlyWithNoRestart(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+restrictedTeams+restoring)
	w.api.addNamespace("team-a")
	w.api.addNamespace("other")
	w.promptly("team-a", "restricted")
	w.settle()
	equal(t, "the other's fields", len(w.api.namespaces["other"].Fields), 0)
	equal(t, "writes", w.api.namespaceWrites, 1)
	equal(t, "restores", len(w.api.restores), 0)
	for _, m := range w.servers {
		m.is("live")
		equal(t, "restarts", m.restarts, 1)
	}
}

func TestALoosenedLabelComesBackWithOneEvent(t *testing.T) {
	for said, value := range map[string]*string{`which kubectl-label had set to "privileged"`: new("privileged"), "which someone had removed": nil} {
		w := withTeam(t, 3, baseline+restrictedTeams+restoring)
		w.api.editNamespace("team-a", "kubectl-label", enforceLabel, value)
		w.promptly("team-a", "restricted")
		w.settle()
		equal(t, "Events", len(w.api.restores), 1)
		contains(t, w.api.restores[0], "team-a", said)
		w.servers[0].is("live")
		equal(t, "loosened namespaces", *w.servers[0].status().Loosened, 0)
	}
}

func TestWithoutRestoreOrOutsideThePolicyALoosenedLabelIsOnlyReported(t *testing.T) {
	for namespace, policy := range map[string]string{"team-a": baseline + restrictedTeams, "test": baseline + restrictedTeams + restoring} {
		w := withTeam(t, 1, policy)
		m := w.servers[0]
		w.api.editNamespace(namespace, "helm", enforceLabel, new("privileged"))
		w.settle()
		equal(t, "the level", w.levelOf(namespace), "privileged")
		contains(t, m.messagesOf(finding.NamespaceLoosened), "namespace "+namespace+" has enforce privileged", "helm")
		equal(t, "loosened namespaces", *m.status().Loosened, 1)
	}
}

func TestWhatKeepsChangingALabelIsReportedAndHoldsUpNoOtherNamespace(t *testing.T) {
	for name, c := range map[string]struct {
		isWebhook bool
		code      finding.Code
		words     string
	}{
		"a controller": {false, finding.NamespaceContested, "flux keeps changing"},
		"a webhook":    {true, finding.ObjectRefused, "a webhook or a controller then undoes it"},
	} {
		t.Run(name, func(t *testing.T) {
			w := withTeam(t, 3, baseline+restrictedTeams+restoring)
			loosen := func() { w.api.editNamespace("team-a", "flux", enforceLabel, new("privileged")) }
			if c.isWebhook {
				w.api.afterApply = func(string) { loosen() }
			}
			for range 600 {
				loosen()
				w.wait(time.Second)
			}
			const mostForEachServer = 12
			if writes := w.api.namespaceWrites; writes < 4 || writes > 3*mostForEachServer {
				t.Errorf("%d writes in ten minutes", writes)
			}
			loosen()
			for _, m := range w.servers {
				contains(t, m.messagesOf(c.code), c.words, "team-a")
				contains(t, m.messagesOf(finding.NamespaceLoosened), "flux has set its label")
				equal(t, "restarts", m.restarts, 1)
			}
			w.api.addNamespace("team-b")
			w.promptly("team-b", "restricted")

			w.api.afterApply = nil
			w.wait(25 * time.Minute)
			equal(t, "the level once it has stopped", w.levelOf("team-a"), "restricted")
			equal(t, "what is still reported", w.servers[0].messagesOf(c.code), "")
			w.servers[0].is("live")
		})
	}
}

func TestAContestedNamespaceHoldsUpNoChange(t *testing.T) {
	const policy = baseline + restrictedTeams + restoring
	w := withTeam(t, 1, policy)
	m := w.servers[0]
	w.api.workloads = []kube.Workload{{Namespace: "team-a", Name: "Deployment/root", Pod: &corev1.PodTemplateSpec{Spec: corev1.PodSpec{HostPID: true}}}}
	for second := range 200 {
		if second == 90 {
			m.save(policy + "apiServer: {args: {event-ttl: 2h}}\n")
		}
		w.api.editNamespace("team-a", "flux", enforceLabel, new("privileged"))
		w.wait(time.Second)
		if status := m.status(); status.State == "refused" {
			t.Fatal(status.Reason)
		}
	}
	equal(t, "restarts", m.restarts, 2)
	equal(t, "the policy in force", string(m.state().Current.Policy), m.policyDigest())
}

func TestAnEditOfASelectorIsRestoredAndRestartsNothing(t *testing.T) {
	w := liveEverywhere(t, 1, 0, "namespaces: {test: {nodeSelector: env=a, allowedSelectors: env=a}}\nrestart: {onConfigChange: true}\n"+restoring)
	for _, value := range []*string{new("disk=ssd"), new("env=b"), nil} {
		w.api.editNamespace("test", "kubectl-annotate", deploy.SelectorAnnotation, value)
		status := w.servers[0].status()
		equal(t, "the revision that is wanted meanwhile", status.Wanted, status.Running)
		w.settle()
		equal(t, "the selector", w.api.namespaces["test"].Fields[deploy.SelectorAnnotation], "env=a")
	}
	equal(t, "Events", len(w.api.restores), 3)
	equal(t, "restarts", w.servers[0].restarts, 1)
}

func TestTurningRestoreOnFixesASelectorThatItsWhitelistRefuses(t *testing.T) {
	const policy = "namespaces: {test: {nodeSelector: env=a, allowedSelectors: env=a}}\n"
	w := liveEverywhere(t, 1, 0, policy)
	w.api.editNamespace("test", "helm", deploy.SelectorAnnotation, new("env=b"))
	w.settle()
	w.saveEverywhere(policy + restoring)
	w.settle()
	w.servers[0].is("live")
	equal(t, "the selector", w.api.namespaces["test"].Fields[deploy.SelectorAnnotation], "env=a")
	equal(t, "restarts", w.servers[0].restarts, 1)
}

func TestAnOldVersionBesideThePolicysLevelQualifiesLive(t *testing.T) {
	w := withTeam(t, 1, baseline+restrictedTeams)
	for version, isInForce := range map[string]bool{"v1.0": false, "v1.99": true} {
		w.api.editNamespace("team-a", "helm", enforceLabel+"-version", &version)
		w.settle()
		equal(t, "all is in force at "+version, !strings.Contains(w.servers[0].status().Reason, "not all of the policy"), isInForce)
	}
}

func TestOneServersRollbackTakesOverNoStricterLabel(t *testing.T) {
	w := liveEverywhere(t, 3, 0, baseline+"namespaces: {team-*: {podSecurity: privileged}}\n"+restoring)
	w.saveEverywhere(baseline + restrictedTeams + restoring)
	w.settle()
	w.api.addNamespace("team-a")
	w.api.editNamespace("team-a", "helm", enforceLabel, new("restricted"))
	w.settle()
	w.servers[0].run(intent(store.Rollback))
	w.settle()
	equal(t, "the level", w.levelOf("team-a"), "restricted")
}

func TestARemovedLabelDoesNotComeBackWeakerOnOneServersWord(t *testing.T) {
	w := withTeam(t, 3, baseline+restrictedTeams+restoring)
	w.saveAccepted(baseline+"namespaces: {team-*: {podSecurity: baseline}}\n", w.servers[0])
	w.settle()
	w.api.editNamespace("team-a", "helm", enforceLabel, nil)
	w.settle()
	equal(t, "the level", w.levelOf("team-a"), "restricted")
}

func TestRemovingAPatternLeavesWhatOthersSet(t *testing.T) {
	w := withTeam(t, 3, baseline+restrictedTeams+restoring)
	w.api.editNamespace("team-a", "helm", deploy.SecurityPrefix+"warn", new("restricted"))
	w.api.addNamespace("team-own")
	w.api.editNamespace("team-own", "helm", enforceLabel, new("restricted"))
	w.settle()
	w.saveAccepted(baseline+restoring, w.servers[0])
	w.settle()
	equal(t, "the level while two servers have the pattern", w.levelOf("team-a"), "restricted")
	w.saveAccepted(baseline+restoring, w.machines...)
	w.settle()
	equal(t, "team-a", w.api.namespaces["team-a"].Fields, deploy.Fields{deploy.SecurityPrefix + "warn": "restricted"})
	equal(t, "team-own", w.api.namespaces["team-own"].Fields, deploy.Fields{enforceLabel: "restricted"})
}

func TestServersWithDifferentPoliciesDoNotFight(t *testing.T) {
	entries := []string{
		"{podSecurity: restricted}",
		"{podSecurity: baseline}",
		"{podSecurity: {enforce: 'restricted:v1.30', warn: restricted}}",
		"{podSecurity: {audit: restricted}, nodeSelector: env=a}",
		"{nodeSelector: env=b}",
		"{}",
	}
	policyWith := func(entry string) string {
		return pinnedElsewhere + "namespaces: {team-*: " + entry + "}\n" + restoring
	}
	for i, first := range entries {
		others := slices.Concat(entries[i+1:], entries[:i])
		for j, second := range others {
			third := others[(j+1)%len(others)]
			t.Run(fmt.Sprint(first, second, third), func(t *testing.T) {
				t.Parallel()
				w := withTeam(t, 3, policyWith(first))
				w.saveAccepted(policyWith(second), w.servers[1])
				w.saveAccepted(policyWith(third), w.servers[2])
				w.settle()
				w.api.addNamespace("team-b")
				w.api.editNamespace("team-a", "helm", enforceLabel, new("privileged"))
				w.settle()
				writes := w.api.namespaceWrites
				w.wait(6 * time.Minute)
				equal(t, "further writes", w.api.namespaceWrites-writes, 0)
				if writes > 8 || len(w.api.restores) > 1 {
					t.Errorf("%d writes, with the Events %q", writes, w.api.restores)
				}

				w.saveAccepted(policyWith(second), w.machines...)
				w.settle()
				wanted := w.servers[0].state().Current.Objects.For("team-b")
				equal(t, "team-b once they agree", w.api.namespaces["team-b"].Fields, wanted)
			})
		}
	}
}

// pinnedElsewhere turns PodNodeSelector on, so that a change of a pattern's selector needs no restart.
const pinnedElsewhere = baseline + "admission: {enable: [PodNodeSelector]}\n"
