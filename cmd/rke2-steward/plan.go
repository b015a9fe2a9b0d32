package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/judge/cost"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

type planReport struct {
	Changed    bool                    `json:"changed"`
	Restart    bool                    `json:"restart"`
	Policy     deploy.PolicyDigest     `json:"policy"`
	Revision   deploy.Revision         `json:"revision"`
	Previous   deploy.Revision         `json:"previous"`
	BlockFile  string                  `json:"blockFile"`
	Why        string                  `json:"why"`
	Protection []protection.Change     `json:"protection"`
	Files      []inspect.FileChange    `json:"files"`
	Objects    []string                `json:"objects"`
	Presets    map[string]admit.Preset `json:"presets,omitempty"`
	Held       string                  `json:"held,omitempty"`
	Rehearsal  *status.Rehearsal       `json:"rehearsal,omitempty"`
	Cost       *cost.Estimate          `json:"cost,omitempty"`
	Waits      []gate.Verdict          `json:"waits"`
	Findings   finding.List            `json:"findings"`
	restartReport
	NextStart *nextStartReport `json:"nextStart,omitempty"`

	goal      deploy.Deployment
	isStaging bool
	asides    []string
	loosening string // of the restart section
}

func (a *app) planCommand() *cobra.Command {
	var file string
	var suggest bool
	job := &job{app: a}
	command := &cobra.Command{
		Use: "plan", Short: "Show what the policy would change, and rehearse it", Args: fileGoesWithFlag,
		Long: `Show what applying the policy would change, beginning with what it protects, and whether
RKE2 would restart. On a running node, it also names the workloads that would newly be
refused, rehearses the change on the node's own binaries, and says what the restart is
likely to cost. It does the same for your own edits that RKE2 has not loaded, with or
without a policy. Nothing is written.

With -f and --cluster, every node does that, and the nodes are grouped by what would change.`,
		Example: "  rke2-steward plan -f draft.yaml\n  rke2-steward plan -f draft.yaml --cluster",
		RunE: func(command *cobra.Command, _ []string) error {
			if job.cluster && (file == "" || suggest) {
				return usageError{errors.New("plan --cluster needs -f FILE, and no --suggest")}
			}
			if suggest {
				return a.suggest(command.Context())
			}
			draft, err := readDraft(file)
			if err != nil {
				return err
			}
			if job.cluster {
				job.intent.Draft = draft
				return job.deliver(command, true)
			}
			a.awaitNode()
			found, err := a.engine.Plan(command.Context(), who(), draft)
			if err != nil {
				return err
			}
			planned := planReportOf(found)
			if planned.NextStart, err = a.planEdits(command.Context(), found); err != nil {
				return err
			}
			return report(a, planned, planned.print, failedIf(planned.Findings.HasErrors()))
		},
	}
	command.Flags().StringVarP(&file, "file", "f", "", "plan the draft in `FILE` instead of the node's policy")
	command.Flags().BoolVar(&suggest, "suggest", false, "instead, print the strictest level that each namespace meets today, as policy")
	job.addScopeFlags(command)
	job.addOverwriteFlag(command)
	command.Flags().DurationVar(&job.intent.Patience, "timeout", clusterTimeout, "with --cluster, how long to wait for the nodes")
	a.addConfigDirFlags(command)
	return command
}

func planReportOf(found *status.Assessment) planReport {
	p, now := found.Plan, found.Status()
	planned := planReport{
		Restart: p.Restart, Policy: now.Policy, Revision: p.To.Revision, Previous: p.From.Revision, BlockFile: p.File, Why: p.Why,
		Files: inspect.FileChanges(p, found.Node.Snapshot), Objects: inspect.ObjectChanges(p, found.Node.Link), Held: p.Held, Rehearsal: now.Rehearsal,
		Cost: found.Cost, Waits: now.Waits, Findings: p.Findings, asides: p.Asides(),
		Protection: append([]protection.Change{}, p.Protection...),
	}
	if asked := found.Node.Policy; asked != nil {
		planned.Presets = map[string]admit.Preset{}
		for _, name := range policy.Settings[admit.Settings](asked).Presets.Texts() {
			planned.Presets[name] = admit.PresetNamed(name)
		}
	}
	isUnseenBase := func(one finding.Finding) bool { return one.Code == finding.FileUnseen && one.Severity == finding.Error }
	if slices.ContainsFunc(p.Findings, isUnseenBase) {
		planned.Files = []inspect.FileChange{} // The diff would be against a file that was taken for empty.
		planned.Protection = []protection.Change{}
	}
	planned.loosening = found.Node.RestartLoosening()
	planned.Changed = p.Changes() || planned.loosening != "" || len(planned.Files)+len(planned.Objects) > 0
	planned.restartReport = restartReportOf(found)
	planned.goal = p.To
	planned.isStaging = found.Node.BeforeFirstStart()
	return planned
}

func (p planReport) print() {
	p.printEdits()
	printProtection(stdout, p.Protection)
	if p.loosening != "" {
		fmt.Fprintf(stdout, "The policy %s.\n", p.loosening)
	}
	if len(p.Protection) > 0 || p.loosening != "" {
		fmt.Fprintln(stdout)
	}
	for _, file := range p.Files {
		fmt.Fprintln(stdout, file.Diff)
	}
	for _, line := range p.Objects {
		printLine("%s", line)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Presets)) {
		fmt.Fprintf(stdout, "Preset %s (%s) exempts: %s\n", name, p.Presets[name].Source, strings.Join(p.Presets[name].Namespaces, ", "))
	}
	if p.NextStart != nil {
		printFindings(p.NextStart.unlisted(p.Findings))
	} else {
		printFindings(p.unlisted(p.Findings))
	}
	if p.BlockFile != "" && len(p.Files) > 0 && !p.Findings.HasErrors() {
		printLine("The block goes in %s: %s.", p.BlockFile, p.Why)
		for _, aside := range p.asides {
			fmt.Fprintln(stdout, aside)
		}
	}
	printRehearsal(p.Rehearsal)
	p.printRestarts()
	if p.Cost != nil {
		for _, item := range p.Cost.Items {
			printLine("Likely cost: %s.", item.String())
		}
	}
	for _, wait := range p.Waits {
		printLine("It would wait: %s", wait.Reason)
	}
	p.printConclusion()
	if p.NextStart != nil {
		p.NextStart.print()
	}
}

func (p planReport) printConclusion() {
	switch {
	case p.Findings.HasErrors():
		printLine("This would be refused, and nothing would change.")
	case p.Held != "" && !p.Restart:
		printLine("This policy is not being applied: %s. `rke2-steward apply --retry` tries it again.", p.Held)
	case !p.Changed && p.Policy == "" && p.NextStart != nil:
		printLine("There is no policy.")
	case !p.Changed && p.NextStart != nil:
		printLine("The policy would change nothing.")
	case !p.Changed && p.Policy == "":
		printLine("There is no policy, so nothing would change.")
	case !p.Changed:
		printLine("Nothing would change.")
	case p.Restart:
		fmt.Fprintf(stdout, "RKE2 would restart, into %s.\n", p.goal.Name())
	case p.isStaging && p.Revision != p.Previous:
		fmt.Fprintf(stdout, "%s would be in place for RKE2's next start.\n", subjectOf(p.goal.Policy, p.goal.Revision))
	default:
		printLine("RKE2 would not restart.")
	}
}
