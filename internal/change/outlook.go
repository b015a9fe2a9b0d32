package change

import (
	"errors"
	"fmt"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// refusalOf is why a node would not apply a file that it has planned, even with an acceptance.
func refusalOf(found *status.Assessment, request store.Request) error {
	node, planned := found.Node, found.Plan
	var faults []string
	for _, one := range planned.Findings.With(finding.Error) {
		if !one.Code.Holds() {
			faults = append(faults, inOneLine(one))
		}
	}
	if len(faults) > 0 {
		return errors.New(strings.Join(faults, "; "))
	}
	if node.PolicyDigest() != request.Policy {
		return errors.New("its release of the steward reads the file otherwise; upgrade it")
	}
	if risk := planned.OwnRisk(node); risk != "" {
		return fmt.Errorf("a request from another node covers only the policy, and %s; see `rke2-steward plan` there", risk)
	}
	for _, wait := range found.Waits {
		// The command sees to a halt, for all nodes at once.
		if wait.Person && wait.Gate != gate.Halted {
			return errors.New(wait.Reason)
		}
	}
	return nil
}

// outlookOf is what the other nodes may read of a plan. It has a bounded size.
func outlookOf(found *status.Assessment) store.Outlook {
	node, planned := found.Node, found.Plan
	outlook := store.Outlook{Restart: planned.Restart, NeedsAgreement: gate.Among(found.Waits, gate.Agreement), Changes: planned.InWords()}
	if loosening := node.RestartLoosening(); loosening != "" {
		outlook.Changes = append(outlook.Changes, loosening)
	}
	for _, one := range planned.Findings {
		isOfChange := one.File == node.Policy.File || one.Code == finding.RehearsalUnavailable
		switch {
		case one.Severity == finding.Error:
			outlook.Risks = append(outlook.Risks, one.Summary()+". "+one.Effect)
		case isOfChange && (one.Severity == finding.Warning || one.Code == finding.HostPrerequisite):
			outlook.Notes = append(outlook.Notes, inOneLine(one))
		}
	}
	for _, wait := range found.Waits {
		if wait.Gate != gate.Lock && wait.Gate != gate.Agreement && wait.Gate != gate.Halted {
			outlook.Notes = append(outlook.Notes, "it would wait: "+wait.Reason)
		}
	}
	for _, lines := range []*[]string{&outlook.Changes, &outlook.Risks, &outlook.Notes} {
		*lines = bounded(*lines, node.Secrets.Scrub)
	}
	return outlook
}

func inOneLine(found finding.Finding) string { return found.Summary() + "; fix: " + found.Fix }

// bounded keeps a report small, whatever the policy.
func bounded(lines []string, scrub func(string) string) []string {
	const mostBytes, longestLine = 5 << 10, 600
	var kept []string
	size := 0
	for i, line := range lines {
		line = finding.Clip(scrub(line), longestLine)
		if size += len(line); size > mostBytes {
			return append(kept, fmt.Sprintf("and %d more, which `rke2-steward plan -f` shows on such a node", len(lines)-i))
		}
		kept = append(kept, line)
	}
	return kept
}
