package objects

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Change makes some fields the steward's whole share of a namespace, or else is a Grant or of a Rule.
type Change struct {
	Namespace kube.Namespace
	Fields    deploy.Fields
	// Drifts are someone else's edits, which the change undoes.
	Drifts []Drift
	Grant  *Grant
	Rule   *RuleChange

	// undoesLaterEdit says that the namespace has been as the policy wants it, so that the Drifts displace nothing of its own.
	undoesLaterEdit bool
	// forgets has the keys whose displaced value is no longer kept, and returns those of them that get that value back.
	forgets, returns []string
	// needs has the fields without which the namespace gets no ReadyLabel. It is empty unless it lacks that label, and should have it.
	needs []string
	// unmarks says that it has the label for no reason.
	unmarks bool
}

// IsOfNamespace reports whether the change is neither a Grant nor of a Rule.
func (c Change) IsOfNamespace() bool { return c.Grant == nil && c.Rule == nil }

// Identity tells one change from another.
func (c Change) Identity() string {
	return fmt.Sprintln(c.Namespace.Name, c.Fields, c.Drifts, c.Grant, c.Rule, c.marks(), c.unmarks, c.Namespace.UID)
}

// Restores reports whether the change undoes an edit of someone else's.
func (c Change) Restores() bool { return len(c.Drifts) > 0 }

// OtherManager is a manager whose edit the change undoes, or "" if none is known.
func (c Change) OtherManager() string {
	for _, drift := range c.Drifts {
		if drift.Manager != "" {
			return drift.Manager
		}
	}
	return ""
}

func (c Change) isEmpty() bool { return c.leavesFields() && !c.marks() && !c.unmarks }

func (c Change) leavesFields() bool {
	return !c.Restores() && len(c.forgets) == 0 && maps.Equal(c.Fields, settingsOwned(c.Namespace))
}

func appendUnlessEmpty(changes []Change, change Change) []Change {
	if change.isEmpty() {
		return changes
	}
	return append(changes, change)
}

// without returns a change that leaves some fields as they are.
func (c Change) without(keys ...string) Change {
	if len(keys) == 0 {
		return c
	}
	c.Fields = maps.Clone(c.Fields)
	owned := settingsOwned(c.Namespace)
	for _, key := range keys {
		delete(c.Fields, key)
		if value, isOwned := owned[key]; isOwned {
			c.Fields[key] = value
		}
	}
	isLeft := func(key string) bool { return slices.Contains(keys, key) }
	c.Drifts = slices.DeleteFunc(slices.Clone(c.Drifts), func(drift Drift) bool { return isLeft(drift.Key) })
	// The record is one field, so what it gives back waits as a whole.
	if isLeft(deploy.DisplacedAnnotation) || slices.ContainsFunc(c.returns, isLeft) {
		for _, key := range c.returns {
			if value, isOwned := owned[key]; isOwned {
				c.Fields[key] = value
			}
		}
		c.forgets, c.returns = nil, nil
	}
	return c
}

// strayLabels are those of someone else's that the change removes.
func (c Change) strayLabels() []string {
	var labels []string
	for _, drift := range c.Drifts {
		if !c.Fields.Has(drift.Key) {
			labels = append(labels, drift.Key)
		}
	}
	return labels
}

// Result returns the namespace's fields after the change.
func (c Change) Result() deploy.Fields {
	fields := deploy.Fields{}
	strays := c.strayLabels()
	for key, value := range c.Namespace.Fields {
		if c.Namespace.IsForeign(key) && !slices.Contains(strays, key) {
			fields[key] = value
		}
	}
	returned, _ := c.returned()
	maps.Copy(fields, returned)
	maps.Copy(fields, c.Fields)
	return fields
}

// Describe says what the change does, a line for each field.
func (c Change) Describe() []string {
	if c.Grant != nil {
		return c.Grant.describe()
	}
	if c.Rule != nil {
		return []string{c.Rule.describe()}
	}
	actions := map[string]string{}
	for key, value := range c.Fields {
		if old, isOwned := c.Namespace.Owned[key]; !isOwned || old != value {
			actions[key] = fmt.Sprintf("set %s=%q", key, value)
		}
	}
	for key := range settingsOwned(c.Namespace) {
		if !c.Fields.Has(key) {
			actions[key] = "remove " + key
		}
	}
	for _, drift := range c.Drifts {
		actions[drift.Key] = c.describeRestore(drift)
	}
	returned, _ := c.returned()
	for key, value := range returned {
		actions[key] = fmt.Sprintf("give back %s=%q, which it had before the policy", key, value)
	}
	delete(actions, deploy.LabelledAnnotation)
	// The mark goes without saying where the namespace gets or loses its fields.
	if len(actions) == 0 && c.marks() {
		actions[deploy.ReadyLabel] = "set " + deploy.ReadyLabel
	} else if len(actions) == 0 && c.unmarks {
		actions[deploy.ReadyLabel] = "remove " + deploy.ReadyLabel
	}
	var lines []string
	for _, action := range actions {
		lines = append(lines, "namespace "+c.Namespace.Name+": "+action)
	}
	slices.Sort(lines)
	return lines
}

// DescribeRestore says which edits the change undoes, for an Event.
func (c Change) DescribeRestore() string {
	var actions []string
	for _, drift := range c.Drifts {
		actions = append(actions, c.describeRestore(drift))
	}
	return strings.Join(actions, "; ")
}

func (c Change) describeRestore(drift Drift) string {
	present, isSet := c.Namespace.Fields[drift.Key]
	switch {
	case !isSet:
		return fmt.Sprintf("set %s=%q, which someone had removed", drift.Key, c.Fields[drift.Key])
	case !c.Fields.Has(drift.Key):
		return fmt.Sprintf("remove %s, which %s had set to %q", drift.Key, orSomeone(drift.Manager), present)
	}
	return fmt.Sprintf("set %s=%q, which %s had set to %q", drift.Key, c.Fields[drift.Key], orSomeone(drift.Manager), present)
}

// Grant makes some service accounts the only ones that the steward lets set Pod Security labels.
type Grant struct{ Before, After []string }

func (g *Grant) describe() []string {
	var lines []string
	for _, account := range g.After {
		if !slices.Contains(g.Before, account) {
			lines = append(lines, "ClusterRoleBinding "+kube.UpdatePSAName+": add "+account)
		}
	}
	for _, account := range g.Before {
		if !slices.Contains(g.After, account) {
			lines = append(lines, "ClusterRoleBinding "+kube.UpdatePSAName+": remove "+account)
		}
	}
	return lines
}
