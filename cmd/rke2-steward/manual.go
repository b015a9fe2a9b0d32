//go:build manual

package main

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func packagingCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "manual POLICY.md DIR DATE", Short: "Write the man pages", Args: cobra.ExactArgs(3), Hidden: true,
		RunE: func(command *cobra.Command, args []string) error {
			return manual{dir: args[1], date: args[2]}.write(command.Root(), args[0])
		},
	}}
}

// manual makes a man page of each command's help, and one of the policy's reference. They are Markdown until written.
type manual struct{ dir, date string }

const filesSection = `# FILES
*/etc/rancher/rke2/steward.yaml*
: The policy; see **steward.yaml**(5).

*/etc/rancher/rke2/steward/*
: The rendered files, in a folder for each revision.

*/var/lib/rke2-steward/*
: The state of a change, the history, and edits that a rollback undid.

*/etc/default/rke2-steward*
: The daemon's flags, as ARGS="...".

`

func (m manual) write(root *cobra.Command, reference string) error {
	markdown, err := os.ReadFile(reference)
	if err != nil {
		return err
	}
	errs := []error{m.page("steward.yaml", 5, "the policy of rke2-steward", policyPage(string(markdown))+seeAlso("rke2-steward"))}
	commands := "# COMMANDS\n"
	for _, command := range root.Commands() {
		if command.IsAvailableCommand() && command.Name() != "completion" { // the packages install what that prints
			name := "rke2-steward-" + command.Name()
			commands += fmt.Sprintf("**%s**(8)\n: %s.\n\n", name, command.Short)
			errs = append(errs, m.page(name, 8, command.Short, commandPage(command, "")+seeAlso("rke2-steward")))
		}
	}
	return errors.Join(append(errs, m.page("rke2-steward", 8, root.Short, commandPage(root, commands)+filesSection))...)
}

func seeAlso(page string) string { return "\n# SEE ALSO\n**" + page + "**(8)\n" }

func commandPage(command *cobra.Command, commands string) string {
	description := cmp.Or(command.Long, command.Short+".")
	synopsis := command.UseLine()
	if !command.HasParent() {
		synopsis = command.Name() + " COMMAND [flags]"
	}
	page := fmt.Sprintf("# SYNOPSIS\n`%s`\n\n# DESCRIPTION\n%s\n\n%s# OPTIONS\n", synopsis, description, commands)
	for _, flags := range []*pflag.FlagSet{command.LocalFlags(), command.InheritedFlags()} {
		flags.VisitAll(func(flag *pflag.Flag) { page += option(flag) })
	}
	if command.Example != "" {
		page += "# EXAMPLES\n```\n" + regexp.MustCompile(`(?m)^  `).ReplaceAllString(command.Example, "") + "\n```\n"
	}
	return page
}

func option(flag *pflag.Flag) string {
	term := "**--" + flag.Name + "**"
	if flag.Shorthand != "" {
		term = "**-" + flag.Shorthand + "**, " + term
	}
	value, usage := pflag.UnquoteUsage(flag)
	if value != "" {
		term += " *" + strings.ToUpper(value) + "*"
	}
	if value != "" && flag.DefValue != "" {
		usage += " (default " + flag.DefValue + ")"
	}
	return term + "\n: " + usage + "\n\n"
}

func policyPage(markdown string) string {
	for _, rule := range [][2]string{
		{`^# .*\n`, "# DESCRIPTION\n"},
		{`\[([^\]]+)\]\([^)]+\)`, "$1"},                   // links lead nowhere here
		{`(?m)^\|.*\|\n\|[-|]+\|\n`, ""},                  // a table is too wide for a terminal,
		{`(?m)^\| (.*?) \| (.*) \|$`, "**$1**\n: $2\n\n"}, // so it becomes a list of terms
	} {
		markdown = regexp.MustCompile(rule[0]).ReplaceAllString(markdown, rule[1])
	}
	return markdown
}

func (m manual) page(name string, section int, summary, body string) error {
	markdown := fmt.Sprintf("%% %s %d %q %q\n# NAME\n%s - %s\n\n%s", strings.ToUpper(name), section, m.date, "rke2-steward "+buildVersion(), name, summary, body)
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(md2man.Render([]byte(markdown)))
	dir := filepath.Join(m.dir, fmt.Sprint("man", section))
	if err := errors.Join(err, writer.Close(), os.MkdirAll(dir, 0o755)); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s.%d.gz", name, section)), packed.Bytes(), 0o644)
}
