package metrics

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

func collectorOf(t *testing.T, fill func(*store.State)) *Collector {
	collector := &Collector{Version: "1.2.3", Store: store.New(testtree.New(t, nil))}
	state, _ := collector.Store.Load()
	fill(state)
	if err := collector.Store.Save(state); err != nil {
		t.Fatal(err)
	}
	return collector
}

// Every name and label in the golden file is promised.
func TestTotalsComeFromTheStoreAndTheRestFromTheStatus(t *testing.T) {
	collector := collectorOf(t, func(state *store.State) {
		state.Log(store.Event{Kind: store.Apply, Outcome: store.RolledBack, Restarted: true})
		state.Log(store.Event{Kind: store.Repair, Outcome: store.Repaired})
		state.Totals.Time("prove", 1500*time.Millisecond)
	})
	twice := finding.UnknownKey.At(finding.Place{}, "x")
	collector.Set(&status.Status{
		State: status.Waiting, Waits: []gate.Verdict{{Gate: "window"}}, Policy: "p", Revision: "r", Running: "q",
		RestartPending: true, HandEdits: 3, Loosened: new(2), Breaches: new(4), Proven: time.Unix(1000, 0), Findings: finding.List{twice, twice},
		Proof:     &status.Proof{Result: status.ProofInconclusive},
		Rehearsal: &status.Rehearsal{Result: "unavailable", Cause: "selinux"},
		Issuers:   []prove.IssuerState{{URL: "https://a.test"}, {URL: "https://b.test", Refusal: &authn.Refusal{}}},
		AuditLog:  &prove.LogSpace{Free: 5000},
	})
	golden, err := os.Open("testdata/metrics.txt")
	if err != nil {
		t.Fatal(err)
	}
	defer golden.Close()
	err = testutil.CollectAndCompare(collector, golden)
	if problems, lintErr := testutil.CollectAndLint(collector); err != nil || lintErr != nil || len(problems) > 0 {
		t.Error(err, lintErr, problems)
	}
}

// The daemon has no new status for as long as a change takes, whether its own or a command's.
func TestAChangeUnderWayShowsThroughAnOldStatus(t *testing.T) {
	collector := collectorOf(t, func(state *store.State) { state.Journal = &store.Record{Phase: store.Proving} })
	collector.Set(&status.Status{State: status.Waiting, Waits: []gate.Verdict{{Gate: gate.Lock}}})
	text, err := testutil.CollectAndFormat(collector, expfmt.TypeTextPlain, "rke2_steward_state", "rke2_steward_blocked")
	if err != nil || strings.Count(string(text), "} 1") != 1 || !strings.Contains(string(text), `{state="changing"} 1`) {
		t.Errorf("%v\n%s", err, text)
	}
}

func TestALockAgesOnlyWhileItIsSeen(t *testing.T) {
	collector := collectorOf(t, func(*store.State) {})
	free := func() bool {
		text, _ := testutil.CollectAndFormat(collector, expfmt.TypeTextPlain, "rke2_steward_lock_age_seconds")
		return strings.HasSuffix(string(text), " 0\n")
	}
	collector.Set(&status.Status{LockHolder: "server-2", LockSince: time.Now().Add(-time.Hour)})
	before := free()
	if collector.Set(nil); before || !free() {
		t.Errorf("free while held: %t; once a pass has failed: %t", before, free())
	}
}
