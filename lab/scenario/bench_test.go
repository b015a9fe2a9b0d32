package scenario_test

import (
	"cmp"
	"flag"
	"fmt"
	"math"
	"os"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
)

var benchRounds = flag.Int("rounds", 12, "how many good changes the benchmark makes in each way")

// figures is the benchmark's report. A miss is printed as one, and fails nothing: the machine may be busy.
type figures struct{ rows []string }

func (f *figures) add(figure, steward, baseline, target string, met bool) {
	verdict := map[bool]string{true: "met", false: "MISSED"}[met]
	if target == "" {
		verdict = ""
	}
	f.rows = append(f.rows, strings.Join([]string{figure, steward, cmp.Or(baseline, "-"), cmp.Or(target, "-"), verdict}, "\t"))
}

func (f *figures) print() {
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "\nFIGURE\tSTEWARD\tBASELINE\tTARGET\t\n%s\n\n", strings.Join(f.rows, "\n"))
	_ = table.Flush()
}

type samples []float64

func (s samples) percentile(p float64) float64 {
	return slices.Sorted(slices.Values(s))[int(math.Ceil(p/100*float64(len(s))))-1]
}

func (s samples) median() float64 { return s.percentile(50) }

func (s samples) mean() (mean float64) {
	for _, sample := range s {
		mean += sample / float64(len(s))
	}
	return mean
}

// relativeError is the standard error of the mean, as a share of it.
func (s samples) relativeError() float64 {
	mean, count, squares := s.mean(), float64(len(s)), 0.0
	for _, sample := range s {
		squares += (sample - mean) * (sample - mean)
	}
	return math.Sqrt(squares/(count-1)/count) / mean
}

func (s samples) in(unit string) string {
	return fmt.Sprintf("%.1f %s (%.1f to %.1f)", s.median(), unit, slices.Min(s), slices.Max(s))
}

// measure runs the parts of a benchmark, and prints what they found.
func measure(b *testing.B, parts ...func(*figures)) {
	var report figures
	defer report.print()
	for _, part := range parts {
		part(&report)
	}
	b.ReportMetric(0, "ns/op")
}
