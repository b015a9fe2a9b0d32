package change

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

var (
	simulatedRuns = flag.Uint64("runs", 60, "how many runs the simulation makes")
	firstSeed     = flag.Uint64("seed", 1, "the seed of the first run; each further one has the next")
)

// TestSimulation has operators and faults set upon a cluster. The watchdog checks the invariants all along.
func TestSimulation(t *testing.T) {
	debug.SetGCPercent(1000) // the heap is tiny, and collecting it would take a fifth of the time
	for seed := *firstSeed; seed < *firstSeed+*simulatedRuns; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			t.Parallel()
			t.Cleanup(func() {
				if t.Failed() {
					t.Logf("to see it again: go test ./internal/change -run TestSimulation -seed=%d -runs=1", seed)
				}
			})
			simulate(t, seed)
		})
	}
}

// A storm is the part of a run in which things go wrong.
type storm struct {
	*world
	policies []string
	// crashes and failures are each one in so many effects, or never if 0.
	crashes, failures int
	refusedKind       effectKind
}

func simulate(t *testing.T, seed uint64) {
	sizes := rand.New(rand.NewPCG(seed, 1))
	servers, workers := pick(sizes, 1, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 5), pick(sizes, 0, 0, 0, 0, 1, 2)
	s := &storm{world: newWorld(t, seed, servers, workers)}
	s.crashes, s.failures = pick(s.random, 0, 15, 50), pick(s.random, 0, 12, 40)
	s.refusedKind = pick(s.random, "", "", "", "", leaseWrite, nodeWrite, namespaceWrite, namespaceWrite, ruleWrite)
	for i := range 3 {
		s.policies = append(s.policies, s.newPolicy(i+1))
	}
	// These differ from the first policy only in their objects, so that some changes need no restart.
	if !strings.Contains(s.policies[0], "namespaces:") {
		s.policies = append(s.policies, s.policies[0]+auditedAt("v1.30"), s.policies[0]+auditedAt(fatalVersion))
	}
	s.fault, s.after = s.strikeBefore, s.strikeAfter

	if s.oneIn(3) {
		s.age(20 * day)
	}
	if s.oneIn(3) {
		s.deliverFrom(s.servers[0], s.policies[0])
	} else {
		s.saveEverywhere(s.policies[0])
	}
	for range 2 + s.random.IntN(5) {
		s.wait(time.Duration(s.random.IntN(15_000)) * time.Millisecond)
		s.act(pick(s.random, s.machines...))
	}
	// A refusal that lasts is what shows a missing back-off.
	s.crashes, s.failures = 0, 0
	s.wait(45 * time.Second)

	s.fault, s.after = nil, nil
	s.recover()
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *storm) oneIn(n int) bool { return n > 0 && s.random.IntN(n) == 0 }

// newPolicy draws a policy that no other number gives.
func (s *storm) newPolicy(number int) string {
	flag := pick(s.random, "", "", "", ", runtime-config: "+fatal+"=true", ", runtime-config: "+fatal+"=true", ", anonymous-auth: 'true'",
		", runtime-config: "+lateFault+"=true")
	text := fmt.Sprintf("apiServer: {args: {event-ttl: %dh%s}}\nwaive: {two-servers: known}\n", number, flag)
	text += pick(s.random, "",
		"namespaces: {test: {nodeSelector: env=a}}\n",
		fmt.Sprintf("namespaces: {test: {nodeSelector: env=e%d, allowedSelectors: env=e%[1]d}}\n", number),
		fmt.Sprintf("namespaces: {te*: {nodeSelector: env=e%d, podSecurity: {warn: 'restricted:v1.3%[1]d'}}}\n", number))
	text += pick(s.random, "", "", restoring, restoring, reporting)
	text += pick(s.random, "", "", withRule("same"), withRule(fmt.Sprint("number", number)), fmt.Sprintf("images: {allow: [r%d.test]}\n", number))
	text += pick(s.random, "", "", "", "", "target: drop-in\n")
	text += pick(s.random, "", "", fmt.Sprintf("rke2: {all: {kubelet-arg: [max-pods=10%d]}}\n", number), schedulerAndOneKubelet)
	if len(s.workers) > 0 {
		text += pick(s.random, mirror, mirror, fatalMirror)
	}
	return text + fmt.Sprintf("restart: {maxPerHour: 100, %s}\n", pick(s.random, "mode: auto", "mode: auto", "renewCertificates: true", "renewCertificates: true", "mode: manual"))
}

