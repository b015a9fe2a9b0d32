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

var (
	benchRounds  = flag.Int("rounds", 12, "how many good changes the benchmark makes in each way")
	benchRelease = flag.String("kubernetes", "", "the minor on which it makes them, if not the lab's default")
)

// figures is the benchmark's report. A miss is printed as one, and fails nothing: the machine may be busy.
type figures struct{ rows []string }

// verdict is how a figure stands to its target.
type verdict string

const (
	noTarget     verdict = ""
	met          verdict = "met"
	missed       verdict = "MISSED"
	inconclusive verdict = "inconclusive"
)

// metIf is for a count, a size or a worst case, which is what it is.
func metIf(isMet bool) verdict {
	if isMet {
		return met
	}
	return missed
}

// atMost judges a figure that is only known to lie in a range.
func atMost(target, low, high float64) verdict {
	switch {
	case high <= target:
		return met
	case low > target:
		return missed
	}
	return inconclusive
}

func (f *figures) add(figure, steward, baseline, target string, result verdict) {
	f.rows = append(f.rows, strings.Join([]string{figure, steward, cmp.Or(baseline, "-"), cmp.Or(target, "-"), string(result)}, "\t"))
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

// percentileAtMost judges a percentile by how many samples are over the target. If the percentile were just at the target,
// some number would be over it by chance. A verdict needs a count that chance gives less than one time in twenty.
func (s samples) percentileAtMost(p, target float64) verdict {
	const doubt = 0.05
	over, share := 0, 1-p/100
	for _, sample := range s {
		if sample > target {
			over++
		}
	}
	// These are the binomial chances of fewer samples over the target, and of just as many.
	fewer, asMany := 0.0, math.Pow(1-share, float64(len(s)))
	for count := range over {
		fewer += asMany
		asMany *= float64(len(s)-count) / float64(count+1) * share / (1 - share)
	}
	switch {
	case fewer+asMany < doubt:
		return met
	case 1-fewer < doubt:
		return missed
	}
	return inconclusive
}

func (s samples) mean() (mean float64) {
	for _, sample := range s {
		mean += sample / float64(len(s))
	}
	return mean
}

// standardError is that of the mean.
func (s samples) standardError() float64 {
	mean, count, squares := s.mean(), float64(len(s)), 0.0
	for _, sample := range s {
		squares += (sample - mean) * (sample - mean)
	}
	return math.Sqrt(squares / (count - 1) / count)
}

// against gives the ratio of two means, and two standard errors of that ratio.
// It divides only by the baseline's mean, since the measured mean is zero when no round had any downtime.
func (s samples) against(baseline samples) (ratio, margin float64) {
	ratio = s.mean() / baseline.mean()
	margin = 2 * math.Hypot(s.standardError(), ratio*baseline.standardError()) / baseline.mean()
	return ratio, margin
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

func TestTheBenchmarkGivesNoVerdictThatItsSamplesCannotBear(t *testing.T) {
	some := func(under, over int) samples {
		return slices.Concat(slices.Repeat(samples{1}, under), slices.Repeat(samples{3}, over))
	}
	equal(t, "0.48 ± 0.28 against 0.5", atMost(0.5, 0.2, 0.76), inconclusive)
	equal(t, "0.3 ± 0.1 against 0.5", atMost(0.5, 0.2, 0.4), met)
	equal(t, "0.7 ± 0.1 against 0.5", atMost(0.5, 0.6, 0.8), missed)
	equal(t, "a median with 5 of 20 over", some(15, 5).percentileAtMost(50, 2), met)
	equal(t, "a median with 6 of 20 over", some(14, 6).percentileAtMost(50, 2), inconclusive)
	equal(t, "a median with 15 of 20 over", some(5, 15).percentileAtMost(50, 2), missed)
	equal(t, "a 99th percentile of 200", some(200, 0).percentileAtMost(99, 2), inconclusive)
	equal(t, "a 99th percentile of 300", some(300, 0).percentileAtMost(99, 2), met)
	equal(t, "the same with 8 over", some(292, 8).percentileAtMost(99, 2), missed)
}

func TestARatioHasAMarginEvenWhenEverySampleIsZero(t *testing.T) {
	shown := func(measured, baseline samples) string {
		ratio, margin := measured.against(baseline)
		return fmt.Sprintf("%.2f ± %.2f", ratio, margin)
	}
	equal(t, "no downtime at all", shown(samples{0, 0}, samples{6, 14}), "0.00 ± 0.00")
	equal(t, "doubt in the samples", shown(samples{2, 8}, samples{10, 10}), "0.50 ± 0.60")
	equal(t, "doubt in the baseline", shown(samples{5, 5}, samples{6, 14}), "0.50 ± 0.40")
	equal(t, "doubt in both", shown(samples{2, 8}, samples{6, 14}), "0.50 ± 0.72")
}
