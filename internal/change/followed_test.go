package change

import (
	"fmt"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	firstLabel  = "namespaces: {test: {podSecurity: {audit: baseline}}}\n"
	secondLabel = "namespaces: {test: {podSecurity: {audit: restricted}}}\n"
	watched     = "podSecurity: {enforce: baseline}\n" + oftenEnough
)

// lateChanges each load a late fault, and return the policy that is then in force.
var lateChanges = map[string]func(*machine) string{
	"a policy": func(m *machine) string { return m.applies(watched + lateArgs) },
	"an edit": func(m *machine) string {
		m.edit("", lateEdit)
		m.run(intent(store.Restart)).ends(Done)
		return watched
	},
	"a policy and an edit": func(m *machine) string {
		m.edit("", lateEdit)
		return m.applies(watched + lateArgs)
	},
	"an edit, and a policy of the same revision": func(m *machine) string {
		m.edit("", lateEdit)
		m.save(watched + "namespaceDrift: restore\n")
		m.run(intent(store.Restart)).ends(Done)
		return watched + "namespaceDrift: restore\n"
	},
}

// followers change the policy, and keep the revision.
var followers = map[string]func(m *machine, policy string){
	"a label": func(m *machine, policy string) { m.applies(policy + firstLabel) },
	"two labels": func(m *machine, policy string) {
		m.applies(policy + firstLabel)
		m.applies(policy + secondLabel)
	},
	"more labels than the history keeps": func(m *machine, policy string) {
		for minor := 20; minor < 32; minor++ {
			m.applies(policy + fmt.Sprintf("namespaces: {test: {podSecurity: {audit: 'restricted:v1.%d'}}}\n", minor))
		}
	},
	"a label, by a restart": func(m *machine, policy string) {
		m.save(policy + firstLabel)
		m.run(intent(store.Restart)).ends(Done)
	},
	"a label that is rolled back": func(m *machine, policy string) {
		m.applies(policy + firstLabel)
		m.run(intent(store.Rollback)).ends(Done)
	},
}

func (m *machine) applies(policy string) string {
	m.world.t.Helper()
	m.save(policy)
	m.run(intent(store.Apply)).ends(Done)
	return policy
}

func eachFollowedChange(t *testing.T, lateAfter time.Duration, then func(*testing.T, *world, *machine)) {
	for change, load := range lateChanges {
		for follower, follow := range followers {
			t.Run(change+"/"+follower, func(t *testing.T) {
				w, m := liveOn(t, watched)
				w.lateAfter = lateAfter
				good := m.revision
				follow(m, load(m))
				restarts := m.restarts
				equal(t, "the fault is there at first", m.hasLateFault(), true)

				w.wait(lateAfter + 10*time.Minute)
				then(t, w, m)
				equal(t, "the fault is there", m.hasLateFault(), false)
				equal(t, "the revision", m.revision, good)
				equal(t, "restarts", m.restarts, restarts+1)
			})
		}
	}
}

func TestProbationOutlastsAChangeWithNoRestart(t *testing.T) {
	eachFollowedChange(t, 3*time.Minute, func(t *testing.T, _ *world, m *machine) {
		equal(t, "the last event", m.lastEvent().Outcome, store.RolledBack)
	})
}

func TestABrokenNodeGoesBackFromWhatRKE2LoadedLast(t *testing.T) {
	eachFollowedChange(t, time.Hour, func(t *testing.T, _ *world, m *machine) {
		m.is("broken", lateWords)
		last := intent(store.Rollback)
		last.Last = true
		if m.state().Last.IsOvertaken {
			m.run(last).fails("no last change")
		} else {
			m.run(last).fails("the config that it runs now", "with nothing after it")
		}
		m.run(intent(store.Rollback)).ends(Done)
	})
}

func TestRollbackLastUndoesOnlyTheChangeThatFollowed(t *testing.T) {
	for change, load := range lateChanges {
		t.Run(change, func(t *testing.T) {
			w, m := liveOn(t, watched)
			w.lateAfter = time.Hour
			policy := load(m)
			before := m.state().Current.Policy
			m.applies(policy + firstLabel)

			last := intent(store.Rollback)
			last.Last = true
			m.run(last).ends(Done)
			equal(t, "the policy", m.state().Current.Policy, before)
			equal(t, "the fault is there", m.hasLateFault(), true)
			equal(t, "restarts", m.restarts, 2)
			m.run(last).fails("no last change")
		})
	}
}

func TestABrokenNodeGoesPastALabel(t *testing.T) {
	for name, before := range map[string]func(*machine){
		"after a rollback": func(m *machine) {
			m.applies(watched + "apiServer: {args: {event-ttl: 2h, runtime-config: " + lateFault + "=true}}\n")
			m.run(intent(store.Rollback)).ends(Done)
		},
		"with the state of an earlier release": func(m *machine) {
			m.applies(watched + lateArgs + firstLabel)
			m.rewriteLast(&store.LastChange{OfPolicy: true})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w, m := liveOn(t, watched)
			w.lateAfter = time.Hour
			good := m.revision
			m.applies(watched + lateArgs)
			before(m)
			m.applies(watched + lateArgs + firstLabel)
			w.wait(2 * time.Hour)
			m.is("broken", lateWords)

			m.run(intent(store.Rollback)).ends(Done)
			equal(t, "the revision", m.revision, good)
		})
	}
}

func TestAnEditIsRememberedPastTheRollbacksOfPolicies(t *testing.T) {
	w, m := liveOn(t, watched)
	w.lateAfter = time.Hour
	good := m.revision
	policy := m.applies(watched + "apiServer: {args: {event-ttl: 2h}}\n")
	m.edit("", lateEdit)
	m.run(intent(store.Restart)).ends(Done)
	m.applies(policy + firstLabel)
	m.run(intent(store.Rollback)).ends(Done)
	m.run(intent(store.Rollback)).ends(Done)
	w.wait(2 * time.Hour)

	m.run(intent(store.Rollback)).ends(Done)
	equal(t, "the edit is there", m.hasLateFault(), false)
	equal(t, "the revision", m.revision, good)
}

func TestARollbackOfTheClusterDoesNotRestartABrokenNodeToUndoALabel(t *testing.T) {
	w, m := liveOn(t, watched)
	w.lateAfter = time.Hour
	m.applies(watched + lateArgs)
	w.wait(time.Minute)
	m.applies(watched + lateArgs + firstLabel)
	w.wait(2 * time.Hour)

	m.ask(store.Ask{Kind: store.Rollback}).says("the config that it runs now")
	equal(t, "restarts", m.restarts, 2)
}

func (m *machine) rewriteLast(last *store.LastChange) {
	m.stopDaemon()
	state := m.state()
	state.Last = last
	if err := store.New(m.disk).Save(state); err != nil {
		m.world.t.Fatal(err)
	}
	m.startDaemon()
}
