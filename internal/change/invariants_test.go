package change

import (
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// A watchdog checks the invariants of docs/reference/architecture.md at every effect of every steward, in every test. It goes by
// what the fakes see happen, and by the journal only to learn what a restart is for.
type watchdog struct {
	violation string

	commands []*command
	// accepted and applied have the policies that a person has accepted, or has asked to have applied, on a machine.
	accepted, applied map[onMachine]bool
	// proven has the invocations and revisions that a probe has passed on.
	proven  map[onMachine]bool
	wasLive map[onMachine]bool
	// failedOn has the server on which each policy failed.
	failedOn map[deploy.PolicyDigest]*machine
	retried  bool
	refusals map[effect]refusalCount

	requests int
	// asked has the requests that were put on each machine's Node, by their actor, and actedOn when its change for each began.
	asked   map[onMachine]store.Request
	actedOn map[onMachine]time.Time
	// mayInstall has the files that a person has delivered, and hadFile those that a machine has had as its policy.
	mayInstall map[string]bool
	hadFile    map[onMachine]bool
}

type onMachine struct {
	on   *machine
	what string
}

type refusalCount struct {
	times int
	since time.Duration
}

// machineWatch is the watchdog's memory of one machine.
type machineWatch struct {
	restartedInTurn bool // by a steward, with no force, and not healthy since
	openedWhileDown bool // it did not serve when a steward last asked it, outside a change
	sawFailure      bool // a probe has, during the change in progress
	startedAt       time.Duration
	leaseFaultAt    time.Duration
	// lostJournal says that a power cut came while the disk was behind. No steward can know what it did in that time.
	lostJournal bool
}

func newWatchdog() watchdog {
	return watchdog{
		accepted: map[onMachine]bool{}, applied: map[onMachine]bool{}, proven: map[onMachine]bool{}, wasLive: map[onMachine]bool{},
		failedOn: map[deploy.PolicyDigest]*machine{}, refusals: map[effect]refusalCount{},
		asked: map[onMachine]store.Request{}, actedOn: map[onMachine]time.Time{},
		mayInstall: map[string]bool{}, hadFile: map[onMachine]bool{},
	}
}

func (w *world) violate(invariant int, format string, args ...any) {
	if w.violation == "" {
		w.violation = fmt.Sprintf("invariant %d: ", invariant) + fmt.Sprintf(format, args...)
		w.note("%s", w.violation)
	}
}

func (m *machine) policyDigest() string {
	return digestOf([]byte(m.disk.text(policy.Path)))
}

func digestOf(text []byte) string {
	if decoded, _ := policy.Decode(policy.Path, text); decoded != nil {
		return string(decoded.Digest())
	}
	return ""
}

func (w *world) sawCommand(m *machine, c *command) {
	w.commands = append(w.commands, c)
	w.retried = w.retried || c.intent.Retry || c.intent.Kind == store.Release
	digest := m.policyDigest()
	if c.intent.Draft != nil {
		digest = digestOf(c.intent.Draft.Data)
	}
	if c.intent.Kind == store.Apply || c.intent.Kind == store.Restart {
		w.applied[onMachine{m, digest}] = true
		w.accepted[onMachine{m, digest}] = w.accepted[onMachine{m, digest}] || c.intent.Accept
	}
	w.sawOperator(m)
}

func (w *world) sawRequest(m *machine, request store.Request) {
	w.asked[onMachine{m, string(request.Actor())}] = request
	goal := onMachine{m, string(request.Policy)}
	w.retried = w.retried || request.Kind == store.Release
	if request.Kind != store.Rollback && request.Kind != store.Plan {
		w.applied[goal] = true
		w.accepted[goal] = w.accepted[goal] || request.Accept
	}
}

// checkRequest holds a restart for a request of the cluster's to what that names, to its time, and to once.
func (w *world) checkRequest(m *machine, record store.Record) {
	key := onMachine{m, string(record.By)}
	request, wasAsked := w.asked[key]
	if !strings.Contains(key.what, "(request ") || m.lostJournal || record.Undoing() {
		return
	}
	first, hasActed := w.actedOn[key]
	loadsAnother := record.Kind != store.Rollback && record.Kind != store.Release && record.To.Policy != request.Policy && record.To.Policy != m.state().Current.Policy
	switch {
	case !wasAsked || m.optedOut || request.Kind == store.Plan:
		w.violate(2, "%s acts on a request that it must not have taken", m.name)
	case record.Began.After(request.Expires):
		w.violate(2, "%s acts on a request that has expired", m.name)
	case loadsAnother:
		w.violate(2, "%s loads policy %s on a request for %s", m.name, record.To.Policy, request.Policy)
	case hasActed && !first.Equal(record.Began) && !record.From.Widened:
		w.violate(2, "%s acts twice on %s", m.name, record.By)
	}
	w.actedOn[key] = record.Began
}

// sawOperator notes that a command which still waits now applies other content, and that a refused write may be tried at once.
func (w *world) sawOperator(m *machine) {
	clear(w.refusals)
	for _, c := range w.commands {
		if c.on == m && !c.ended && (c.intent.Kind == store.Apply || c.intent.Kind == store.Restart) {
			w.applied[onMachine{m, m.policyDigest()}] = true
		}
	}
}

func (w *world) sawProof(m *machine) {
	w.proven[onMachine{m, m.invocation}] = true
	w.proven[onMachine{m, string(m.revision)}] = true
}

var wholeBlock = regexp.MustCompile(`(?s)# BEGIN rke2-steward.*?# END rke2-steward\n`)

func (w *world) checkWrite(m *machine, path string, data []byte) {
	const largestState = 512 << 10
	if path == store.StateFile && len(data) > largestState {
		w.violate(6, "%s writes a state of %d bytes", m.name, len(data))
	}
	if path == policy.Path {
		defer w.sawOperator(m)
		w.checkPolicyWrite(m, data)
		m.disk.put(path, data)
	}
	if path != configPath && path != dropInPath {
		return
	}
	before := m.disk.text(path)
	if wholeBlock.ReplaceAllString(before, "") == wholeBlock.ReplaceAllString(string(data), "") {
		return
	}
	isRelease := strings.Contains(string(data), "/etc/rancher/rke2/policy-")
	isSaved := m.disk.has(store.Dir+"/saved/", before) || m.disk.has(store.RuntimeDir+"/saved/", before)
	if !isSaved && !isRelease {
		w.violate(1, "%s replaces %q by %q, and has saved no copy", m.name, before, data)
	}
}

func (w *world) checkPublished(what string, data []byte) {
	const largest = 24 << 10
	if len(data) > largest {
		w.violate(6, "%s has %d bytes", what, len(data))
	}
}

func (w *world) checkRestart(m *machine) {
	state := m.state()
	if state.Journal == nil {
		w.violate(2, "%s restarts with no journal", m.name)
		return
	}
	record := *state.Journal
	if record.NoRestart {
		w.violate(2, "%s restarts for a change that needs no restart", m.name)
	}
	w.checkRequest(m, record)
	forced := record.Force || m.lostJournal
	if record.Undoing() {
		w.checkUndo(m, record, forced || record.Kind == store.Rollback)
	} else {
		w.checkAuthority(m, state, forced || record.Kind == store.Rollback)
	}
	wasDownAlready := record.Kind == store.Rollback && m.openedWhileDown
	forced = forced || wasDownAlready
	if !m.isServer {
		return
	}
	for _, other := range w.servers {
		isRestarting := other != m && other.restartedInTurn && !other.isOff && !other.isHealthy()
		if isRestarting && !forced && m.isHealthy() {
			w.violate(3, "%s restarts while %s does", m.name, other.name)
		}
	}
	m.restartedInTurn = !forced
}

func (w *world) checkAuthority(m *machine, state *store.State, forced bool) {
	record := state.Journal
	goal, source := onMachine{m, string(record.To.Policy)}, string(record.To.Source)
	w.wasLive[onMachine{m, string(state.Current.Policy)}] = true
	isNew := record.To.Policy != "" && !w.wasLive[goal]
	const risk = "anonymous-auth"
	addsRisk := m.isServer && strings.Contains(source, risk) && !strings.Contains(string(state.Current.Source), risk)
	switch {
	case isNew && record.Kind == store.Rollback:
		w.violate(2, "a rollback on %s goes to a policy that was never live there", m.name)
	case isNew && addsRisk && !w.accepted[goal]:
		w.violate(2, "%s loads a risky policy that nobody has accepted", m.name)
	case isNew && strings.Contains(source, "manual") && !w.applied[goal]:
		w.violate(2, "%s loads a manual policy that nobody has applied", m.name)
	}
	first := w.failedOn[record.To.Policy]
	runsItAlready := record.To.Is(record.From)
	if first != nil && first != m && m.isServer && !runsItAlready && !forced && !w.retried && !first.lostJournal {
		w.violate(4, "%s starts policy %s, which failed on %s", m.name, record.To.Policy, first.name)
	}
	if first == m {
		delete(w.failedOn, record.To.Policy) // its own next try decides
	}
}

func (w *world) checkUndo(m *machine, record store.Record, forced bool) {
	ranOutOfTime := w.elapsed-m.startedAt >= record.Timeout
	hasEvidence := m.sawFailure || ranOutOfTime || record.Aborted || m.lostJournal
	if !hasEvidence {
		w.violate(7, "%s rolls back with nothing against the change: %s", m.name, record.Failure)
	}
	if m.isServer && !record.Aborted && !forced && record.Kind != store.Release && record.To.Policy != record.From.Policy {
		w.failedOn[record.To.Policy] = m
	}
}

// checkObjectWrite holds a change with no restart to evidence before it takes objects back.
func (w *world) checkObjectWrite(m *machine) {
	record := m.state().Journal
	if record != nil && record.NoRestart && record.Undoing() && !record.Aborted && !m.sawFailure {
		w.violate(7, "%s takes objects back with nothing against the change: %s", m.name, record.Failure)
	}
}

// checkPass is called whenever a daemon has ended a pass.
func (w *world) checkPass(m *machine, began time.Duration, outcome Outcome, err error) {
	if err != nil {
		w.note("%s: the pass fails: %v", m.name, err)
	}
	state := m.state()
	w.wasLive[onMachine{m, string(state.Current.Policy)}] = true
	if invocation := state.Inputs.Invocation; invocation != "" && !w.proven[onMachine{m, invocation}] {
		w.violate(7, "%s has recorded a start as healthy that no probe has passed on", m.name)
	}
	if current := state.Current; current.Revision != "" && !current.Unproven() && !w.proven[onMachine{m, string(current.Revision)}] {
		w.violate(7, "%s has recorded revision %s as proven, and no probe has passed on it", m.name, current.Revision)
	}
	if err != nil || outcome.Busy || state.ChangeInProgress() {
		return
	}
	m.sawFailure = false
	const longestBackoff = 30 * time.Second
	leaseWasInReach := m.leaseFaultAt == 0 || began-m.leaseFaultAt > longestBackoff
	if w.api.lease.Holder == m.name && leaseWasInReach {
		w.violate(5, "%s has no change in progress, and keeps the lock", m.name)
	}
}

// refused counts the daemon's attempts at one write. With back-off, they come at most twice a minute after the first few.
func (w *world) refused(e effect, err error) {
	if e.kind == leaseWrite || e.what == "Lease" {
		e.on.leaseFaultAt = w.elapsed
	}
	if !errors.Is(err, errWebhook) || e.kind == apiRead || w.running != e.on.daemon {
		return
	}
	count, seen := w.refusals[e]
	if !seen {
		count.since = w.elapsed
	}
	count.times++
	w.refusals[e] = count
	const firstFew = 12
	if count.times > firstFew+int((w.elapsed-count.since)/(25*time.Second)) {
		w.violate(8, "%s has tried a refused %s %d times in %s", e.on.name, e.kind, count.times, w.elapsed-count.since)
	}
}
