package main

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/show/terminal"
)

// All that the program prints or logs goes through these two writers. The linter refuses any other way.
var (
	secrets        = &secret.Filter{}
	screen         = terminal.New(os.Stdout, os.Stderr, secrets) //nolint:forbidigo // This is the one way out.
	stdout, stderr = screen.Out, screen.Err
)

func writeJSON[T any](out io.Writer, report T) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(report)
}

// printLine prints exactly one line. It escapes control characters, so that text from a file or the cluster cannot forge a second line.
func printLine(format string, args ...any) {
	fmt.Fprintln(stdout, finding.Printable(fmt.Sprintf(format, args...)))
}

// report prints a value as JSON, or else has text print it. It passes exit on.
func report[T any](a *app, value T, text func(), exit error) error {
	screen.Await("", "")
	if !a.json() {
		text()
	} else if err := writeJSON(stdout, value); err != nil {
		return err
	}
	return exit
}

func failedIf(failed bool) error {
	if failed {
		return exitFailed
	}
	return nil
}

var severityColours = map[finding.Severity]terminal.Colour{finding.Error: terminal.Red, finding.Warning: terminal.Yellow}

func printFindings(findings finding.List) { printFindingsTo(stdout, findings) }

// printFindingsTo gives the first line of each finding the colour of its severity.
func printFindingsTo(out *terminal.Stream, findings finding.List) {
	for i, found := range findings {
		summary := found.Summary()
		out.Paint(severityColours[found.Severity], summary)
		if i+1 < len(findings) && isOneBlock(found, findings[i+1]) {
			fmt.Fprintln(out)
			continue
		}
		fmt.Fprintln(out, strings.TrimPrefix(found.String(), summary))
	}
}

// isOneBlock is true of two pending edits with one effect and one fix, which are then printed once.
func isOneBlock(found, next finding.Finding) bool {
	arePending := found.Code == finding.RestartPending && next.Code == found.Code
	return arePending && found.Effect == next.Effect && found.Fix == next.Fix
}

// printProtection gives a line for each difference, up to what a screen holds. The findings name every loss.
func printProtection(out *terminal.Stream, changes []protection.Change) {
	const mostLines = 20
	for _, change := range changes[:min(len(changes), mostLines)] {
		colour := terminal.Plain
		if change.IsLoss() {
			colour = terminal.Yellow
		}
		out.Paint(colour, finding.Printable(change.String()))
		fmt.Fprintln(out)
	}
	if len(changes) > mostLines {
		fmt.Fprintf(out, "and %d more; `rke2-steward plan -o json` has them all\n", len(changes)-mostLines)
	}
}

func printTable(rows [][]string) {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = cmp.Or(finding.Printable(cell), "-")
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	_ = table.Flush() // A Builder takes every write.
	fmt.Fprint(stdout, text.String())
}

// readDraft reads the file of -f, if there is one. "-" is standard input.
func readDraft(path string) (*observe.Draft, error) {
	if path == "" {
		return nil, nil
	}
	input, name := os.Stdin, "(standard input)"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, fmt.Errorf("cannot read %s: %w", path, hostfs.Cause(err))
		}
		defer file.Close()
		input, name = file, path
	}
	data, err := io.ReadAll(io.LimitReader(input, yamldoc.MaxBytes+1))
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, hostfs.Cause(err))
	}
	return &observe.Draft{Name: name, Data: data}, nil
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// progressWriter keeps the steps out of a report in JSON.
func (a *app) progressWriter() *terminal.Stream {
	if a.json() {
		return stderr
	}
	return stdout
}

// awaitNode is the first wait of a command that reads the node. It is shown only if that takes long, as when the API server hangs.
func (a *app) awaitNode() { screen.Await("reading the node and the cluster", "") }

func stamp(moment time.Time) string { return moment.Local().Format("2006-01-02 15:04:05 MST") }
