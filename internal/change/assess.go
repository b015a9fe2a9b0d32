package change

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/gate"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/plan"
	"github.com/rke2-steward/rke2-steward/internal/prove"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// Assessment is a node, the plan for it, and what stands in the plan's way.
type Assessment struct {
	Node   *observe.Node
	Plan   *plan.Plan
	Status *Status

	health         prove.Verdict
	waits, skipped []gate.Verdict
	unfinished     gate.Verdict // work that is left although the plan changes nothing
}

func (e *Engine) assess(ctx context.Context, node *observe.Node, request Request) *Assessment {
	a := &Assessment{Node: node, Plan: plan.Make(node, request.Request), Status: &Status{}}
	if node.State.Journal == nil {
		a.noteRehearsal(node)
		a.checkHealth(ctx, node)
		a.unfinished = unfinished(node)
		unpreviewed := ""
		if request.Kind != store.Rollback {
			unpreviewed = e.preview(ctx, node, a.Plan, request.Request)
		}
		if a.Plan.Changes() && !a.Plan.Findings.HasErrors() && request.Kind != store.Rollback {
			situation := gate.Situation{
				Node: node, Unattended: request.Unattended(), Restart: a.Plan.Restart, Inputs: a.Plan.Inputs, Turn: turnFor(node, a.Plan),
				Paths: a.Plan.Paths(), Unhealthy: a.health.Reason, Unpreviewed: unpreviewed, Probes: gate.LiveProbes{Node: node},
			}
			if a.Plan.Restart {
				situation.Paths = append(situation.Paths, plan.For(node, store.Record{Kind: store.Rollback, To: a.Plan.From}).Paths()...)
			}
			a.waits, a.skipped = gate.Ask(ctx, gate.All(), situation, request.Force)
		}
	}
	a.conclude(node)
	return a
}

// checkHealth proves a start that the steward has not seen yet in full. Of one that it has, it only takes the pulse.
func (a *Assessment) checkHealth(ctx context.Context, node *observe.Node) {
	const settle = 30 * time.Second // as wrongGrace, and the time it takes to start
	if !node.Up() {
		return
	}
	proofs, subject := prove.Health(node.Role), prove.Subject{Node: node}
	current := node.State.Current
	if !node.Verified() || current.Revision != "" && current.Proven.IsZero() {
		proofs = prove.Full(node.Role)
		if current.Revision != "" && node.Running() == current.Revision {
			subject.Expect = plan.Expect(a.Plan.Pending.Loaded)
		}
	}
	a.health = prove.Run(ctx, proofs, subject)
	if a.health.Result == prove.Wrong && node.Now.Sub(node.Service.Started) > settle && node.Now.Sub(node.Manifest.Written) > settle {
		a.health.Result = prove.Failed
	}
}

func (a *Assessment) broken(node *observe.Node) bool {
	overdue := node.Verified() || node.Now.Sub(node.Service.Started) > node.Restart().Timeout
	return node.Up() && node.State.Journal == nil && (a.health.Result == prove.Failed || a.health.Result != prove.Passed && overdue)
}

// unfinished says what the deployment in force still lacks.
func unfinished(node *observe.Node) gate.Verdict {
	if repair, _ := plan.Repair(node); !repair.Done() && node.Live {
		verdict := gate.Verdict{Gate: "repair", Reason: "the steward's block or files are not as they should be", Poll: true}
		if repairs := recentRepairs(node); len(repairs) >= mostRepairs {
			verdict.Reason, verdict.Opens = "something keeps undoing the steward's block or files", repairs[len(repairs)-mostRepairs].Time.Add(repairPeriod)
		}
		return verdict
	}
	switch diff, mayContract := objectsInForce(node); {
	case len(diff.All) == 0:
		return gate.Verdict{}
	case mayContract && len(diff.Contract) > 0 || len(diff.Expand) > 0:
		return gate.Verdict{Gate: "objects", Reason: "the cluster's objects are about to be brought up to date"}
	}
	return gate.Verdict{Gate: "objects", Reason: "objects in the cluster change once every server runs this policy"}
}