func (s *storm) strikeBefore(e effect) error {
	// Namespaces can still be added to, so that a change gets as far as having something to remove.
	isRefused := e.kind == s.refusedKind && (e.kind != namespaceWrite || strings.Contains(e.what, "map[]"))
	switch {
	case e.kind == diskWrite && s.oneIn(2*s.crashes):
		s.crash(e)
	case isRefused:
		return errWebhook
	case !s.oneIn(s.failures):
	case e.kind == diskWrite:
		return pick[error](s.random, syscall.EIO, syscall.ENOSPC)
	default:
		return errNoAnswer
	}
	return nil
}

func (s *storm) strikeAfter(e effect) error {
	switch {
	case e.kind == apiRead:
	case s.oneIn(2 * s.crashes):
		s.crash(e)
	case s.oneIn(2 * s.failures):
		s.note("%s: the answer to the %s of %s is lost", s.running.name, e.kind, e.what)
		s.refused(e, errNoAnswer)
		return errNoAnswer
	}
	return nil
}

func (s *storm) crash(e effect) {
	s.note("%s is killed at the %s of %s", s.running.name, e.kind, e.what)
	clear(s.refusals)
	s.running.kill()
}

// act is one thing that an operator or fate does to a machine.
func (s *storm) act(m *machine) {
	if m.isOff {
		m.powerOn()
		return
	}
	switch s.random.IntN(28) {
	case 0, 1:
		s.saveEverywhere(pick(s.random, s.policies...))
	case 2, 3, 4:
		m.save(pick(s.random, s.policies...))
	case 5:
		m.edit("", pick(s.random, "# a note\n", "debug: true\n", fatalEdit, lateEdit))
	case 6:
		s.note("%s: a config manager overwrites config.yaml", m.name)
		m.disk.put(configPath, []byte(originalConfig))
	case 7:
		m.powerOff()
	case 8:
		m.setClock(pick(s.random, -time.Hour, time.Hour, 24*time.Hour))
	case 9:
		if holder := m.lockHolder; holder != nil {
			s.note("%s is suspended", holder.name)
			holder.suspend()
		}
	case 10, 11, 12, 13, 14:
		if server := pick(s.random, s.servers...); !server.isOff {
			server.beginAsking(s.newRequest(server), pick(s.random, 20*time.Second, 3*time.Minute))
		}
	case 24, 25, 26, 27:
		s.deliverFrom(pick(s.random, s.servers...), pick(s.random, s.policies...))
	case 15, 16, 17:
		s.actAsTenant()
	default:
		for range 1 + s.random.IntN(2) {
			m.begin(s.newIntent(m))
		}
	}
}

func (s *storm) deliverFrom(server *machine, text string) {
	if server.isOff {
		return
	}
	typed := delivery{text: text, accept: !s.oneIn(4), retry: s.oneIn(6), overwrite: s.oneIn(2), onlyPlans: s.oneIn(8), patience: 3 * time.Minute}
	if s.oneIn(4) {
		typed.scope.First = pick(s.random, s.machines...).name
	}
	server.beginDelivering(typed)
	// Most of what else happens is to meet the delivery's second half.
	s.wait(time.Duration(s.random.IntN(25_000)) * time.Millisecond)
}

// actAsTenant makes a namespace, or edits one.
func (s *storm) actAsTenant() {
	name := pick(s.random, "team-a", "team-b")
	s.note("a tenant makes or edits namespace %s", name)
	if _, exists := s.api.namespaces[name]; !exists {
		s.api.addNamespace(name)
	}
	key := pick(s.random, deploy.LevelLabel("warn"), deploy.LevelLabel("enforce"))
	s.api.editNamespace(name, "tenant", key, pick(s.random, nil, new("privileged")))
}

