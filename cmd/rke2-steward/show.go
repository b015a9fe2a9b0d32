package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

func (a *app) showCommand() *cobra.Command {
	var diff bool
	command := &cobra.Command{
		Use: "show [POLICY]", Short: "Print a policy and the files made from it, or compare two", Args: cobra.MaximumNArgs(2),
		Long: `Print the policy in force, its block and its rendered files. Secrets are masked.
POLICY is one of the last ten: the beginning of a name from "history", or of a revision.`,
		Example: "  rke2-steward show\n  rke2-steward show --diff 85e4 8389",
		ValidArgsFunction: func(*cobra.Command, []string, string) ([]cobra.Completion, cobra.ShellCompDirective) {
			return a.earlierPolicies(), cobra.ShellCompDirectiveNoFileComp
		},
		RunE: func(command *cobra.Command, args []string) error {
			if diff != (len(args) == 2) {
				return usageError{errors.New("give at most one POLICY, or two with --diff")}
			}
			node, err := a.engine.Observer.Files(command.Context(), nil)
			switch {
			case err != nil:
				return err
			case diff:
				return a.showDiff(node.Run, args[0], args[1])
			case len(args) == 0:
				return a.show(node.Run, "")
			}
			return a.show(node.Run, args[0])
		},
	}
	command.Flags().BoolVar(&diff, "diff", false, "compare two policies")
	return command
}

func (a *app) show(node observe.Run, name string) error {
	revision, err := inspect.Show(node, name)
	if err != nil {
		return err
	}
	return report(a, revision, func() { printRevision(revision) }, nil)
}

func printRevision(revision inspect.Revision) {
	if len(revision.Files) == 0 {
		printLine("That is RKE2's own config, with no policy and no files.")
		return
	}
	tense := "was"
	if revision.InForce {
		tense = "is"
	}
	printLine("%s %s in force.", subjectOf(revision.Policy, revision.Revision), tense)
	for _, file := range revision.Files {
		fmt.Fprintf(stdout, "\n==> %s <==\n", finding.Printable(file.Name))
		if file.Note != "" {
			fmt.Fprintf(stdout, "(%s)\n", file.Note)
		}
		fmt.Fprint(stdout, file.Content)
	}
}

type revisionDiff struct {
	From  deploy.Revision      `json:"from"`
	To    deploy.Revision      `json:"to"`
	Files []inspect.FileChange `json:"files"`
}

func (a *app) showDiff(node observe.Run, fromName, toName string) error {
	from, err := inspect.Show(node, fromName)
	if err != nil {
		return err
	}
	to, err := inspect.Show(node, toName)
	if err != nil {
		return err
	}
	diff := revisionDiff{From: from.Revision, To: to.Revision, Files: inspect.Compare(from, to)}
	return report(a, diff, func() {
		for _, file := range diff.Files {
			fmt.Fprint(stdout, file.Diff)
		}
		switch {
		case from.Revision == to.Revision && from.Policy == to.Policy:
			printLine("They are the same.")
		case len(diff.Files) == 0:
			printLine("They differ only in what is masked.")
		}
	}, nil)
}

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "history", Short: "Show the last hundred changes, the oldest first", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			state, err := a.engine.Observer.Store().Outline()
			if err != nil {
				return err
			}
			return report(a, historyReportOf(state), func() { a.printHistory(state.History) }, nil)
		},
	}
}

type historyReport struct {
	History []store.Event `json:"history"`
}

func historyReportOf(state *store.State) historyReport {
	return historyReport{History: append([]store.Event{}, state.History...)}
}

func (a *app) printHistory(events []store.Event) {
	if len(events) == 0 {
		printLine("The steward has changed nothing here.")
		return
	}
	rows := [][]string{{"WHEN", "WHAT", "BY", "POLICY", "REVISION", "OUTCOME", "DETAIL"}}
	for _, event := range events {
		name := shortName(event.Policy, event.Revision)
		rows = append(rows, []string{
			stamp(event.Time), string(event.Kind), string(event.By), name, event.Revision.Name(), event.OutcomeInWords(), event.Detail,
		})
	}
	a.printPolicyTable(rows)
}

// shortName is what `rollback` and `show` take.
func shortName(policy deploy.PolicyDigest, revision deploy.Revision) string {
	return cmp.Or(string(policy), revision.Name())
}

// printPolicyTable leaves the column REVISION out, unless --verbose is given.
func (a *app) printPolicyTable(rows [][]string) {
	if !a.isVerbose {
		column := slices.Index(rows[0], "REVISION")
		for i, row := range rows {
			rows[i] = slices.Delete(row, column, column+1)
		}
	}
	printTable(rows)
}
