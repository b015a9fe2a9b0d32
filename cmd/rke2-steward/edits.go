package main

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// restartReport is what a restart does besides what the policy asks for.
type restartReport struct {
	Edits    []pending.Edit `json:"edits,omitempty"`
	Restarts []rke2.Program `json:"restarts,omitempty"`
	// Renews are the certificates that are near their end, and that it would renew.
	Renews []certs.Name `json:"renews,omitempty"`
}

func restartReportOf(found *status.Assessment) restartReport {
	node, planned := found.Node, found.Plan
	if !planned.Restart {
		return restartReport{}
	}
	report := restartReport{Edits: planned.Pending.List(node.Snapshot), Restarts: planned.Restarts(node.Machine)}
	for _, one := range node.Certificates.All {
		if one.IsDue(node.Now) {
			report.Renews = append(report.Renews, one.Name)
		}
	}
	return report
}

func (r restartReport) printEdits() {
	if len(r.Edits) == 0 {
		return
	}
	printLine("Your own edits, which RKE2 has not loaded:")
	for _, edit := range r.Edits {
		printLine("  %s", edit)
	}
	fmt.Fprintln(stdout)
}

func (r restartReport) printRestarts() {
	var names []string
	for _, program := range r.Restarts {
		names = append(names, string(program))
	}
	if len(names) > 0 {
		printLine("Likely to start anew: %s.", strings.Join(names, ", "))
	}
	switch {
	case slices.Contains(r.Renews, certs.Admin):
		printLine("It would renew %s. Each copy of rke2.yaml then needs replacing.", count(len(r.Renews), "certificate"))
	case len(r.Renews) > 0:
		printLine("It would renew %s.", count(len(r.Renews), "certificate"))
	}
}

// unlisted returns the findings that say more than the list of edits does.
func (r restartReport) unlisted(findings finding.List) finding.List {
	return slices.DeleteFunc(slices.Clone(findings), func(found finding.Finding) bool {
		return len(r.Edits) > 0 && found.Subject.Kind == finding.OfPendingKey
	})
}

// nextStartReport is what the operator's own edits would do at RKE2's next start, where the policy asks for none.
type nextStartReport struct {
	restartReport
	Protection []protection.Change `json:"protection"`
	Rehearsal  *status.Rehearsal   `json:"rehearsal,omitempty"`
	// Findings are those that the policy's plan does not have.
	Findings finding.List `json:"findings"`

	isRefused bool
}

// planEdits is nil if the plan shows the edits itself, or if there are none.
func (a *app) planEdits(ctx context.Context, planned *status.Assessment) (*nextStartReport, error) {
	if planned.Plan.Restart || !planned.Plan.Pending.Any() || !planned.Node.Up() || planned.Node.State.ChangeInProgress() {
		return nil, nil //nolint:nilnil // There is nothing to report.
	}
	found, err := a.engine.PlanEdits(ctx, who())
	if err != nil {
		return nil, err
	}
	isKnown := func(one finding.Finding) bool { return slices.Contains(planned.Plan.Findings, one) }
	return &nextStartReport{
		restartReport: restartReportOf(found),
		Protection:    append([]protection.Change{}, found.Plan.Protection...),
		Rehearsal:     found.Status().Rehearsal,
		Findings:      slices.DeleteFunc(slices.Clone(found.Plan.Findings), isKnown),
		isRefused:     found.Plan.Findings.HasErrors(),
	}, nil
}

func (r *nextStartReport) print() {
	fmt.Fprintln(stdout)
	r.printEdits()
	printProtection(stdout, r.Protection)
	printFindings(r.unlisted(r.Findings))
	printRehearsal(r.Rehearsal)
	r.printRestarts()
	if r.isRefused {
		printLine("RKE2's next start loads these edits, whoever causes it. `rke2-steward restart` would refuse them as they are.")
		return
	}
	printLine("RKE2's next start loads these edits, whoever causes it. `rke2-steward restart` does so safely.")
}

func printRehearsal(rehearsal *status.Rehearsal) {
	if rehearsal != nil {
		printLine("Rehearsal %s: %s", rehearsal.Result, rehearsal.Detail)
	}
}
