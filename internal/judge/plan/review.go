package plan

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/judge/writes"
	"github.com/rke2-steward/rke2-steward/internal/node/drift"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// review checks the node as it would be, since a restart loads the operator's pending edits too.
func (p *Plan) review(node *observe.Node) {
	if !node.Base.Problems.HasErrors() {
		p.Findings.Add(p.Problems...)
	}
	hasLostPolicy := !node.HasPolicyFile() && p.From.Policy != "" && p.To.Is(p.From)
	if hasLostPolicy && !node.State.Released() {
		p.Findings.Add(finding.PolicyMissing.At(finding.In(policy.Path), "the policy is missing or empty, and policy %s stays in force", p.From.Policy).
			So("Deleting the file removes nothing.").Do("put it back, as `rke2-steward show` prints it; or remove what it brought with `rke2-steward release`"))
	}
	p.Findings.Add(damage(node.Snapshot)...) // taking the block out would hide it, and leave the stray lines to another key
	// During a change, the block is rightly not that of the deployment in force.
	if !node.State.ChangeInProgress() {
		p.Repair, _ = writes.Repair(node)
	}
	if !p.Repair.Done() {
		p.Findings.Add(finding.BlockOutOfPlace.At(finding.In(p.Repair.Paths()[0]), "the steward's block, or a file of it, has been edited, lost or overridden").
			So("The steward puts it back, and keeps a copy of any edit.").Do("make the change in the policy, or outside the block"))
	}
	subject := p.subjectOf(node, p.After)
	subject.Admission, subject.Registries, subject.Parts = p.rendered.Admission, p.rendered.Registries, p.rendered.Parts
	if node.Policy != nil {
		subject.PolicyFile = node.Policy.File
	}
	rendered, holding := p.Findings.With(finding.Error), p.warningsThatHold()
	for _, found := range p.soften(node, check.Run(subject)) {
		if p.Kind == store.Release && found.Severity == finding.Error && p.Restart {
			found.Fix += "; or use `release --keep`, which restarts nothing"
		}
		if found.Severity == finding.Warning && slices.Contains(holding, found.Code) {
			found = found.As(finding.Error)
		}
		if found.Place = p.origin(node.Asked, found.Place, found.Subject); !repeats(rendered, found) {
			p.Findings.Add(found)
		}
	}
	p.Findings.Add(p.Pending.Findings(node.Run)...)
	p.findGraveEdits(node)
	if p.Restart {
		p.Findings.Add(aging.StartObstacles(node)...)
	}
	p.guardAccess(node.Asked)
	p.guardCopiedFiles(node.Machine)
	if keys := p.Pending.Identity(); p.Restart && len(keys) > 0 {
		p.Findings.Add(finding.IdentityChanged.At(node.Base.Value(keys[0]).Place, "a restart would also load a change of %s", strings.Join(keys, ", ")).
			So("That changes who the node is or where its data lives, and no rollback will undo it.").Do("restart RKE2 yourself, or take the edit back"))
	}
}

// subjectOf is some files of the node, as package check takes them.
func (p *Plan) subjectOf(node *observe.Node, files *rke2.Snapshot) check.Subject {
	subject := check.Subject{Node: files, Namespaces: p.Fields(node.Link), Now: node.Now}
	if node.Cluster != nil {
		subject.PodRanges = node.Cluster.Self.PodRanges
	}
	return subject
}

// guardCopiedFiles treats the files that a policy names like the policy. Whoever can write one could have root
// copy any other file into the revision, as a password or a token that is then sent out. What is live stays live.
func (p *Plan) guardCopiedFiles(node observe.Machine) {
	for _, path := range p.rendered.Copied {
		unsafe := node.WritableByOthers(path)
		if unsafe == "" || !node.Files.Exists(path) {
			continue
		}
		found := finding.FileUnsafe.At(finding.In(path), "the policy uses this file, and others than root may write %s", unsafe).
			So("Whoever can change the file can change what the policy does, so no change is made.").
			Do("move the file to a folder of root's, such as /etc/rancher, and run chown root and chmod go-w on it")
		if p.To.Is(p.From) {
			found = found.As(finding.Warning)
		}
		p.Findings.Add(found)
	}
}

func damage(node *rke2.Snapshot) finding.List {
	return slices.DeleteFunc(slices.Clone(node.Base.Problems), func(problem finding.Finding) bool { return problem.Code != finding.BlockDamaged })
}

// repeats reports whether a warning is of what rendering has already found to be an error.
func repeats(rendered finding.List, found finding.Finding) bool {
	return found.Severity == finding.Warning && slices.ContainsFunc(rendered, func(known finding.Finding) bool {
		return known.Code == found.Code && (known.Place == found.Place || found.Code == finding.SystemNotExempt)
	})
}