func (s *storm) newIntent(m *machine) Intent {
	asked := intent(pick(s.random, store.Apply, store.Apply, store.Apply, store.Rollback, store.Rollback, store.Rollback, store.Restart, store.Release))
	asked.Patience = 20 * time.Second
	asked.Accept = s.oneIn(2)
	switch asked.Kind {
	case store.Rollback:
		asked.Revision = pick(s.random, "", "", m.state().Current.Revision.Name(), deploy.NoRevision)
		asked.Last = asked.Revision == "" && s.oneIn(2)
	case store.Apply:
		asked.Retry, asked.Force = s.oneIn(8), s.oneIn(10)
		if s.oneIn(4) {
			asked.Draft = &observe.Draft{Name: "draft.yaml", Data: []byte(pick(s.random, s.policies...))}
		}
	}
	return asked
}

func (s *storm) newRequest(m *machine) store.Ask {
	request := store.Ask{Kind: pick(s.random, store.Apply, store.Apply, store.Rollback, store.Rollback, store.Restart)}
	if s.oneIn(10) {
		request.Kind = store.Release
	}
	switch request.Kind {
	case store.Rollback:
		request.Revision = pick(s.random, "", "", m.state().Current.Revision.Name(), deploy.NoRevision)
	case store.Apply:
		request.Accept, request.Retry = !s.oneIn(4), s.oneIn(6)
	}
	return request
}

// recover checks that the cluster comes to rest once the faults stop, and that an operator then gets it onto one good policy.
func (s *storm) recover() {
	s.note("the faults stop")
	for _, m := range s.machines {
		if m.isOff {
			m.powerOn()
		}
		if m.clockOffset != 0 {
			m.setClock(-m.clockOffset)
		}
	}
	for _, p := range s.processes {
		p.suspended = false
	}
	s.settle()

	// This policy needs no restart of its own where the node already runs with no block.
	const good = "waive: {two-servers: known}\nrestart: {maxPerHour: 100}\nnamespaces: {test: {podSecurity: baseline}}\n"
	for _, m := range s.machines {
		m.disk.put(configPath, []byte(strings.NewReplacer(fatalEdit, "", lateEdit, "").Replace(m.disk.text(configPath))))
		m.save(good)
		if m.isDoomed() || strings.Contains(m.loaded, lateEdit) {
			m.startRKE2()
		}
	}
	s.checkWait()
	s.settle()
	for range 3 {
		if s.mendWhatNeedsAPerson() == 0 {
			break
		}
		s.settle()
	}
	equal(s.t, "the lock's holder", s.api.lock().Holder, "")
	for _, m := range s.machines {
		m.is("live")
	}
	equal(s.t, "the rules", s.api.ruleNames(), guards)
	equal(s.t, "the namespace is ready", s.api.namespaces["test"].IsReady, true)
}

// checkWait holds `status --cluster --wait` to its word, at the moment at which it says that all is live.
func (s *storm) checkWait() {
	wait := s.servers[0].beginWaiting(3 * time.Minute).await()
	for _, m := range s.machines {
		isCounted := s.api.node(m).Said() != nil
		if wait.rollout.Ending == fleet.Succeeded && isCounted {
			m.is("live")
		}
	}
}

// mendWhatNeedsAPerson does what the docs tell an operator to do. It returns how many machines are not live.
func (s *storm) mendWhatNeedsAPerson() (notLive int) {
	for _, m := range s.machines {
		switch m.status().State {
		case status.Live:
			continue
		case status.Broken, status.Stuck:
			back := intent(store.Rollback)
			back.Revision = deploy.NoRevision
			m.begin(back)
		case status.Refused, status.Released, status.Held, status.Waiting:
			apply := intent(store.Apply)
			apply.Accept, apply.Retry, apply.Patience = true, true, time.Minute
			m.begin(apply)
		}
		notLive++
	}
	return notLive
}
