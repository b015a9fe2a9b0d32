package status

import (
	"cmp"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/judge/cost"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// Assessment is a node, the plan for it, and what stands in the plan's way.
type Assessment struct {
	Node    *observe.Node
	Plan    *plan.Plan
	Health  prove.Verdict // the zero Verdict while someone has stopped RKE2, or a change is in progress
	Watched prove.Watched
	// Back is a rollback that has been asked for, and needs a turn. The gates were then asked for that, and not for the Plan.
	Back *plan.Plan
	// Waits are the gates that are closed to the plan, and Skipped those that --force skips.
	Waits, Skipped []gate.Verdict
	// RestartWaits are the gates that keep the file's restart section from taking the place of the one in force.
	RestartWaits []gate.Verdict
	// Blocker is a workload for which the plan is refused, or nil.
	Blocker *kube.Source
	Objects rollout.ObjectWork
	// Breaches is nil where the pods were not listed. BreachesDue is set while they are to be listed again.
	Breaches    *impact.Breaches
	BreachesDue time.Time
	// Start is the zero Start while a change is in progress.
	Start Start
	// Cost is what the plan's restart is likely to cost. Only a plan for a person has it.
	Cost *cost.Estimate
}

// Next is the change that the node is to make next.
func (a *Assessment) Next() *plan.Plan { return cmp.Or(a.Back, a.Plan) }

// mostOfAKind bounds the findings of a status, some of which come once for each namespace.
const mostOfAKind = 25

// Status sums the assessment up.
func (a *Assessment) Status() *Status {
	node, state := a.Node, a.Node.State
	baseChanged := a.Plan.Findings.Has(finding.BaseChanged)
	status := &Status{
		Role:           node.Role,
		RKE2:           node.Version.String(),
		Policy:         node.PolicyDigest(),
		Live:           node.State.Current.Policy,
		Revision:       node.Config.Revision(),
		Running:        node.Running(),
		Wanted:         a.Plan.To.Revision,
		RestartPending: a.Plan.Pending.Any() || baseChanged,
		HandEdits:      len(a.Plan.HandEdits.Present),
		Paused:         node.Paused != "",
		Proof:          a.proof(),
		Waits:          append(append([]gate.Verdict{}, a.Waits...), a.workLeft()...),
		Findings:       a.findings(),
		Disputes:       a.Plan.DisputesObjects(),
		Renews:         a.Plan.IsRenewal,
		Blocker:        a.Blocker,
	}
	_, status.BlockFile = node.Config.Block()
	if !node.Live {
		status.Running = node.Manifest.Revision()
	}
	if state.Current.Doubt == "" {
		status.Proven = state.Current.Proven
	}
	if last := state.Rehearsal; last.Inputs == a.Plan.RehearsalInputs || last.Result == rehearse.Unavailable {
		status.Rehearsal = &Rehearsal{Result: last.Result, Detail: last.Detail, Cause: last.Cause}
	}
	if state.Probation().Lasts(node.Now) {
		status.ProbationEnds = state.Probation().Until
	}
	if changes := state.After(0); len(changes) > 0 {
		status.Last = &changes[len(changes)-1]
	}
	if node.Cluster != nil {
		lock := node.Cluster.Lock
		status.LockHolder, status.LockSince = lock.Holder, lock.Since
		status.Paused = status.Paused || lock.Paused != ""
	}
	a.noteNamespaces(status)
	a.noteWatched(status)
	a.noteAge(status)
	status.State, status.Reason = a.state(status.Waits)
	if status.State == Live {
		status.Reason += status.Proof.Qualification()
	}
	a.noteNextStart(status)
	if gone, uninstalled := uninstallation(node); uninstalled {
		// Nothing else that was found applies to a node without RKE2.
		status.State, status.Reason = Stopped, gone.Message
		status.Findings, status.Waits = finding.List{gone}, []gate.Verdict{}
		status.NextStart, status.Report = nil, aging.Report{}
	}
	if state.ChangeInProgress() {
		status.Began = state.Journal.Began
	}
	status.Poll, status.Deadlines = a.needsPolling(status.Waits), a.deadlines(status.Waits)
	return status
}

func (a *Assessment) findings() finding.List {
	node := a.Node
	found := slices.Concat(a.Plan.Findings, setbackFindings(node.State), a.doubtFindings())
	atRest := !a.Plan.Changes() && !node.State.Released()
	if atRest && node.Cluster != nil && node.Waived(finding.ServersDiffer) == "" {
		found.Add(rollout.Disagreements(node.Cluster.Servers)...)
	}
	if a.broken() {
		fix := "`rke2-steward rollback` goes back to the last state that worked; --dry-run shows what it would undo"
		if log := a.Watched.AuditLog; log != nil && log.StopsRequests() {
			fix = "free some space on the disk of " + log.Path
		}
		if len(node.Certificates.Lapsed(node.Now)) > 0 {
			fix = "`rke2-steward restart` renews the certificates that have expired"
		}
		found.Add(finding.NodeBroken.At(finding.Place{}, "%s", a.Health.Reason).Do("%s", fix))
	}
	if why := node.State.Unsaved; why != "" {
		found.Add(finding.StateNotSaved.At(finding.In(store.StateFile), "the steward's state is only in memory: %s", why).
			So("A rollback goes on, and no new change begins. A reboot would lose what has happened since.").Do("free some space, or fix what the error names"))
	}
	return found.Sorted().Bounded(mostOfAKind, "`rke2-steward plan` lists them all")
}

func (a *Assessment) noteAge(status *Status) {
	var found finding.List
	status.Report, found = aging.Of(a.Node, a.Plan.Pending.Loaded.Config)
	a.addUnlessWaived(status, found)
}

// addUnlessWaived adds findings that are not the plan's. One that is waived becomes advice.
func (a *Assessment) addUnlessWaived(status *Status, found finding.List) {
	status.Findings.Add(a.Node.Excused(found...)...)
	status.Findings = status.Findings.Sorted()
}

// needsPolling reports whether the node waits for something of which no event would tell.
func (a *Assessment) needsPolling(waits []gate.Verdict) bool {
	node := a.Node
	isUnhealthy := node.Up() && !a.Health.Healthy()
	hasTrouble := isUnhealthy || node.ServiceErr != nil || node.State.Unsaved != "" || len(a.troubles()) > 0
	hasTrouble = hasTrouble || a.Breaches != nil && a.Breaches.Pods > 0
	hasTrouble = hasTrouble || a.Start.JoinErr != nil
	hasPolledGate := slices.ContainsFunc(waits, func(wait gate.Verdict) bool { return wait.Poll })
	polls := hasTrouble || hasPolledGate || a.Blocker != nil || a.Plan.Pending.AwaitsReload(node.Machine)
	if node.Cluster != nil {
		// A worker's turn that runs out unused is handed out again.
		for _, grant := range node.Cluster.Lock.Workers {
			polls = polls || grant.Until.Before(node.Now.Add(time.Minute))
		}
	}
	return polls
}

// deadlines are the moments still to come at which the clock alone changes something.
func (a *Assessment) deadlines(waits []gate.Verdict) []time.Time {
	state, now := a.Node.State, a.Node.Now
	moments := []time.Time{state.Asking.Until, a.BreachesDue}
	for _, wait := range slices.Concat(waits, a.RestartWaits, a.Start.Waits) {
		moments = append(moments, wait.Opens)
	}
	if request := state.OpenRequest(); request != nil {
		moments = append(moments, request.Expires)
	}
	if state.Probation().Lasts(now) {
		const probationPoll = 20 * time.Second // No event tells of a container's exit.
		moments = append(moments, now.Add(probationPoll))
	}
	for _, setback := range state.Setbacks {
		moments = append(moments, setback.Until)
	}
	for _, contest := range state.Contests {
		if contest.IsOn(now) {
			moments = append(moments, contest.Next())
		}
	}
	return slices.DeleteFunc(moments, func(moment time.Time) bool { return !moment.After(now) })
}
