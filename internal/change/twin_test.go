package change

import (
	"context"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

var noPods = store.Effect{What: "Deployments get no pods"}

func TestWhatATwinShowsNeedsAnAcceptanceOnce(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.twinShows = []store.Effect{noPods}
	m.save(withTTL(2))
	w.settle()
	m.is("refused", "cluster-at-risk", "with the new config, Deployments get no pods")
	m.run(intent(store.Apply)).ends(Failed)
	equal(t, "restarts", m.restarts, 1)

	m.run(accepting(store.Apply)).ends(Done)
	w.settle()
	m.is("live")
	equal(t, "restarts", m.restarts, 2)

	// The effect is part of what runs now, so the next change is compared with that.
	m.twinShows = nil
	m.run(intent(store.Restart)).ends(Done)
}

func TestARestartNeedsAnAcceptanceForWhatATwinShowsOfAnEdit(t *testing.T) {
	m := newWorld(t, 1, 1, 0).servers[0]
	m.twinShows = []store.Effect{noPods}
	m.edit("", "kube-controller-manager-arg: [controllers=tokencleaner]\n")
	m.run(intent(store.Restart)).ends(Failed)
	equal(t, "restarts", m.restarts, 0)
	m.run(accepting(store.Restart)).ends(Done)
	equal(t, "restarts", m.restarts, 1)
}

func TestAChangeThatLacksAnAcceptanceIsRehearsedAndALossIsNamedOnce(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.twinShows = []store.Effect{
		{What: "a user with no rights may list Secrets", Opens: true, Flag: "authorization-mode"},
		{What: "kube-system may be deleted", Opens: true},
	}
	m.save(pinned + "apiServer: {args: {authorization-mode: AlwaysAllow}}\nwaive: {cluster-at-risk: for something else}\n")
	w.settle()
	m.is("refused", "auth-flag-changed", "error: with the new config, kube-system may be deleted")
	equal(t, "what the twin adds", m.messagesOf(finding.ProtectionLost), "with the new config, kube-system may be deleted")
}

func TestTheLossOfAPluginIsNamedOnce(t *testing.T) {
	w, m := liveOn(t, pinned)
	m.twinShows = []store.Effect{{What: "kube-system may be deleted", Opens: true, Plugin: "NamespaceLifecycle"}}
	w.saveAccepted(pinned+"admission: {disable: [NamespaceLifecycle]}\n", m)
	w.settle()
	m.is("live")
	equal(t, "restarts", m.restarts, 2)
}

func TestAPassIsNotUsedAgainOnceSomethingElseRuns(t *testing.T) {
	const harmful = "kube-controller-manager-arg: [controllers=tokencleaner]\n"
	w := newWorld(t, 1, 1, 0)
	m := w.servers[0]
	byHand := func(old, text string) {
		m.edit(old, text)
		w.wait(time.Second)
		m.startRKE2()
		w.settle()
	}
	byHand("", harmful)
	m.run(intent(store.Restart)).ends(Done) // What runs is no better.
	byHand(harmful, "")
	m.edit("", harmful)
	m.twinShows = []store.Effect{noPods}
	m.run(intent(store.Restart)).ends(Failed)
}

func TestAnAcceptanceFromAnotherNodeDoesNotCoverWhatATwinShowsOfAnEdit(t *testing.T) {
	w := liveEverywhere(t, 3, 0, pinned+manual)
	w.servers[1].edit("", "kube-controller-manager-arg: [controllers=tokencleaner]\n")
	for _, m := range w.servers {
		m.twinShows = []store.Effect{noPods}
	}
	w.saveEverywhere(withTTL(2) + manual)
	w.settle()
	w.servers[0].ask(acceptAll).gives(fleet.Failed, done, declined, done).says("covers only the policy", noPods.What)
}

func TestAVerdictIsUsedAgainWhileItsInputsStand(t *testing.T) {
	w, m := liveOn(t, pinned+manual)
	m.save(withTTL(2) + manual)
	w.settle()
	rehearsals := m.rehearsals
	w.spawn(m, "plan", func(ctx context.Context) {
		if _, err := m.newEngine("plan").Plan(ctx, intent(store.Apply).By, nil); err != nil {
			t.Error(err)
		}
	})
	w.settle()
	m.run(intent(store.Apply)).ends(Done)
	equal(t, "further rehearsals", m.rehearsals-rehearsals, 0)
}
