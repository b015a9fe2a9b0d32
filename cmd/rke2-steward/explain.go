package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/inspect"
)

func (a *app) explainCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "explain [KEY]", Short: "Show the effective config, and where each value comes from", Args: cobra.MaximumNArgs(1),
		Long: `Show RKE2's settings, the API server's flags and Pod Security as the next start would
have them, each with the file and line that won, and what that overrides. Secrets are masked.`,
		Example:           "  rke2-steward explain\n  rke2-steward explain kube-apiserver-arg\n  rke2-steward explain request-timeout",
		ValidArgsFunction: firstArgument(rke2.Keys),
		RunE: func(command *cobra.Command, args []string) error {
			node, err := a.engine.Observer.Files(command.Context(), nil)
			if err != nil {
				return err
			}
			explained := inspect.Explain(node)
			if len(args) > 0 {
				if explained, err = only(explained, args[0]); err != nil {
					return err
				}
			}
			return report(a, explained, func() {
				printSection("RKE2's config", explained.Config)
				printSection("API server flags", explained.Flags)
				printSection("Admission", explained.Admission)
				printFindings(explained.Findings)
			}, failedIf(explained.Findings.HasErrors()))
		},
	}
	a.addConfigDirFlags(command)
	return command
}

func only(all inspect.Explanation, key string) (inspect.Explanation, error) {
	key = strings.TrimSuffix(strings.TrimPrefix(key, "--"), "+")
	known, ofFlag := rke2.Keys(), itemsOfFlag(all.Config, key)
	left := len(ofFlag)
	for _, section := range []*[]inspect.Explained{&all.Config, &all.Flags, &all.Admission} {
		*section = slices.DeleteFunc(*section, func(item inspect.Explained) bool {
			known = append(known, item.Key)
			return !strings.Contains("."+strings.ToLower(item.Key)+".", "."+strings.ToLower(key)+".")
		})
		left += len(*section)
	}
	all.Config = append(all.Config, ofFlag...)
	if left == 0 && !slices.Contains(known, key) {
		return all, fmt.Errorf("nothing sets %s; %s", key, finding.Suggest(key, known, "`rke2-steward explain` lists all that is set"))
	} else if left == 0 {
		all.Config = []inspect.Explained{{Key: key, Values: []inspect.Sourced{}}}
	}
	return all, nil
}

// itemsOfFlag finds a flag of a component other than the API server, whose flags have a section of their own.
func itemsOfFlag(config []inspect.Explained, name string) (found []inspect.Explained) {
	isOfOther := func(item inspect.Sourced) bool { return rke2.ParseFlag(item.Value, item.Place).Name != name }
	for _, setting := range config {
		if program := rke2.ComponentWithArgs(setting.Key).Name; program == "" || program == rke2.KubeAPIServer {
			continue
		}
		setting.Values = slices.DeleteFunc(slices.Clone(setting.Values), isOfOther)
		setting.Displaced = slices.DeleteFunc(slices.Clone(setting.Displaced), isOfOther)
		if last := len(setting.Values) - 1; last > 0 && rke2.ComponentWithArgs(setting.Key).Name.TakesOneValue(name) {
			setting.Values, setting.Displaced = setting.Values[last:], slices.Concat(setting.Displaced, setting.Values[:last])
		}
		if len(setting.Values)+len(setting.Displaced) > 0 {
			found = append(found, setting)
		}
	}
	return found
}

func printSection(title string, items []inspect.Explained) {
	if len(items) == 0 {
		return
	}
	var rows [][]string
	for _, item := range items {
		key := "  " + item.Key
		if len(item.Values) == 0 {
			rows, key = append(rows, []string{key, "(nothing)"}), " "
		}
		for i, value := range slices.Concat(item.Values, item.Displaced) {
			place := cmp.Or(value.Place.String(), rke2.BuiltIn)
			if i >= len(item.Values) {
				place += ", overridden"
			}
			rows, key = append(rows, []string{key, cmp.Or(value.Value, `""`), place}), " "
		}
	}
	fmt.Fprintln(stdout, title)
	printTable(rows)
}
