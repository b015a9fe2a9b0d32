package main

import (
	"slices"

	"github.com/spf13/cobra"
)

// completeFlags tells shells what the values of flags are. Those that it leaves out get no suggestions.
func completeFlags(root *cobra.Command) {
	root.CompletionOptions.SetDefaultShellCompDirective(cobra.ShellCompDirectiveNoFileComp)
	completions := map[string]cobra.CompletionFunc{
		"output":          words("text", "json"),
		"log.level":       words("debug", "info", "warn", "error"),
		"root":            cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"config-dir":      cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs),
		"role":            words("server", "agent"),
		"file":            cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
		"web.config.file": cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	for _, command := range append(slices.Clone(root.Commands()), root) {
		for name, complete := range completions {
			_ = command.RegisterFlagCompletionFunc(name, complete) // refused where the command has no such flag
		}
	}
}

func words(choices ...string) cobra.CompletionFunc {
	return cobra.FixedCompletions(choices, cobra.ShellCompDirectiveNoFileComp)
}

// firstArgument completes the one argument that a command takes.
func firstArgument(choices func() []string) cobra.CompletionFunc {
	return func(_ *cobra.Command, args []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return choices(), cobra.ShellCompDirectiveNoFileComp
	}
}

// earlierPolicies are those that a rollback could go to.
func (a *app) earlierPolicies() (names []string) {
	if a.start() != nil {
		return nil
	}
	if state, err := a.engine.Observer.Store().Outline(); err == nil {
		for _, earlier := range state.Earlier {
			name := shortName(earlier.Policy, earlier.Revision)
			// A policy's name means its newest revision.
			if earlier.Policy == state.Current.Policy || slices.Contains(names, name) {
				name = earlier.Revision.Name()
			}
			names = append(names, name)
		}
	}
	return names
}
