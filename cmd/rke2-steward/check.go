package main

import (
	"fmt"
	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func (a *app) checkCommand() *cobra.Command {
	var strict, online bool
	var file string
	command := &cobra.Command{
		Use: "check", Short: "Show what the node enforces, and find what is wrong with its config", Args: fileGoesWithFlag,
		Long: `Show what the node enforces, and find what is wrong with RKE2's config and the policy.
It changes nothing, and needs no policy. On a running node it also rehearses what has
changed, on the node's own binaries. It ends with what it could not check, and the next step.

An error would keep something from starting, or refuse pods. A warning runs, but not as written.`,
		Example: `  rke2-steward check
  rke2-steward check --rke2-version v1.35.0+rke2r1   # will it survive the upgrade?
  rke2-steward check --config-dir servers --rke2-version v1.34.1+rke2r1 --strict   # in CI`,
		RunE: func(command *cobra.Command, _ []string) error {
			draft, err := readDraft(file)
			if err != nil {
				return err
			}
			a.awaitNode()
			node, err := a.engine.Observer.Observe(command.Context(), draft)
			if err != nil {
				return err
			}
			findings := inspect.Check(node)
			wasRehearsed := false
			// Only the release that runs can be rehearsed, and a component would only say again what has been found.
			if !a.engine.Observer.Version.Known() && !findings.HasFaults() {
				var found finding.List
				found, wasRehearsed = a.engine.CheckRehearsal(command.Context(), node)
				findings.Add(found...)
			}
			findings.Add(inspect.Misplaced(node, draft != nil)...)
			// A draft is judged by itself, whatever others have done under the policy in force.
			if draft == nil {
				ofNamespaces, _ := status.OfNamespaces(node)
				findings.Add(node.Excused(ofNamespaces...)...)
			}
			age, ofAge := inspect.Age(node)
			findings.Add(ofAge...)
			if online {
				screen.Await("asking the registries", "")
				findings.Add(inspect.AskRegistries(command.Context(), node)...)
			}
			result := a.checkReportOf(node, findings, wasRehearsed, file)
			result.Report = age
			hasWarnings := len(findings.With(finding.Warning)) > 0
			return report(a, result, func() { a.printCheck(result) }, failedIf(findings.HasErrors() || strict && hasWarnings))
		},
	}
	command.Flags().BoolVar(&strict, "strict", false, "fail on warnings too")
	command.Flags().BoolVar(&online, "online", false, "also ask each registry for /v2/, with its TLS settings and credentials")
	command.Flags().StringVarP(&file, "file", "f", "", "check the draft in `FILE` instead of the node's policy")
	a.addConfigDirFlags(command)
	return command
}

type checkReport struct {
	Enforces   inspect.Enforcement `json:"enforces"`
	Findings   finding.List        `json:"findings"`
	NotChecked []string            `json:"notChecked"`
	Next       string              `json:"next"`
	aging.Report
}

func (a *app) checkReportOf(node *observe.Node, findings finding.List, wasRehearsed bool, draft string) checkReport {
	return checkReport{
		Enforces:   a.enforcement(node),
		Findings:   findings.Sorted(),
		NotChecked: inspect.Unchecked(node, wasRehearsed),
		Next:       a.nextAfterCheck(node, findings, draft),
	}
}

func (a *app) printCheck(result checkReport) {
	a.printEnforcement(result.Enforces)
	if result.Certificates != nil {
		printLine("Certificates: %s.", result.Certificates)
		fmt.Fprintln(stdout)
	}
	printFindings(result.Findings)
	for _, line := range result.NotChecked {
		printLine("not checked: %s", line)
	}
	errs, warnings := result.Findings.With(finding.Error), result.Findings.With(finding.Warning)
	printLine("%s, %s.", count(len(errs), "error"), count(len(warnings), "warning"))
	printNext(result.Next)
}
