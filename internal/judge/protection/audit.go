package protection

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/auditing"
)

// auditRulesOf returns nil for an API server that records nothing.
func auditRulesOf(server rke2.APIServer) audit.Policy {
	path := server.Flags.Last(audit.FlagPolicyFile).Value
	hasSink := server.Flags.Last(audit.FlagPath).Value != "" || server.Flags.Last(audit.FlagWebhook).Value != ""
	if path == "" || !hasSink {
		return nil
	}
	rules := audit.ParsePolicy(server.Read(path).Data)
	if !rules.LogsAnything() {
		return nil
	}
	return rules
}

func (p Protection) audits() bool { return p.auditRules != nil }

func (c *comparison) auditing() {
	change := Change{Topic: OfAuditing, Subject: "Audit log", Before: onOrOff(c.before.audits()), After: onOrOff(c.after.audits())}
	if change.Before != change.After {
		c.add(change, c.before.audits(), "No request would be recorded.")
		return
	}
	before, after := c.before.auditRules, c.after.auditRules
	if before.Digest() == after.Digest() {
		return
	}
	change.Subject, change.detail = "Audit rules", []string{after.Digest()}
	change.Place = c.after.placeOfAuditRules()
	switch less, isCompared := audit.FirstLess(before, after); {
	case !isCompared:
		change.Before, change.After = "as in force", "others, too many to compare"
		c.lose(change, "Requests that are recorded now may not be.")
	case less != nil:
		change.Subject = "Audit log of " + less.Request.String()
		change.Before, change.After = less.Before.String(), less.After.String()
		c.lose(change, "Less would be recorded of such requests, and maybe of others.")
	default:
		change.Before, change.After = "as in force", "others that record no less"
		c.note(change)
	}
}

func (p Protection) placeOfAuditRules() finding.Place {
	if place := policy.Settings[auditing.Settings](p.policy).Place; place.File != "" {
		return place
	}
	return finding.In(p.flags[rke2.KubeAPIServer].Text(audit.FlagPolicyFile))
}
