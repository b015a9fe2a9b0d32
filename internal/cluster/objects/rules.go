package objects

import (
	"fmt"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// RuleChange writes or deletes one ValidatingAdmissionPolicy and its binding.
type RuleChange struct {
	Name string
	// Rule is nil for a deletion.
	Rule   *deploy.Rule
	Stored kube.StoredRule
	// awaits has the namespaces that need their mark first, or the rule would refuse the pods of a namespace that is in use.
	awaits []string
}

// String tells one change from another.
func (c *RuleChange) String() string {
	if c == nil {
		return ""
	}
	return fmt.Sprint(c.Name, c.wanted(), c.Stored)
}

func (c *RuleChange) wanted() deploy.RuleDigest {
	if c.Rule == nil {
		return ""
	}
	return c.Rule.Digest()
}

// IsOwn reports whether the change is of one of the operator's rules.
func (c *RuleChange) IsOwn() bool {
	if c == nil {
		return false
	}
	_, isOwn := rules.OwnName(c.Name)
	return isOwn
}

// repairs reports whether someone has edited this very rule, or has deleted half of it.
func (c *RuleChange) repairs() bool { return c.Rule != nil && c.Stored.Written == c.wanted() }

func (c *RuleChange) describe() string {
	action := "replace"
	switch {
	case c.Rule == nil:
		action = "remove"
	case c.Stored == kube.StoredRule{}:
		action = "create"
	case c.repairs():
		action = "put back what someone has changed"
	}
	return "ValidatingAdmissionPolicy " + c.Name + ": " + action
}

// compareRules lets any server add a rule that is missing, and repair the very rule that it wants. No two servers can
// disagree on either. All else is for when they run one policy, and so they never write over each other.
func (d *Diff) compareRules(want deploy.Objects, cluster *kube.Cluster) {
	wanted := rules.Of(want)
	for _, rule := range wanted {
		stored := cluster.Rules[rule.Name]
		change := Change{Rule: &RuleChange{Name: rule.Name, Rule: &rule, Stored: stored}}
		if rule.Name == rules.Hold {
			change.Rule.awaits = unmarked(want, cluster)
		}
		switch {
		case stored.IsForeign:
			d.Findings.Add(finding.FieldOwnedByOther.At(finding.In(policy.Path), "the ValidatingAdmissionPolicy or binding %s is someone else's", rule.Name).
				So("The steward does not take it over, so that rule is not in force.").Do("rename or remove it"))
		case stored.Is == rule.Digest():
		case want.Untried && change.Rule.IsOwn():
		case stored == kube.StoredRule{} || change.Rule.repairs():
			d.Expand = append(d.Expand, change)
			d.Contract = append(d.Contract, change)
			d.All = append(d.All, change)
		default:
			d.onceAgreed(change, want, cluster)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Rules)) {
		stored := cluster.Rules[name]
		if rules.IsOfSteward(name) && !stored.IsForeign && deploy.RuleNamed(wanted, name).Name == "" {
			d.onceAgreed(Change{Rule: &RuleChange{Name: name, Stored: stored}}, want, cluster)
		}
	}
}

// onceAgreed adds a change that replaces or removes a rule. Servers whose policies have one digest may still differ on the rules.
func (d *Diff) onceAgreed(change Change, want deploy.Objects, cluster *kube.Cluster) {
	isOwn := change.Rule.IsOwn()
	isPeersGuard := rules.IsGuard(change.Rule.Name) && !want.Guards() && cluster.HasGuardingPeer()
	switch {
	case isOwn && want.Untried:
	case isPeersGuard && want.Guard == deploy.NoGuard:
		// This server gets the guards with its next change, and has nothing against them.
	case isPeersGuard, isOwn && cluster.HasUntriedPeer():
		d.All = append(d.All, change)
	default:
		d.Contract = append(d.Contract, change)
		d.All = append(d.All, change)
	}
}

func unmarked(want deploy.Objects, cluster *kube.Cluster) (names []string) {
	for name, namespace := range cluster.Namespaces {
		if !namespace.Terminating && isHeld(want, namespace) {
			names = append(names, name)
		}
	}
	return names
}

// WithoutEarlyHold takes the hold of new namespaces out of some changes, unless those also mark every namespace that it would hold.
// The hold in the cluster then stays as it is, and so do the marks.
func WithoutEarlyHold(changes []Change) []Change {
	marked := map[string]bool{}
	for _, change := range changes {
		marked[change.Namespace.Name] = change.marks()
	}
	isEarly := func(change Change) bool {
		return change.Rule != nil && slices.ContainsFunc(change.Rule.awaits, func(name string) bool { return !marked[name] })
	}
	if !slices.ContainsFunc(changes, isEarly) {
		return changes
	}
	var rest []Change
	for _, change := range changes {
		switch {
		case change.IsOfNamespace():
			rest = appendUnlessEmpty(rest, change.keepingMark())
		case !isEarly(change):
			rest = append(rest, change)
		}
	}
	return rest
}

// RuleDifferences says, for each rule that is wanted, how the cluster's differs.
func RuleDifferences(want deploy.Objects, cluster *kube.Cluster) (differences []string) {
	for _, rule := range rules.Of(want) {
		switch stored := cluster.Rules[rule.Name]; {
		case stored.Policy == "" || stored.Binding == "":
			differences = append(differences, "the cluster lacks the ValidatingAdmissionPolicy "+rule.Name+", or its binding")
		case stored.Is != rule.Digest():
			differences = append(differences, "the ValidatingAdmissionPolicy "+rule.Name+" is not as the policy says")
		}
	}
	return differences
}

// RulesBetween is what becomes of the rules in a cluster that cannot be read, and is taken to have those of some earlier objects.
func RulesBetween(before, after deploy.Objects) []Change {
	cluster := &kube.Cluster{Rules: map[string]kube.StoredRule{}}
	for _, rule := range rules.Of(before) {
		cluster.Rules[rule.Name] = kube.StoredRule{Written: rule.Digest(), Is: rule.Digest()}
	}
	var diff Diff
	after.Untried = false
	diff.compareRules(after, cluster)
	return diff.All
}
