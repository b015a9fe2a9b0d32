package plan

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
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
	p.Findings.Add(damage(node)...) // taking the block out would hide it, and leave the stray lines to another key
	// During a change, the block is rightly not that of the deployment in force.
	if !node.State.ChangeInProgress() {
		p.Repair, _ = Repair(node)
	}
	if !p.Repair.Done() {
		p.Findings.Add(finding.BlockOutOfPlace.At(finding.In(p.Repair.Paths()[0]), "the steward's block, or a file of it, has been edited, lost or overridden").
			So("The steward puts it back, and keeps a copy of any edit.").Do("make the change in the policy, or outside the block"))
	}
	subject := check.Subject{Node: p.After, Admission: p.rendered.Admission, Registries: p.rendered.Registries, Namespaces: p.Fields(node), Now: node.Now}
	subject.Documents = p.rendered.Documents
	if node.Policy != nil {
		subject.PolicyFile = node.Policy.File
	}
	rendered := p.Findings.With(finding.Error)
	for _, found := range p.soften(node, check.Run(subject)) {
		if p.Kind == store.Release && found.Severity == finding.Error && p.Restart {
			found.Fix += "; or use `release --keep`, which restarts nothing"
		}
		// What has been logged cannot be taken back, so new rules that log secrets need a person's word.
		logsSecrets := found.Code == finding.AuditLogsSecrets && found.Severity == finding.Warning
		if logsSecrets && p.To.Files[deploy.AuditFile] != nil && p.changesFile(deploy.AuditFile) {
			found = found.As(finding.Error)
		}
		if found.Place = p.origin(node, found); !repeats(rendered, found) {
			p.Findings.Add(found)
		}
	}
	p.Findings.Add(p.Pending.findings(node)...)
	p.guardAuthFlags(node)
	p.guardCopiedFiles(node)
	if keys := p.Pending.Identity(); p.Restart && len(keys) > 0 {
		p.Findings.Add(finding.IdentityChanged.At(node.Base.Value(keys[0]).Place, "a restart would also load a change of %s", strings.Join(keys, ", ")).
			So("That changes who the node is or where its data lives, and no rollback will undo it.").Do("restart RKE2 yourself, or take the edit back"))
	}
}

// guardCopiedFiles treats the files that a policy names like the policy. Whoever can write one could have root
// copy any other file into the revision, as a password or a token that is then sent out. What is live stays live.
func (p *Plan) guardCopiedFiles(node *observe.Node) {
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

func damage(node *observe.Node) finding.List {
	return slices.DeleteFunc(slices.Clone(node.Base.Problems), func(problem finding.Finding) bool { return problem.Code != finding.BlockDamaged })
}

// repeats reports whether a warning is of what rendering has already found to be an error.
func repeats(rendered finding.List, found finding.Finding) bool {
	return found.Severity == finding.Warning && slices.ContainsFunc(rendered, func(known finding.Finding) bool {
		return known.Code == found.Code && (known.Place == found.Place || found.Code == finding.SystemNotExempt)
	})
}

// Fields gives each namespace's fields as they would be, also of one that is yet to be made.
func (p *Plan) Fields(node *observe.Node) func(string) deploy.Fields {
	after := fieldsAfter(p.Objects.All, node)
	return func(name string) deploy.Fields {
		if node.Cluster == nil || node.Cluster.Namespaces[name].Name == "" {
			return p.To.Objects.For(name)
		}
		return after(name)
	}
}

// fieldsAfter gives the fields that a namespace of the cluster has after some changes.
func fieldsAfter(changes []objects.Change, node *observe.Node) func(string) deploy.Fields {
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
		Before: impact.Rules{Expectation: Expect(p.Pending.Loaded), Fields: map[string]deploy.Fields{}},
		After:  impact.Rules{Expectation: Expect(p.After), Fields: map[string]deploy.Fields{}},
		Minor:  node.Version.Minor,
	}
	// What the policy in force restores anyway is not this plan's doing, and someone's edit must not hold the plan up.
	var restores []objects.Change
	if p.From.Objects.Restore {
		restores = objects.Compare(p.From.Objects, node.Cluster, nil).All
	}
	before, after := fieldsAfter(restores, node), p.Fields(node)
	for name := range node.Cluster.Namespaces {
		change.Before.Fields[name], change.After.Fields[name] = before(name), after(name)
	}
	return change
}

func (p *Plan) changesFile(name string) bool {
	return !bytes.Equal(p.From.Files[name], p.To.Files[name])
}

func (p *Plan) guardAuthFlags(node *observe.Node) {
	touches := func(what string, setting finding.Setting, place finding.Place) {
		p.Findings.Add(finding.AuthFlagChanged.At(cmp.Or(place, finding.In(policy.Path)), "the change touches %s", what).
			About(setting).So(decidesAccess).Do("have someone look it over"))
	}
	// The section's file says all that its flags do, whichever form the release takes.
	hasSection := p.From.Files[deploy.AuthenticationFile] != nil || p.To.Files[deploy.AuthenticationFile] != nil
	if p.changesFile(deploy.AuthenticationFile) {
		touches("authentication", protection.SignOnSetting, p.rendered.Documents[deploy.AuthenticationFile].Place)
	}
	before, after := ourFlags(p.From), ourFlags(p.To)
	for _, name := range p.changedAuthFlags(rke2.KubeAPIServer, before, after) {
		switch setting := protection.FlagSetting(rke2.KubeAPIServer, name); {
		case hasSection && authn.OwnsFlag(name):
		case node.Policy != nil && after.Has(name):
			touches(name, setting, node.Policy.Args[name].Place)
		default:
			touches(name, setting, finding.Place{})
		}
	}
}

// ourFlags names a revision's file without its folder, so that a flag does not seem to change with each revision.
func ourFlags(deployment deploy.Deployment) rke2.Flags {
	var flags rke2.Flags
	for _, setting := range deployment.Settings {
		for _, value := range setting.Values {
			if setting.Key == rke2.KeyAPIServerArg+"+" {
				flags = append(flags, rke2.ParseFlag(deploy.WithoutRevision(value), finding.Place{}))
			}
		}
	}
	return flags
}
