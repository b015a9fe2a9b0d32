package change

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// Look assesses the node as the daemon would, and has no effect. It needs no lock.
func (e *Engine) Look(ctx context.Context) (*status.Assessment, error) {
	j, err := e.daemonsJob()
	if err != nil {
		return nil, err
	}
	defer j.disconnect()
	state, err := e.Observer.Store().Outline()
	if err != nil {
		return nil, err
	}
	facts, err := j.look(ctx, j.request(Facts{Progress: j.progress, State: state}))
	return facts.Assessment, err
}

// Plan assesses the node for a person's apply, of a draft or else of the node's policy, and rehearses the change. It writes nothing.
func (e *Engine) Plan(ctx context.Context, by store.Actor, draft *observe.Draft) (*status.Assessment, error) {
	return e.dryRun(ctx, plan.Request{Ask: store.Ask{Kind: store.Apply, By: by, Retry: draft != nil}}, draft)
}

// PlanRestart is Plan for a person's restart.
func (e *Engine) PlanRestart(ctx context.Context, ask store.Ask) (*status.Assessment, error) {
	return e.dryRun(ctx, plan.Request{Ask: ask}, nil)
}

// PlanEdits is Plan for a restart that loads the operator's own edits, and nothing of the policy's.
func (e *Engine) PlanEdits(ctx context.Context, by store.Actor) (*status.Assessment, error) {
	return e.dryRun(ctx, plan.Request{Ask: store.Ask{Kind: store.Restart, By: by}, OnlyEdits: true}, nil)
}

func (e *Engine) dryRun(ctx context.Context, request plan.Request, draft *observe.Draft) (*status.Assessment, error) {
	j := e.newJob(Intent{Ask: store.Ask{Kind: request.Kind, By: request.By}, Draft: draft})
	defer j.disconnect()
	facts, err := j.look(ctx, request)
	if err != nil {
		return nil, err
	}
	// A twin takes seconds, so a verdict on these very inputs is used again. One that could not be had is tried for anew.
	if facts.State.Rehearsal.Result == rehearse.Unavailable {
		facts.State.Rehearsal = store.Rehearsal{}
	}
	if facts.needsRehearsal(j.intent) {
		err = j.rehearsePlan(ctx, facts.Assessment)
		noteRehearsal(facts.Assessment, request)
	}
	if found := facts.Assessment; found.Node.Live && found.Plan.Restart && !found.Plan.Findings.HasErrors() {
		found.Cost = new(j.wholeCostOf(ctx, found.Node, found.Plan))
	}
	return facts.Assessment, err
}

func (j *job) look(ctx context.Context, request plan.Request) (gathered, error) {
	node, err := j.Observer.Files(ctx, j.intent.Draft)
	if err != nil {
		return gathered{}, err
	}
	facts := gathered{Facts: Facts{Progress: j.progress}}
	facts.noteNode(node)
	j.assess(ctx, &facts, request)
	if facts.mustAskGatesToGoBack(j.intent) {
		j.askGatesToGoBack(ctx, &facts)
	}
	return facts, nil
}

// Verify proves, on demand, that the deployment in force is what runs, and that the namespaces are as it says.
func (e *Engine) Verify(ctx context.Context, node *observe.Node) prove.Verdict {
	inForce := pending.InForce(node.Run)
	switch {
	case !node.Up():
		return prove.Verdict{Reason: "RKE2 is not running"}
	case node.State.ChangeInProgress():
		return prove.Verdict{Reason: "a change is in progress: " + status.DescribeChange(node.Machine, *node.State.Journal)}
	case node.Running() != inForce.Revision:
		return prove.Verdict{Reason: "RKE2 runs revision " + node.Running().Name()}
	}
	subject := prove.Subject{Node: node, Expect: policy.Sections.Expect(pending.Now(node.Run).Loaded), OnDemand: true}
	if inForce.Policy != "" {
		subject.Objects = &inForce.Objects
	}
	return e.Prober.Prove(ctx, subject)
}

// PlanRollback works out what a rollback would do. It writes nothing. The plan is nil during a change, which a rollback undoes.
func (e *Engine) PlanRollback(ctx context.Context, intent Intent) (*observe.Node, *plan.Plan, error) {
	j := e.newJob(intent)
	defer j.disconnect()
	facts, err := j.look(ctx, plan.Request{Ask: store.Ask{Kind: store.Rollback, By: intent.By}})
	if err != nil || facts.State.ChangeInProgress() {
		return facts.Node, nil, err
	}
	if obstacle := facts.Back.Obstacle; obstacle != "" {
		return facts.Node, nil, errors.New(obstacle)
	}
	return facts.Node, facts.Rollback, nil
}

// CheckRehearsal rehearses what the node's next start would load under its policy. With nothing pending, that shows
// whether a change could be rehearsed. It reports whether the components have judged their settings.
func (e *Engine) CheckRehearsal(ctx context.Context, node *observe.Node) (found finding.List, didRun bool) {
	if !node.Up() || !node.Service.Running() || node.State.ChangeInProgress() {
		return nil, false
	}
	request := plan.ForCheck(node)
	planned := plan.Make(node, request)
	result := node.State.Rehearsal
	isKnown := planned.Restart && result.Inputs == planned.RehearsalInputs && result.Result != rehearse.Unavailable
	if !isKnown || result.Rules.MayPassLater() {
		result = e.rehearseRules(ctx, node, planned, e.rehearseChange(ctx, node, planned))
	}
	planned.Findings = nil // The caller has the plan's own.
	planned.Add(node, request, rehearsalFindings(node.Asked, planned, result))
	return planned.Findings, result.Result != rehearse.Unavailable
}

// Objections is what stands against the policy in a node's file.
type Objections struct {
	// Findings are the errors that an apply would meet, be the policy held or not.
	Findings finding.List
	// Accepted are the kinds of risk with which it was made live here, if it is.
	Accepted []finding.Code
	// Losses are those that it needs an acceptance for, or that it was made live with.
	Losses []deploy.LossID
	// Protection is what an apply would gain and lose here.
	Protection []protection.Change
}

// Risks lists the kinds of both.
func (o Objections) Risks() []finding.Code {
	codes := slices.Clone(o.Accepted)
	for _, found := range o.Findings {
		codes = append(codes, found.Code)
	}
	slices.Sort(codes)
	return slices.Compact(codes)
}

// Objections rehearses nothing.
func (e *Engine) Objections(ctx context.Context) (Objections, error) {
	j := e.newJob(Routine())
	defer j.disconnect()
	facts, err := j.look(ctx, plan.Request{Ask: store.Ask{Kind: store.Apply, By: store.Daemon, Retry: true}})
	if err != nil {
		return Objections{}, err
	}
	planned := facts.Assessment.Plan
	if !planned.Changes() {
		return Objections{Accepted: facts.State.Current.Accepted, Losses: facts.State.Current.Losses}, nil
	}
	if risk := planned.OwnRisk(facts.Node); risk != "" {
		return Objections{}, fmt.Errorf("no node was asked, since a request covers only the policy, and %s; see `rke2-steward plan`", risk)
	}
	// The node's own daemon rehearses again after a retry, and says so if that fails.
	hasFailed := func(found finding.Finding) bool { return found.Code == finding.RehearsalFailed }
	errs := slices.DeleteFunc(planned.Findings.With(finding.Error), hasFailed)
	return Objections{Findings: errs, Accepted: planned.Acceptance().Codes, Losses: planned.Losses(), Protection: planned.Protection}, nil
}
