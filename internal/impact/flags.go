package impact

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/kube"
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
		before, after := c.Before.Security.LevelsIn(namespace, c.Before.Fields[namespace]), c.After.Security.LevelsIn(namespace, fields)
		var flags Flags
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
		if len(flags.Modes) > 0 {
			flagging[namespace] = flags
		}
	}
	return flagging
}

// flag is the finding for a workload that fails the level, or nil.
func (c Change) flag(workload kube.Workload, flags Flags) *finding.Finding {
	breach := c.After.Security.Judge(flags.Level.Parsed(), c.Minor, workload.Pod)
	if len(breach.Checks) == 0 {
		return nil
	}
	return new(finding.WouldFlag.At(finding.In(policy.Path), "namespace %s: %s would be flagged by %s: %s forbids %s",
		workload.Namespace, workload.Name, strings.Join(flags.Modes, " and "), flags.Level, strings.Join(breach.Checks, ", ")).
		So("That refuses nothing yet. Enforcing the level would.").Do("%s", whatToChange(breach)))
}
