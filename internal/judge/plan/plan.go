// Package plan decides what a request comes to on a node: files, objects,
// findings, and whether RKE2 restarts. It changes nothing.
package plan

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
	"github.com/rke2-steward/rke2-steward/render"
)

// Request is what someone asks for.
type Request struct {
	store.Ask
	// Shown, if set, is the only Content that Accept covers.
	Shown deploy.InputsDigest
	// OfCluster, if set, says where a rollback goes.
	OfCluster *store.Request
	// OnlyEdits leaves the policy as it is in force, whatever its file says.
	OnlyEdits bool
}

// Routine is what the daemon asks for at every pass.
func Routine() Request { return Request{Ask: store.Ask{Kind: store.Apply, By: store.Daemon}} }

// ForCheck is what `check` judges: the policy as it stands, even if it is held. A released node's own policy is left aside.
func ForCheck(node *observe.Node) Request {
	request := Routine()
	request.Retry = node.IsDraft || !node.State.Released()
	return request
}

// Unattended reports whether no person asked.
func (r Request) Unattended() bool { return !r.By.IsPerson() }

// Plan is one change, ready to be made.
type Plan struct {
	Kind     store.Kind
	From, To deploy.Deployment
	writes.Install
	Restart   bool
	Objects   objects.Diff
	Pending   pending.Edits
	HandEdits drift.HandEdits
	// Inputs is a digest of all that the plan rests on. What was accepted counts only while it is the same.
	Inputs deploy.InputsDigest
	// Content is a digest of what people wrote: the policy, the files that it names and RKE2's config.
	Content deploy.InputsDigest
	// RehearsalInputs adds all else that the components would start on. A rehearsal's result counts only while it is the same.
	RehearsalInputs deploy.InputsDigest
	// RulesToTry are the operator's rules that neither this node nor the cluster has had yet.
	RulesToTry []deploy.Rule
	// Repair is what the deployment in force lacks on the disk.
	Repair   writes.Install
	Findings finding.List
	// Protection is what the plan gains and loses of it, the losses first.
	Protection []protection.Change
	// Restore is set for a rollback that goes back beyond the last proven state. store.Record documents it.
	Restore map[string]store.Input
	// IsRenewal says that the daemon restarts for the certificates' sake alone.
	IsRenewal bool
	// Held is why the policy is not being applied although it is valid.
	Held string

	rendered                  render.Result // of To, if it is fresh from the policy
	accepted                  []finding.Code
	protectsNow, wouldProtect protection.Protection
	// graveEdits are risks in the operator's pending edits, which only the checks show.
	graveEdits finding.List
	// openLosses are those that the policy does not accept.
	openLosses []protection.Change
}

// Changes reports whether there is anything to do on the node.
func (p *Plan) Changes() bool { return p.Restart || !p.To.Is(p.From) || !p.To.HasRulesOf(p.From) }

// LoadsSomething reports whether a restart would give RKE2 anything that it does not run with.
func (p *Plan) LoadsSomething(node observe.Run) bool {
	return node.Running() != p.To.Revision || p.Pending.NeedsRestart(node) || len(p.Pending.Unknown) > 0
}

// Revives reports whether a person asks for the restart of a node whose certificates have expired.
func Revives(node observe.Machine, ask store.Ask) bool {
	return ask.Kind == store.Restart && ask.By.IsPerson() && len(node.Certificates.Lapsed(node.Now)) > 0
}

