package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func (a *app) namespacesCommand() *cobra.Command {
	var listsFlagged bool
	command := &cobra.Command{
		Use:   "namespaces [NAME|PATTERN]...",
		Short: "Show each namespace's levels and node selector, and where they come from",
		Long: `Show what this server's API server does in each namespace now: the levels of Pod
Security, the node selector, and the source of each. PASSES is the strictest level that
all of the namespace's pods and pod templates meet. It changes nothing.`,
		Example:           "  rke2-steward namespaces 'team-*'",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			return a.namespaces(command.Context(), args, listsFlagged)
		},
	}
	command.Flags().BoolVar(&listsFlagged, "flagged", false, "also list the workloads that a warn or audit level flags, with the fields to change")
	return command
}

type namespacesReport struct {
	Namespaces []inspect.Namespace `json:"namespaces"`
	Findings   finding.List        `json:"findings,omitzero"`
}

func (a *app) namespaces(ctx context.Context, patterns []string, listsFlagged bool) error {
	node, client, err := a.connect(ctx, "namespaces")
	if err != nil {
		return err
	}
	defer client.Close()
	loosened, isKnown := status.Loosened(node)
	if !isKnown {
		return errNoAPIServer
	}
	names, err := chooseNamespaces(node.Cluster.Namespaces, patterns)
	if err != nil {
		return err
	}
	passes, err := impact.Suggest(ctx, client, names, node.Version.Minor)
	if err != nil {
		return err
	}
	running := inspect.Admission{
		Security:  node.RunningSecurity(),
		Selects:   node.Manifest.Flags.Switches().On(admission.PodNodeSelector),
		Selectors: node.RunningSelectors(),
		Wanted:    node.State.Current.Objects,
		Loosened:  loosened,
	}
	var result namespacesReport
	rules := impact.Rules{Fields: map[string]deploy.Fields{}}
	rules.Security = running.Security
	for _, name := range names {
		namespace := node.Cluster.Namespaces[name]
		result.Namespaces = append(result.Namespaces, running.In(namespace, passes[name]))
		rules.Fields[name] = namespace.Fields
	}
	if listsFlagged {
		result.Findings, err = impact.Flagged(ctx, client, rules, node.Version.Minor)
		if err != nil {
			return err
		}
	}
	return report(a, result, func() {
		printNamespaces(result.Namespaces)
		printFindings(result.Findings)
	}, nil)
}

// chooseNamespaces returns the sorted names that match any of the patterns, or all if there is none.
func chooseNamespaces(all map[string]kube.Namespace, patterns []string) ([]string, error) {
	names := slices.Sorted(maps.Keys(all))
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, deploy.Pattern(pattern).Matches) {
			return nil, fmt.Errorf("no namespace matches %q", pattern)
		}
	}
	if len(patterns) == 0 {
		return names, nil
	}
	return slices.DeleteFunc(names, func(name string) bool { return !deploy.MatchesAny(patterns, name) }), nil
}

func printNamespaces(namespaces []inspect.Namespace) {
	level := func(inForce inspect.LevelInForce) string {
		return fmt.Sprintf("%s (%s)", inForce.Short(), inForce.Origin)
	}
	rows := [][]string{{"NAME", "ENFORCE", "AUDIT", "WARN", "SELECTOR", "PASSES", "NOTE"}}
	for _, namespace := range namespaces {
		selector := fmt.Sprintf("%s (%s)", cmp.Or(namespace.NodeSelector.Selector, "none"), namespace.NodeSelector.Origin)
		passes := string(namespace.Passes.Level)
		if namespace.Passes.Because != "" {
			passes += " (" + namespace.Passes.Because + ")"
		}
		note := ""
		if namespace.Loosened {
			note = "loosened"
		}
		rows = append(rows, []string{namespace.Name, level(namespace.Enforce), level(namespace.Audit), level(namespace.Warn), selector, passes, note})
	}
	printTable(rows)
	fmt.Fprintln(stderr, "\nPASSES is the strictest level that all of the namespace's workloads meet today.")
}

func (a *app) suggest(ctx context.Context) error {
	node, client, err := a.connect(ctx, "plan --suggest")
	if err != nil {
		return err
	}
	defer client.Close()
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(node.Cluster.Namespaces)), func(name string) bool { return name == "kube-system" })
	levels, err := impact.Suggest(ctx, client, names, node.Version.Minor)
	if err != nil {
		return err
	}
	return report(a, struct {
		Namespaces map[string]impact.Suggestion `json:"namespaces"`
	}{levels}, func() {
		fmt.Fprintln(stdout, "# The strictest level that each namespace's pods and templates meet today. An empty one meets any.\nnamespaces:")
		for _, name := range names {
			fmt.Fprintf(stdout, "  %q: {podSecurity: %s}", name, levels[name].Level)
			if levels[name].Because != "" {
				fmt.Fprint(stdout, " # ", finding.Printable(levels[name].Because))
			}
			fmt.Fprintln(stdout)
		}
	}, nil)
}
