package change

import (
	"context"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// request is what the plan is made for. Once a command has done what it names, that is what the daemon would do next.
func (j *job) request(facts Facts) plan.Request {
	request := plan.Request{Ask: j.intent.Ask, Shown: facts.Shown}
	request.Accept = request.Accept && request.Kind != store.Rollback
	request.Retry = facts.asksForRetry(j.intent)
	switch {
	case !facts.begun():
		return request
	case facts.State.Current.IsUnfinished(): // the second of its two steps is still to come
		request.Kind = store.Apply
		return request
	}
	return plan.Routine()
}

// connect returns the observation of a live node with its cluster.
func (j *job) connect(ctx context.Context, node *observe.Node) *observe.Node {
	if !node.Live {
		return node
	}
	var err error
	if j.cluster, err = j.Dial(node); err != nil {
		return node.WithoutCluster(err)
	}
	return node.WithCluster(ctx, j.cluster)
}

func (j *job) disconnect() {
	if j.cluster != nil {
		j.cluster.Close()
		j.cluster = nil
	}
}

// assess adds to the facts what needs the cluster and the probes. It decides nothing.
func (j *job) assess(ctx context.Context, facts *gathered, request plan.Request) {
	node := j.connect(ctx, j.withServed(ctx, facts.Node))
	facts.setNode(node)
	found := &status.Assessment{Node: node, Plan: plan.Make(node, request)}
	noteRehearsal(found, request)
	var back *WayBack
	if !node.State.ChangeInProgress() {
		found.Health = j.checkHealth(ctx, node, found.Plan)
		found.Watched = j.watch(ctx, node, found.Health)
		j.findBreaches(ctx, found)
		j.findNextStart(ctx, found)
		facts.Work.Loaded = j.findLoadedFiles(ctx, found)
		found.Objects = j.objectsOf(node)
		if request.Kind == store.Rollback {
			facts.Rollback, back = j.findWayBack(ctx, found)
		} else {
			j.askGates(ctx, found, request)
			j.askRestartInForce(ctx, found)
		}
	}
	facts.Assessment = found
	facts.Assessed = &Assessed{
		Role:            node.Role,
		Up:              node.Up(),
		Verified:        node.Verified(),
		NeedsNewProof:   node.NeedsNewProof(found.Health.Started),
		HasNewRestart:   node.HasNewRestart(),
		LoosensRestart:  node.RestartLoosening() != "",
		GaveUp:          node.Service.GaveUp,
		Running:         node.Running(),
		Policy:          node.PolicyDigest(),
		Health:          found.Health,
		Status:          found.Status(),
		RunsLastProven:  found.Health.Result == prove.Failed && plan.RunsLastProven(node.Run),
		HasLoadedFiles:  len(facts.Work.Loaded) > 0,
		HasUntriedStart: mustRehearseStart(found, j.sinceRehearsal()),
		RetryAsked:      rollout.RetryAsked(node),
		IsRequested:     rollout.NewRequest(node) != nil,
		Plan:            factsOf(found.Plan),
		Back:            back,
		Waits:           found.Waits,
		RestartWaits:    found.RestartWaits,
	}
	if j.intent.Request != nil && !facts.begun() {
		facts.HasNothingToLoad = j.intent.Request.OnlyPending && !found.Plan.LoadsSomething(node.Run)
		if !facts.HasNothingToLoad {
			facts.Mismatch = mismatchWith(*j.intent.Request, node, found.Plan)
		}
	}
	j.inputs = inputsOf(node.Snapshot)
}

func factsOf(planned *plan.Plan) Planned {
	return Planned{
		Changes:         planned.Changes(),
		Restart:         planned.Restart,
		HasErrors:       planned.Findings.HasErrors(),
		HasFaults:       planned.Findings.HasFaults(),
		IsHeld:          planned.Held != "",
		RestoresFiles:   len(planned.Restores) > 0,
		Completes:       planned.Completes(),
		IsRehearsed:     planned.IsRehearsed(),
		Revision:        planned.To.Revision,
		RehearsalInputs: planned.RehearsalInputs,
		Acceptance:      planned.Acceptance(),
	}
}

func (j *job) askGates(ctx context.Context, found *status.Assessment, request plan.Request) {
	node, planned := found.Node, found.Plan
	unpreviewed := j.preview(ctx, node, planned, request)
	if planned.Findings.With(finding.Error).Has(finding.WouldRefuse) {
		found.Blocker = j.previewed.outlook.Blocker
	}
	if !planned.Changes() || planned.Findings.HasErrors() {
		return
	}
	situation := gate.Situation{
		Node:        node,
		Unattended:  request.Unattended(),
		Revives:     plan.Revives(node.Machine, request.Ask),
		Restart:     planned.Restart,
		Inputs:      planned.Inputs,
		Turn:        rollout.TurnName(node.State, planned.To.Revision),
		Paths:       planned.Paths(),
		Unhealthy:   found.Health.Obstacle(request.Unattended()),
		Unpreviewed: unpreviewed,
		Probes:      probes{j.Engine, node, j.cluster},
	}
	if planned.Restart && !planned.To.Is(planned.From) {
		_, situation.Objection = rollout.AdditionsFor(node, planned.To)
	}
	if planned.Restart {
		situation.Cost = costOf(node, planned)
		wayBack := writes.For(node.Run, store.Record{Kind: store.Rollback, To: planned.From})
		newCopies := node.Kubelet().CopiesBeyond(planned.Pending.Loaded.Kubelet())
		situation.Paths = slices.Concat(situation.Paths, wayBack.Paths(), newCopies)
	}
	found.Waits, found.Skipped = gate.Ask(ctx, gate.All(), situation, j.intent.Force && !request.Unattended())
}

// askRestartInForce asks whether the file's restart section may take the place of the one in force now.
func (j *job) askRestartInForce(ctx context.Context, found *status.Assessment) {
	if !found.Node.HasNewRestart() {
		return
	}
	// Other commands than apply do not ask for what the file says.
	isAskedFor := j.intent.By.IsPerson() && j.intent.Kind == store.Apply
	situation := gate.Situation{Node: found.Node, Unattended: !isAskedFor}
	found.RestartWaits, _ = gate.Ask(ctx, gate.OfRestartInForce(found.Node), situation, j.intent.Force && isAskedFor)
	// A restart meets the same gates anyway. A change of objects alone waits with the section that it comes with.
	planned := found.Plan
	isOnlyOfObjects := planned.Changes() && !planned.Restart && !planned.Findings.HasErrors()
	if isOnlyOfObjects && len(found.Waits) == 0 {
		found.Waits = found.LooseningWaits()
	}
}

// checkHealth proves a start that is new to the steward in full. If this start was verified before, only the health checks run.
func (j *job) checkHealth(ctx context.Context, node *observe.Node, planned *plan.Plan) prove.Verdict {
	if !node.Up() && !node.Service.GaveUp {
		return prove.Verdict{}
	}
	current := node.State.Current
	withExpectation := func() prove.Subject {
		subject := prove.Subject{Node: node}
		if current.Revision != "" && node.Running() == current.Revision {
			subject.Expect = policy.Sections.Expect(planned.Pending.Loaded)
		}
		return subject
	}
	if node.Verified() && !current.Unproven() {
		health := j.Prober.Health(ctx, prove.Subject{Node: node})
		if health.Result != prove.Passed || !node.NeedsNewProof(health.Started) {
			return health
		}
		return ofWorkingNode(j.Prober.Prove(ctx, withExpectation()))
	}
	verdict := j.Prober.Prove(ctx, withExpectation())

	const settle = wrongGrace + 10*time.Second // and the time it takes to start
	hadTimeToSettle := node.Now.Sub(node.Service.Started) > settle && node.Now.Sub(node.Manifest.Written) > settle
	if verdict.Result == prove.Wrong && hadTimeToSettle {
		verdict.Result = prove.Failed
	}
	return verdict
}

// ofWorkingNode is for a proof on a node whose health checks have passed. It never makes that broken, which would hold up the fix.
func ofWorkingNode(verdict prove.Verdict) prove.Verdict {
	switch {
	case verdict.Healthy():
	case verdict.Result == prove.Wrong:
		verdict.Result = prove.Lapsed
	default:
		verdict = prove.Doubtful("the proof could not be finished", verdict.Reason)
	}
	return verdict
}
