package metrics

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/store"
	"github.com/rke2-steward/rke2-steward/internal/testtree"
)

func TestTotalsComeFromTheStoreAndFindingsFromTheStatus(t *testing.T) {
	collector := &Collector{Store: store.New(testtree.New(t, nil))}
	state, _ := collector.Store.Load()
	state.Log(store.Event{Kind: store.Apply, Outcome: store.RolledBack, Restarted: true})
	state.Totals.Time("prove", 1)
	if err := collector.Store.Save(state); err != nil {
		t.Fatal(err)
	}
	twice := finding.UnknownKey.At(finding.Place{}, "x")
	collector.Set(&change.Status{Findings: finding.List{twice, twice}})

	err := testutil.CollectAndCompare(collector, strings.NewReader(`
# HELP rke2_steward_finding_info The codes of the errors and warnings among them.
# TYPE rke2_steward_finding_info gauge
rke2_steward_finding_info{code="unknown-key",severity="error"} 1
# HELP rke2_steward_rollbacks_total Rollbacks, automatic or asked for.
# TYPE rke2_steward_rollbacks_total counter
rke2_steward_rollbacks_total{outcome="failed"} 0
rke2_steward_rollbacks_total{outcome="live"} 1
`), "rke2_steward_finding_info", "rke2_steward_rollbacks_total")
	if problems, lintErr := testutil.CollectAndLint(collector); err != nil || lintErr != nil || len(problems) > 0 {
		t.Error(err, lintErr, problems)
	}
}
