package impact

import (
	"context"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Flags is the strictest level that a change brings to a namespace without enforcing it, and the modes that have that level.
type Flags struct {
	Level admission.Level
	Modes []string
}

// Flagging has the namespaces in which a warn or an audit level gets stricter, and goes beyond what is enforced.
func (c Change) Flagging() map[string]Flags {
	if !c.ListsFlagged {
		return nil
	}
	flagging := map[string]Flags{}
	for namespace, fields := range c.After.Fields {
		before := c.Before.Security.LevelsIn(namespace, c.Before.Fields[namespace])
		if flags := newFlags(before, c.After.Security.LevelsIn(namespace, fields)); len(flags.Modes) > 0 {
			flagging[namespace] = flags
		}
	}
	return flagging
}

// newFlags takes levels by mode.
func newFlags(before, after map[string]admission.Level) (flags Flags) {
	for _, mode := range []string{admission.Warn, admission.Audit} {
		level := after[mode]
		isNew := before[mode].WeakerThan(level) && after[admission.Enforce].WeakerThan(level)
		switch {
		case !isNew:
		case level == flags.Level:
			flags.Modes = append(flags.Modes, mode)
		case flags.Level.WeakerThan(level):
			flags = Flags{Level: level, Modes: []string{mode}}
		}
	}
	return flags
}

// Flagged reports the workloads that the warn and audit levels of some rules flag, in the namespaces that those have.
func Flagged(ctx context.Context, cluster Cluster, rules Rules, minor int) (finding.List, error) {
	change := Change{After: rules, Minor: minor, ListsFlagged: true}
	flagging, flagged := change.Flagging(), newTally(mostFlagsNamed)
	err := cluster.Workloads(ctx, func(workload kube.Workload) {
		if flags, isFlagging := flagging[workload.Namespace]; isFlagging && !flagged.has(workload) {
			flagged.add(workload, change.flag(workload, flags))
		}
	})
	return flagFindings(flagged).Sorted(), err
}

func flagFindings(flagged *tally) finding.List {
	return flagged.findings(finding.WouldFlag, "%d more workloads would be flagged", "fix those that are named; `rke2-steward namespaces --flagged NAME` then names more")
}

// flag is the finding for a workload that fails the level, or nil.
func (c Change) flag(workload kube.Workload, flags Flags) *finding.Finding {
	breach := c.After.Security.Judge(flags.Level.Parsed(), c.Minor, workload.Pod)
	if len(breach.Checks) == 0 {
		return nil
	}
	return new(finding.WouldFlag.At(finding.In(policy.Path), "namespace %s: %s would be flagged by %s: %s forbids %s",
		workload.Namespace, workload.Name, strings.Join(flags.Modes, " and "), flags.Level, strings.Join(breach.Checks, ", ")).
		About(finding.OfNamespace.Named(workload.Namespace)).So("That refuses nothing yet. Enforcing the level would.").Do("%s", whatToChange(breach)))
}
