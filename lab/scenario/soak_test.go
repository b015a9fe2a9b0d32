//go:build soak

package scenario_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

var (
	soakChanges = flag.Int("changes", 100, "how many changes the soak makes")
	soakSeed    = flag.Uint64("seed", 1, "of the soak's changes and faults")
)

// wish is a policy of the soak.
type wish struct {
	env int // of namespace test; a new one needs no restart
	ttl int // an API server flag; a new one restarts every server
	bad string
}

func (w wish) String() string {
	return fmt.Sprintf("podSecurity: {enforce: baseline}\nrestart: {maxPerHour: 1000}\nnamespaces: {test: {nodeSelector: env=e%d}}\n"+
		"apiServer:\n  args:\n    event-ttl: %dm\n%s", w.env, 60+w.ttl, w.bad)
}

type changeKind struct {
	name  string
	share int           // of 20
	span  time.Duration // in which a fault is likely to meet it
	next  func(live wish, number int) wish
	await func(servers)
}

var changeKinds = []changeKind{
	{"restarts every server", 6, 45 * time.Second, func(w wish, n int) wish { return wish{env: n, ttl: n} }, servers.awaitLive},
	{"changes only objects", 8, 3 * time.Second, func(w wish, n int) wish { return wish{env: n, ttl: w.ttl} }, servers.awaitLive},
	{"kills the API server", 3, 25 * time.Second, func(w wish, n int) wish {
		return wish{n, n, "    proxy-client-cert-file: /etc/hostname\n    proxy-client-key-file: /etc/hostname\n" + twinWaived}
	}, servers.awaitHalted},
	{"fails the rehearsal", 1, 4 * time.Second, func(w wish, n int) wish { return wish{n, n, "    goaway-chance: 0.5\n"} }, servers.awaitRefused},
	{"fails the check", 2, time.Second, func(w wish, n int) wish { return wish{n, n, "podNodeSelector: {default: all}\n"} }, servers.awaitRefused},
}

func (s servers) awaitRefused() {
	for _, n := range s {
		n.await("refused")
	}
}

// awaitHalted waits until one server has tried the policy, and the others will not.
func (s servers) awaitHalted() {
	must(s[0].t, rig.Every(s[0].t.Context(), time.Second, patience, func() error {
		var states []string
		held, halted := 0, 0
		for _, n := range s {
			status := n.status()
			if states = append(states, status.State+": "+status.Reason); status.State == "held" {
				held++
			} else if status.State == "waiting" && strings.Contains(status.Reason, "this policy failed on") {
				halted++
			}
		}
		if held != 1 || halted != len(s)-1 {
			return fmt.Errorf("%q", states)
		}
		return nil
	}))
}

func TestSoak(t *testing.T) {
	l := up(t, rig.Options{Servers: 3})
	all := servers{l.server(1), l.server(2), l.server(3)}
	// One daemon is spared the faults, since a leak shows only in a process that lasts.
	victims, witness := all[:2], all[2]
	random := rand.New(rand.NewPCG(*soakSeed, 0))
	var deck []changeKind
	for _, kind := range changeKinds {
		for range kind.share {
			deck = append(deck, kind)
		}
	}

	all[0].sh("kubectl create namespace test")
	var live wish
	all.save(live.String())
	all.awaitLive()
	ledger, guard, tally := newLedger(all), &quorumGuard{servers: all}, map[string]int{}
	var early footprint

	meanwhile(guard.look, func() {
		for number := 1; number <= *soakChanges; number++ {
			if number%len(deck) == 1 {
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			kind, dice := deck[number%len(deck)], random.IntN(100)
			delay, victim := time.Duration(random.Int64N(int64(kind.span))), victims[random.IntN(len(victims))]
			l.step(fmt.Sprintf("change %d %s", number, kind.name), func() {
				asked := kind.next(live, number)
				all.save(asked.String())
				tally["file events"] += witness.makeNoise()
				if dice < 70 {
					time.Sleep(delay)
					victim = victims.changingOr(victim)
					ledger.edit(victim, dice%10 == 0)
					tally[strike(victim, guard, dice)]++
				}
				kind.await(all)
				if tally["changes, each of which "+kind.name]++; asked.bad == "" {
					live = asked
				}
				all.awaitServing(live)
				guard.restored()
				ledger.audit()
			})
			if number == min(len(deck), *soakChanges/2) {
				early = witness.footprint()
			}
		}
	})

	late := witness.footprint()
	t.Logf("%v", tally)
	t.Logf("%d writes to the cluster, at most %.1fs apart", guard.writes, guard.longest.Seconds())
	t.Logf("%d edits of RKE2's config, %d of them set aside by a rollback and found in its copy", ledger.count, ledger.setAside)
	t.Logf("the spared daemon early: %v", early)
	t.Logf("the spared daemon late:  %v", late)
	equal(t, "the spared daemon's start", late.started, early.started)
	if late.goroutines > early.goroutines || late.files > early.files || late.heapMiB > early.heapMiB+0.5 {
		t.Error("the daemon has grown")
	}
}

func strike(victim node, guard *quorumGuard, dice int) (what string) {
	switch {
	case dice < 15:
		guard.cut()
		must(victim.t, victim.PowerOff())
		must(victim.t, victim.Boot(victim.t.Context()))
		what = "power cuts"
	case dice < 55:
		victim.eventually("systemctl kill -s KILL rke2-steward")
		what = "kills"
	default:
		what = "edits with no fault"
	}
	victim.t.Logf("  %s: %s", what, victim.Name)
	return what
}

// changingOr prefers a server that is in the middle of a change.
func (s servers) changingOr(other node) node {
	for _, n := range s {
		if n.journal().Phase != "" {
			return n
		}
	}
	return other
}

// awaitServing waits until every server runs a policy, and the lock is free.
func (s servers) awaitServing(live wish) {
	for _, n := range s {
		n.eventually(fmt.Sprintf("pgrep -a kube-apiserver | grep -e '--event-ttl=%dm'", 60+live.ttl))
		n.until(func() error {
			selector, err := offer(n.api, "test", false)
			if want := fmt.Sprintf(`{"env":"e%d"}`, live.env); err == nil && selector != want {
				err = fmt.Errorf("%s gives %s, not %s", n.Name, selector, want)
			}
			return err
		})
	}
	s[0].eventually("rke2-steward status --cluster | grep 'The lock is free'")
}

// makeNoise creates, writes and removes files in a folder that the daemon watches, and returns the number of events.
func (n node) makeNoise() int {
	const files = 334
	n.sh(fmt.Sprintf("cd /etc/rancher/rke2; for i in $(seq %d); do echo $i >noise-$i; done; rm noise-*", files))
	return 3 * files
}
