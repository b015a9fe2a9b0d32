//go:build manual

package main

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cpuguy83/go-md2man/v2/md2man"
	"github.com/spf13/cobra"
	"github.com/spf13/cobra/doc"
)

func packagingCommands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "manual POLICY.md DIR", Short: "Write the man pages", Args: cobra.ExactArgs(2), Hidden: true,
		RunE: func(command *cobra.Command, args []string) error {
			return writeManual(command.Root(), args[0], args[1])
		},
	}}
}

// writeManual makes a page of each command's help, and one of the policy's reference.
func writeManual(root *cobra.Command, reference, dir string) error {
	header := doc.GenManHeader{Section: "8", Source: "rke2-steward " + buildVersion(), Manual: "rke2-steward"}
	root.DisableAutoGenTag = true
	root.Long += "\n\nThe policy is described in **steward.yaml**(5), and the rest in /usr/share/doc/rke2-steward/."
	for _, command := range append(root.Commands(), root) {
		if command.Name() == "completion" {
			command.Hidden = true // the packages install what it prints
		}
		if !command.IsAvailableCommand() {
			continue
		}
		var page bytes.Buffer
		command.Example = regexp.MustCompile(`(?m)^  `).ReplaceAllString(command.Example, "")
		if err := doc.GenMan(command, new(header), &page); err != nil {
			return err
		}
		if err := writePage(filepath.Join(dir, "man8", strings.ReplaceAll(command.CommandPath(), " ", "-")+".8.gz"), page.Bytes()); err != nil {
			return err
		}
	}
	markdown, err := os.ReadFile(reference)
	if err != nil {
		return err
	}
	return writePage(filepath.Join(dir, "man5", "steward.yaml.5.gz"), md2man.Render(policyPage(markdown, header)))
}

func policyPage(markdown []byte, header doc.GenManHeader) []byte {
	for _, rule := range [][2]string{
		{`^# .*\n`, fmt.Sprintf("%% STEWARD.YAML 5 \"\" %q %q\n# NAME\nsteward.yaml - the policy of rke2-steward\n# DESCRIPTION\n", header.Source, header.Manual)},
		{`\[([^\]]+)\]\([^)]+\)`, "$1"},                   // links lead nowhere here
		{`(?m)^\|.*\|\n\|[-|]+\|\n`, ""},                  // a table is too wide for a terminal,
		{`(?m)^\| (.*?) \| (.*) \|$`, "**$1**\n: $2\n\n"}, // so it becomes a list of terms
	} {
		markdown = regexp.MustCompile(rule[0]).ReplaceAll(markdown, []byte(rule[1]))
	}
	return append(markdown, "\n# SEE ALSO\n**rke2-steward**(8)\n"...)
}

func writePage(path string, page []byte) error {
	var packed bytes.Buffer
	writer, err := gzip.NewWriterLevel(&packed, gzip.BestCompression)
	if err != nil {
		return err
	}
	_, err = writer.Write(page)
	if err := errors.Join(err, writer.Close(), os.MkdirAll(filepath.Dir(path), 0o755)); err != nil {
		return err
	}
	return os.WriteFile(path, packed.Bytes(), 0o644)
}
