package main

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/impact"
)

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