// Fields gives each namespace's fields as they would be, also of one that is yet to be made.
func (p *Plan) Fields(node observe.Link) func(string) deploy.Fields {
	after := fieldsAfter(p.Objects.All, node)
	return func(name string) deploy.Fields {
		if node.Cluster == nil || node.Cluster.Namespaces[name].Name == "" {
			return p.To.Objects.For(name)
		}
		return after(name)
	}
}

// fieldsAfter gives the fields that a namespace of the cluster has after some changes.
func fieldsAfter(changes []objects.Change, node observe.Link) func(string) deploy.Fields {
	byName := map[string]*objects.Change{}
	for i, change := range changes {
		byName[change.Namespace.Name] = &changes[i]
	}
	return func(name string) deploy.Fields {
		if change := byName[name]; change != nil {
			return change.Result()
		}
		return node.Cluster.Namespaces[name].Fields
	}
}

// Impact is how the plan changes admission, in a cluster that can be reached.
func (p *Plan) Impact(node *observe.Node) impact.Change {
	change := impact.Change{
		Before: impact.Rules{Expectation: policy.Sections.Expect(p.Pending.Loaded), Fields: map[string]deploy.Fields{}},
		After:  impact.Rules{Expectation: policy.Sections.Expect(p.After), Fields: map[string]deploy.Fields{}},
		Minor:  node.Version.Minor,
	}
	// What the cluster refuses already is not this plan's doing.
	if rules.AddsImages(p.From.Objects.Images, p.To.Objects.Images, node.Cluster) {
		change.Before.Images, change.After.Images = p.From.Objects.Images, p.To.Objects.Images
	}
	// What the policy in force restores anyway is not this plan's doing, and someone's edit must not hold the plan up.
	var restores []objects.Change
	if p.From.Objects.Restore {
		restores = objects.Compare(p.From.Objects, node.Cluster, nil).All
	}
	before, after := fieldsAfter(restores, node.Link), p.Fields(node.Link)
	for name := range node.Cluster.Namespaces {
		change.Before.Fields[name], change.After.Fields[name] = before(name), after(name)
	}
	return change
}

// warningsThatHold are those that the new and the altered files name.
func (p *Plan) warningsThatHold() []finding.Code {
	var codes []finding.Code
	for _, changed := range policy.Sections.PartsOf(p.To).Beyond(policy.Sections.PartsOf(p.From)) {
		codes = append(codes, changed.File.Holds...)
	}
	return codes
}

// guardAccess holds a change of any file or flag of the policy's that decides who may do what.
func (p *Plan) guardAccess(node observe.Asked) {
	touches := func(subject finding.Subject) {
		p.Findings.Add(finding.AuthFlagChanged.At(p.placeInPolicy(node, subject), "the change touches %s", subject.Name).
			About(subject).So(decidesAccess).Do("have someone look it over"))
	}
	before, after := policy.Sections.PartsOf(p.From), policy.Sections.PartsOf(p.To)
	for _, changed := range changesOfAccess(before, after) {
		touches(changed.File.Access)
	}
	for _, component := range rke2.Components() {
		program := component.Name
		for _, name := range p.changedAuthFlags(program, before.Flags(program), after.Flags(program)) {
			if !before.StandsFor(program, name) && !after.StandsFor(program, name) {
				touches(finding.FlagOf(program, name))
			}
		}
	}
}

// changesOfAccess returns the files that decide who may use the cluster, and that two lists do not have alike.
func changesOfAccess(a, b part.List) part.List {
	return slices.DeleteFunc(slices.Concat(a.Beyond(b), b.Beyond(a)), func(one part.Part) bool {
		return one.File.Access.Kind == finding.NoSubject
	})
}

// ourFlags are those that a deployment gives the API server.
func ourFlags(deployment deploy.Deployment) rke2.Flags {
	return policy.Sections.PartsOf(deployment).Flags(rke2.KubeAPIServer)
}

// FindHandEdits gives the hand edits of the daemon's plan. It makes that plan only if there may be any.
func FindHandEdits(node *observe.Node) drift.HandEdits {
	present, _ := drift.OnDisk(node.Run, pending.Now(node.Run))
	if len(present) == 0 && len(node.State.Drift.Edits) == 0 {
		return drift.HandEdits{}
	}
	return Make(node, Routine()).HandEdits
}

func (p *Plan) reviewHandEdits(node observe.Run) {
	var found finding.List
	p.HandEdits, found = drift.Review(node, p.Pending, p.After)
	p.Findings.Add(found...)
	if edits := p.HandEdits.Present; len(edits) > 0 && (p.Restart || p.To.Revision != p.From.Revision) {
		first, fix := edits[0], "carry it over with `rke2-steward adopt --write`"
		if first.Kind == store.OtherEdit {
			fix = first.Instead
		}
		p.Findings.Add(finding.EditWouldBeLost.At(finding.Place{File: first.File, Line: first.Line}, "the change would wipe a hand edit of %s", filepath.Base(first.File)).
			Do("%s", fix))
	}
}