// Make plans an apply, a restart or a release.
func Make(node *observe.Node, request Request) *Plan {
	p := &Plan{Kind: request.Kind, From: pending.InForce(node.Run), Findings: slices.Clone(node.PolicyFindings), Pending: pending.Now(node.Run)}
	p.To = p.From
	if held := node.State.Held; request.Kind == store.Release {
		p.To, p.Findings = deploy.Deployment{}, nil // whatever the policy says
	} else if request.OnlyEdits || Revives(node.Machine, request.Ask) {
		p.Findings = nil // On a node that is being revived, the policy waits until there is a cluster to preview it on.
	} else if held != nil && !request.Retry && (node.Policy == nil || held.Policy == node.PolicyDigest() || node.State.Released()) {
		if p.Held = held.Reason; p.From.Widened && held.Cause != store.PolicyFailed {
			p.To, _ = renderAgain(node, p.From) // a rollback's whitelists narrow too, once the annotations are back
		}
	} else if node.Policy != nil {
		p.choose(node, request)
	}

	p.Install = writes.Of(node.Run, p.To)
	p.To.BlockFile = p.File
	followsEdits := request.Unattended() && node.Restart().OnConfigChange && p.Held == "" && p.To.Is(p.From)
	if followsEdits && p.Pending.NeedsRestart(node.Run) {
		p.Kind = store.Restart
	}
	isIdleDaemon := request.Unattended() && request.Kind == store.Apply && !p.Changes()
	if isIdleDaemon && node.WantsRenewal() {
		p.Kind, p.IsRenewal = store.Restart, true
	}
	kept := node.State.Released() && p.To.Revision == ""
	differs := node.Running() != p.To.Revision && (node.State.Managed() || node.Policy != nil || p.Kind == store.Release) && !kept
	p.Restart = !node.BeforeFirstStart() && (p.Kind == store.Restart || differs)
	if differs && p.To.Is(p.From) && node.Verified() {
		p.Findings.Add(finding.PolicyNotRunning.At(finding.In(node.Base.Path), "RKE2 was started without the block of %s", p.From.Name()).
			So("The policy is not enforced on this node until RKE2 restarts.").Do("nothing, unless `status` says that the restart waits"))
	}
	p.planRules(node)
	p.Inputs = InputsDigest(node, p.To)
	p.Content = digestWithFiles(node.Snapshot, p.To, fmt.Sprintln(node.PolicyDigest(), p.To.Attached))
	p.RehearsalInputs = rehearsalInputs(node, p)
	p.compareObjects(node)
	p.compareProtection(node)
	p.review(node)
	p.reviewHarm(node, request)
	p.reviewHandEdits(node.Run)
	p.reviewLosses(node)
	unexcused := p.Findings
	p.Findings = nil
	p.Add(node, request, unexcused)
	return p
}

// choose renders the policy. If only the base has changed, that is pending like an edit of the operator's.
func (p *Plan) choose(node *observe.Node, request Request) {
	input := render.Input{Policy: node.Policy, Node: node.Snapshot, Cluster: node.Cluster, InForce: p.From, Restarts: request.Kind == store.Restart}
	rendered := render.For(input)
	p.Findings.Add(rendered.Findings...)
	next, from := rendered.Deployment, p.From
	onlyBase := next.Policy == from.Policy && next.Revision != from.Revision && next.Attached == from.Attached && !from.Widened && !next.Widened
	// onConfigChange is about the operator's own edits. A preset changes with the steward's package.
	follows := node.Live && node.BeforeFirstStart() || node.Restart().OnConfigChange && next.Presets == from.Presets
	if onlyBase && request.Unattended() && !follows {
		p.Findings.Add(baseChanged(node.Snapshot, from, rendered))
		return
	}
	if next.Revision == from.Revision {
		next.Proven, next.Doubt = from.Proven, from.Doubt
	}
	next.BlockFile = from.BlockFile
	p.To, p.rendered = next, rendered
	p.postponeGuards(node.Link, request)
}

func baseChanged(node *rke2.Snapshot, from deploy.Deployment, rendered render.Result) finding.Finding {
	changed := finding.BaseChanged.At(finding.In(node.Base.Path), "RKE2's own admission or registry settings, or a preset, have changed since %s was applied", from.Name()).
		So("The change is not in force, and a plain restart of RKE2 would not load it.").Do("see it with `rke2-steward plan`, and load it with `rke2-steward apply`")
	enforced := admit.Config(from.File)
	if rendered.Admission != nil && enforced.Security().Enforce().WeakerThan(rendered.Admission.Security().Enforce()) {
		return changed.As(finding.Error).So("The node enforces %s, and its config now asks for %s.", enforced.Security().Enforce(), rendered.Admission.Security().Enforce())
	}
	return changed
}

func (p *Plan) compareObjects(node *observe.Node) {
	if node.Cluster != nil && node.Role.HasAPIServer() && OwnsObjects(node.State, p.To) {
		wanted := p.To.Objects
		wanted.Untried = wanted.Untried && !p.Changes() // A plan shows the rules that follow it too.
		p.Objects = objects.Compare(wanted, node.Cluster, node.Selectors())
		p.Findings.Add(p.Objects.Findings...)
	}
}

// OwnsObjects reports whether a deployment's objects are known. Those of a block that was only found on the disk are not.
func OwnsObjects(state *store.State, deployment deploy.Deployment) bool {
	kept := state.HeldFor(store.NodeReleasedAsIs)
	// A server that has only been restarted has no say in what the other servers' policies have set.
	hadPolicy := state.Current.Policy != "" || len(state.Earlier) > 0 ||
		slices.ContainsFunc(state.History, func(event store.Event) bool { return event.IsChange() && event.Kind != store.Restart })
	return deployment.Policy != "" || deployment.Revision == "" && state.Managed() && hadPolicy && !kept
}
