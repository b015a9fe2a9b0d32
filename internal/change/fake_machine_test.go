package change

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

const originalConfig = "token: first-token\n"

// A machine is one node. It is the engine's clock, node lock, systemd and prober.
type machine struct {
	world    *world
	name     string
	isServer bool
	disk     *disk

	isOff       bool
	boots       int
	bootedAt    time.Duration
	clockOffset time.Duration

	start
	machineWatch
	machineCertificates
	joinErr        error
	unitState      string // "" while RKE2 runs
	ailment        string // why a start that has nothing fatal in it is unwell
	cannotRehearse bool
	twinShows      []store.Effect
	isArmed        bool // its handover
	keepsPod       bool // through a restart, as when RKE2 sees no change in the API server's files
	podStarted     time.Time
	liveFlagsFail  bool
	reloaded       string // the content of a file that the API server has reloaded

	starts, restarts, rehearsals int // restarts are those by the steward
	// watched is what a look at the issuers and the audit log finds.
	watched prove.Watched
	watches int

	optedOut, refusesFiles bool

	daemon         *process
	woken          bool // something has changed since the daemon's pass began
	expectsNothing bool // the daemon waits only for an event
	lockHolder     *process
}

func newMachine(w *world, name string, isServer bool) *machine {
	m := &machine{world: w, name: name, isServer: isServer}
	m.disk = &disk{on: m, entries: map[string]hostfs.File{}}
	m.disk.put(configPath, []byte(originalConfig))
	if !m.isServer {
		m.disk.put(configPath+".d/10-join.yaml", []byte("server: https://server-1:9345\n"))
	}
	unit := rke2.AgentUnit
	if isServer {
		unit = rke2.ServerUnit
	}
	m.disk.put("/etc/systemd/system/"+unit, nil)
	m.disk.put("/etc/systemd/system/multi-user.target.wants/"+unit, nil)
	m.issueServingPair()
	w.api.nodes[name] = &nodeObject{}
	return m
}

func (m *machine) Now() time.Time {
	return time.Date(2026, time.March, 2, 12, 0, 0, 0, time.UTC).Add(m.world.elapsed + m.clockOffset) // a Monday
}

func (m *machine) Uptime() time.Duration { return m.world.elapsed - m.bootedAt }
func (m *machine) Boot() string          { return fmt.Sprint("boot ", m.boots) }

// Sleep oversleeps, as a busy machine does. That also spares the tests most looks at a restart.
func (m *machine) Sleep(_ context.Context, duration time.Duration) {
	m.world.pause(duration + time.Duration(m.world.random.IntN(4000))*time.Millisecond)
}

func (m *machine) TryLock() (func(), error) {
	if m.lockHolder != nil {
		return nil, nodelock.ErrBusy
	}
	m.lockHolder = m.world.running
	return func() { m.lockHolder = nil }, nil
}

func (m *machine) Holder() nodelock.Holder {
	if m.lockHolder == nil || !m.lockHolder.suspended {
		return nodelock.Holder{PID: 7}
	}
	return nodelock.Holder{PID: 7, Silent: m.world.elapsed - m.lockHolder.suspendedAt}
}

func (m *machine) End(nodelock.Holder) error {
	holder := m.lockHolder
	holder.kill()
	if holder == m.daemon {
		m.startDaemon()
	}
	return nil
}

func (m *machine) newEngine(who string) *Engine {
	version, _ := rke2.ParseVersion("v1.34.3+rke2r1")
	return &Engine{
		Observer:     observe.Observer{FS: m.disk, Clock: m, Systemd: m, Version: version},
		NodeLock:     m,
		Systemd:      m,
		Handover:     fakeHandover{m},
		Etcd:         m.etcd,
		Prober:       m,
		Rehearse:     m.rehearse,
		TryRules:     m.world.tryRules,
		OptedOut:     m.optedOut,
		RefusesFiles: m.refusesFiles,
		Dial: func(node *observe.Node) (Cluster, error) {
			if !m.canLogIn() {
				return nil, errExpired
			}
			return connection{m.world.api, m, node.State.Peers}, nil
		},
		Say: func(step Message) { m.world.note("%s %s: %s: %s", m.name, who, step.Name, step.Detail) },
	}
}

// wake is an event that the daemon watches for.
func (m *machine) wake() {
	m.woken = true
	if m.daemon != nil && m.daemon.isIdle {
		m.daemon.wakeAt = min(m.daemon.wakeAt, m.world.elapsed+time.Second)
	}
}

func (m *machine) stopDaemon() {
	if daemon := m.daemon; daemon != nil {
		m.daemon = nil
		daemon.kill()
	}
}

func (m *machine) powerOff() {
	m.world.note("%s: the power is cut", m.name)
	m.stopDaemon()
	for _, p := range m.world.processes {
		if p.on == m {
			p.kill()
		}
	}
	m.isOff, m.restartedInTurn = true, false
	m.lostJournal = m.lostJournal || m.state().Unsaved != ""
	m.disk.drop("/run")
}

// powerOn starts RKE2 once the daemon is ready, as the order of their units does.
func (m *machine) powerOn() {
	m.boots++
	m.isOff, m.bootedAt, m.unitState = false, m.world.elapsed, "inactive"
	daemon := m.startDaemon()
	for !daemon.ended && !daemon.isReady {
		m.world.run(daemon)
	}
	m.startRKE2()
}

func (m *machine) setClock(by time.Duration) {
	m.world.note("%s: the clock is set by %s", m.name, by)
	m.clockOffset += by
	m.world.sawOperator(m)
}

func (m *machine) save(text string) {
	m.world.note("%s: the policy is now %q", m.name, strings.ReplaceAll(fmt.Sprintf("%.300s", text), "\n", "; "))
	m.disk.put(policy.Path, []byte(text))
	m.world.sawOperator(m)
}

// edit replaces a text in config.yaml. The empty text is at its start.
func (m *machine) edit(old, text string) {
	m.world.note("%s: in config.yaml, %q becomes %q", m.name, old, text)
	m.disk.put(configPath, []byte(strings.Replace(m.disk.text(configPath), old, text, 1)))
	m.world.sawOperator(m)
}

func (m *machine) state() *store.State {
	state, err := store.New(m.disk).Load()
	if err != nil {
		m.world.violate(6, "%s cannot read its state: %v", m.name, err)
		return &store.State{}
	}
	return state
}

// awaitPhase runs the world until the machine's journal has reached a phase.
func (m *machine) awaitPhase(phase store.Phase) {
	m.world.t.Helper()
	m.world.until(m.name+" is "+string(phase), func() bool {
		journal := m.state().Journal
		return journal != nil && journal.Phase == phase
	})
}

// lastEvent is the last line of the history.
func (m *machine) lastEvent() store.Event {
	history := m.state().History
	if len(history) == 0 {
		return store.Event{}
	}
	return history[len(history)-1]
}
