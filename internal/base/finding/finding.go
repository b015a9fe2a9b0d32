// Package finding describes problems to the operator: where, why and how to fix them.
package finding

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/secret"
)

// Severity says what a finding means for the node.
type Severity string

const (
	// Error means that something would not start, or would refuse pods.
	Error Severity = "error"
	// Warning means that it runs, but not as written, or that a setting is about to be lost.
	Warning Severity = "warning"
	// Info is advice.
	Info Severity = "info"
)

// Place is a file, by the node's own path, and a line if one is known.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// In is a place that is a whole file.
func In(file string) Place { return Place{File: file} }

// BySteward is the place of a value that the steward adds by itself.
var BySteward = In("(rke2-steward)")

func (p Place) String() string {
	if p.Line == 0 {
		return p.File
	}
	return fmt.Sprintf("%s:%d", p.File, p.Line)
}

// Finding is one problem. None of its text may hold a secret.
type Finding struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Place
	Message string `json:"message"`
	Effect  string `json:"effect,omitempty"`
	Fix     string `json:"fix"`
	// MissingFile is the path whose absence is all that the finding rests on, if it is such a one.
	MissingFile string `json:"-"`
	// Subject ties the finding to a line of the policy, and keeps a loss of the same setting from being reported twice.
	Subject Subject `json:"-"`
}

// At starts a finding with the code's usual severity.
func (c Code) At(place Place, format string, args ...any) Finding {
	return Finding{Code: c, Severity: catalog[c].severity, Place: place, Message: sprintf(format, args...)}
}

// sprintf masks each text among the arguments, since that is where users' words come in.
func sprintf(format string, args ...any) string {
	if false {
		_ = fmt.Sprintf(format, args...) // This has go vet check the callers' formats.
	}
	masked := slices.Clone(args)
	for i, arg := range args {
		switch arg := arg.(type) {
		case string:
			masked[i] = secret.Mask(arg)
		case error:
			masked[i] = secret.Mask(arg.Error())
		}
	}
	return fmt.Sprintf(format, masked...)
}

// Scrubbed returns the finding without the secrets that a filter knows.
func (f Finding) Scrubbed(secrets *secret.Filter) Finding {
	f.Message, f.Effect, f.Fix = secrets.Scrub(f.Message), secrets.Scrub(f.Effect), secrets.Scrub(f.Fix)
	return f
}

// So adds the consequence, as a sentence.
func (f Finding) So(format string, args ...any) Finding {
	f.Effect = sprintf(format, args...)
	return f
}

// Do adds the fix.
func (f Finding) Do(format string, args ...any) Finding {
	f.Fix = sprintf(format, args...)
	return f
}

// ForLackOf notes the MissingFile.
func (f Finding) ForLackOf(path string) Finding {
	f.MissingFile = path
	return f
}

// About notes the Subject.
func (f Finding) About(subject Subject) Finding {
	f.Subject = subject
	return f
}

// As changes the severity, for faults whose weight depends on the release or the node.
func (f Finding) As(severity Severity) Finding {
	f.Severity = severity
	return f
}

// Summary is the finding on one line, without its consequence and fix.
func (f Finding) Summary() string {
	summary := fmt.Sprintf("%s: %s (%s)", f.Severity, f.Message, f.Code)
	if f.File != "" {
		summary = f.Place.String() + ": " + summary
	}
	return Printable(summary)
}

func (f Finding) String() string {
	lines := []string{f.Summary()}
	if f.Effect != "" {
		lines = append(lines, Printable(f.Effect))
	}
	if f.Fix != "" {
		lines = append(lines, "fix: "+Printable(f.Fix))
	}
	return strings.Join(lines, "\n  ")
}

// List is a set of findings.
type List []Finding

// Add appends findings.
func (l *List) Add(findings ...Finding) { *l = append(*l, findings...) }

// With returns the findings of one severity.
func (l List) With(severity Severity) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return f.Severity != severity })
}

// Has reports whether any finding has a code.
func (l List) Has(code Code) bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Code == code })
}

// Beyond returns the findings whose code some others lack.
func (l List) Beyond(others List) List {
	return slices.DeleteFunc(slices.Clone(l), func(f Finding) bool { return others.Has(f.Code) })
}

// HasErrors reports whether any finding is an error.
func (l List) HasErrors() bool { return len(l.With(Error)) > 0 }

// HasFaults reports whether any finding is an error that an operator cannot simply accept.
func (l List) HasFaults() bool {
	return slices.ContainsFunc(l, func(f Finding) bool { return f.Severity == Error && !f.Code.Holds() })
}

// Sorted returns the findings by file and line, without repeats. It is never nil, so that JSON shows [].
func (l List) Sorted() List {
	sorted := append(List{}, l...)
	slices.SortFunc(sorted, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line), cmp.Compare(a.Code, b.Code), cmp.Compare(a.Message, b.Message))
	})
	return slices.CompactFunc(sorted, func(a, b Finding) bool { return a.Place == b.Place && a.Code == b.Code && a.Message == b.Message })
}

// Bounded keeps the first findings of each code and severity, and sums up the rest in one more.
func (l List) Bounded(most int, whereAllAre string) List {
	type kind struct {
		code     Code
		severity Severity
	}
	totals, seen := map[kind]int{}, map[kind]int{}
	for _, found := range l {
		totals[kind{found.Code, found.Severity}]++
	}
	bounded := List{}
	for _, found := range l {
		key := kind{found.Code, found.Severity}
		seen[key]++
		switch {
		case seen[key] <= most:
			bounded.Add(found)
		case seen[key] == totals[key]:
			bounded.Add(found.Code.At(In(found.File), "and %d more of this kind", totals[key]-most).As(found.Severity).Do("%s", whereAllAre))
		}
	}
	return bounded
}