// conclude sums the assessment up as its Status.
func (a *Assessment) conclude(node *observe.Node) {
	p, state := a.Plan, node.State
	status := Status{
		Role: node.Role, RKE2: node.Version.String(), Policy: node.Asked(), Revision: node.Config.Revision(), Wanted: p.To.Revision,
		RestartPending: p.Pending.Any() || slices.ContainsFunc(p.Findings, func(f finding.Finding) bool { return f.Code == finding.BaseChanged }),
		Paused:         node.Paused != "", Proven: state.Current.Proven, Waits: append([]gate.Verdict{}, a.waits...), Findings: slices.Clone(p.Findings),
	}
	status.HandEdits = len(p.HandEdits.Present)
	_, status.BlockFile = node.Config.Block()
	if status.Running = node.Running(); !node.Live {
		status.Running = node.Manifest.Revision()
	}
	if last := state.Rehearsal; last.Result != "" {
		status.Rehearsal = &Rehearsal{last.Result, last.Detail}
	}
	if events := len(state.History); events > 0 {
		status.Last = &state.History[events-1]
	}
	if cluster := node.Cluster; cluster != nil {
		status.LockHolder, status.LockSince = cluster.Lock.Holder, cluster.Lock.Since
		status.Paused = status.Paused || cluster.Lock.Paused != ""
		if !p.Changes() && !state.Released() && node.Waived(finding.ServersDiffer) == "" {
			status.Findings.Add(Disagreements(cluster.Servers)...)
		}
	}
	if a.broken(node) {
		status.Findings.Add(finding.NodeBroken.At(finding.Place{}, "%s", a.health.Reason).Do("`rke2-steward rollback` goes back to the last proven state"))
	}
	if !p.Changes() && a.unfinished.Reason != "" && !state.Released() {
		status.Waits = append(status.Waits, a.unfinished)
	}
	status.Findings = status.Findings.Sorted()
	status.State, status.Reason = a.state(node, status.Waits)

	if state.Journal != nil {
		status.turn = state.Journal.Turn
	} else if status.State == Waiting && p.Restart && !slices.ContainsFunc(a.waits, func(v gate.Verdict) bool { return v.Gate != "lock" }) {
		status.turn = turnFor(node, p)
	} else if state.Asking.Until.After(node.Now) {
		status.turn, status.Again = state.Asking.Turn, state.Asking.Until
	}
	heldByWorkloads := slices.ContainsFunc(p.Findings.With(finding.Error), func(f finding.Finding) bool { return f.Code == finding.WouldRefuse })
	status.Poll = heldByWorkloads || node.ServiceErr != nil || node.Up() && a.health.Result != prove.Passed || a.unfinished.Poll
	for _, wait := range status.Waits {
		status.Poll = status.Poll || wait.Poll
		if !wait.Opens.IsZero() && (status.Again.IsZero() || wait.Opens.Before(status.Again)) {
			status.Again = wait.Opens
		}
	}
	if node.Cluster != nil { // a turn that runs out unused is handed out again
		for _, grant := range node.Cluster.Lock.Workers {
			status.Poll = status.Poll || grant.Until.Before(node.Now.Add(time.Minute))
		}
	}
	*a.Status = status
}

func (a *Assessment) state(node *observe.Node, waits []gate.Verdict) (State, string) {
	p, journal, current := a.Plan, node.State.Journal, plan.InForce(node)
	revision := "revision " + cmp.Or(current.Revision, plan.NoRevision)
	errs := p.Findings.With(finding.Error)
	switch {
	case journal != nil && journal.Phase == store.Stuck:
		return Stuck, describeRecord(node, *journal)
	case journal != nil:
		return Changing, describeRecord(node, *journal)
	case a.broken(node):
		return Broken, a.health.Reason
	case node.State.Released() && p.Held != "" && !p.Changes():
		return Released, p.Held
	case len(errs) > 0 && (p.Changes() || node.PolicyFindings.HasErrors()):
		return Refused, errs[0].Summary()
	case p.Held != "" && !p.Changes():
		return Held, p.Held
	case len(waits) > 0:
		return Waiting, waits[0].Reason
	case p.Changes() && !node.Live:
		return Waiting, "the tree is not as the policy says; run `rke2-steward apply`"
	case p.Changes():
		return Waiting, "the change is about to begin"
	case node.Up() && a.health.Result != prove.Passed:
		return Starting, a.health.Reason
	case current.Policy == "" && current.Revision == "":
		return NoPolicy, ""
	case node.Staging():
		return Staged, revision + " is in place for RKE2's next start"
	case node.ServiceErr != nil:
		return Waiting, node.ServiceErr.Error()
	case !node.Up():
		return Stopped, node.Unit.Name + " is stopped; " + revision + " is in place"
	}
	return Live, revision
}

// Verify proves, on demand, that the deployment in force is what runs.
func Verify(ctx context.Context, node *observe.Node) prove.Verdict {
	p := plan.Make(node, plan.Request{Kind: store.Apply, By: store.Daemon})
	switch {
	case !node.Up():
		return prove.Verdict{Reason: "RKE2 is not running"}
	case node.Running() != p.From.Revision:
		return prove.Verdict{Reason: "RKE2 runs revision " + cmp.Or(node.Running(), plan.NoRevision)}
	}
	return prove.Run(ctx, prove.Full(node.Role), prove.Subject{Node: node, Expect: plan.Expect(p.Pending.Loaded)})
}
