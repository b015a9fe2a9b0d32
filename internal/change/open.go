package change

import (
	"context"
	"fmt"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// openChange takes the node's turn, and opens the journal of the planned change.
func (j *job) openChange(ctx context.Context, facts gathered, lock LockUse) error {
	found := facts.Assessment
	node, planned := found.Node, found.Plan
	skipped, hasTurn := j.takeTurn(ctx, facts, lock)
	if !hasTurn {
		return ctx.Err()
	}
	j.tellProtection(planned)
	record := j.recordOf(node, planned)
	record.Note(j.tellSkipped(skipped)...)
	if planned.Restart {
		record.Phase = store.Preparing
		j.tellOfRestart(ctx, node, planned, &record)
	}
	j.markBegun(node.Run)
	j.open(ctx, node, record)
	return nil
}

func (j *job) tellOfRestart(ctx context.Context, node *observe.Node, planned *plan.Plan, record *store.Record) {
	if settings := planned.SettingsInWords(); len(settings) > 0 && planned.Kind != store.Rollback {
		j.say(Message{Name: "change", Detail: finding.Some(settings)})
	}
	if edits := planned.EditsInWords(); edits != "" {
		record.Note(edits)
		j.say(Message{Name: "change", Detail: edits})
	}
	for _, note := range planned.Findings {
		// These end with the restart, and so would be in no status.
		if note.Code == finding.PolicyNotRunning || note.Code == finding.NoNodeMatches || note.Code == finding.RehearsalUnavailable {
			record.Note(note.Message)
			j.say(Message{Name: "note", Detail: note.Message + ". " + note.Effect, Trouble: true})
		}
	}
	for _, item := range j.wholeCostOf(ctx, node, planned).Items {
		j.say(Message{Name: "cost", Detail: item.String()})
	}
}

// takeTurn takes the cluster's lock, once the gates are open. It returns the gates that --force has skipped.
func (j *job) takeTurn(ctx context.Context, facts gathered, lock LockUse) (skipped []gate.Verdict, hasTurn bool) {
	skipped = facts.Assessment.Skipped
	if lock == NoLock || facts.Cluster == nil || gate.Among(skipped, gate.Lock) {
		return skipped, true
	}
	switch err := j.takeLock(ctx, facts.Node); {
	case lock == TriesLock:
		return skipped, true
	case err == nil:
		j.succeeded(store.TakeLock, &facts)
		return skipped, true
	case j.intent.Force && !isRace(err):
		return append(skipped, gate.Verdict{Gate: gate.Lock, Reason: err.Error()}), true
	default:
		j.failed(store.TakeLock, facts, err)
		return nil, false
	}
}

// tellSkipped names each gate that is skipped, and returns notes of them for the history.
func (j *job) tellSkipped(skipped []gate.Verdict) (notes []string) {
	var forced, ofExpiry []string
	for _, verdict := range skipped {
		if verdict.IsOfExpiry {
			ofExpiry = append(ofExpiry, string(verdict.Gate))
			continue
		}
		forced = append(forced, string(verdict.Gate))
		j.say(Message{Name: "force", Detail: fmt.Sprintf("skipped %s: %s", verdict.Gate, verdict.Reason), Trouble: true})
	}
	if len(forced) > 0 {
		notes = append(notes, "--force skipped "+strings.Join(forced, ", "))
	}
	if len(ofExpiry) > 0 {
		note := "certificates had expired, so these gates were skipped: " + strings.Join(ofExpiry, ", ")
		j.say(Message{Name: "expired", Detail: note, Trouble: true})
		notes = append(notes, note)
	}
	return notes
}

// markBegun notes that a person's request has got its change. The second of two restarts is no new beginning.
func (j *job) markBegun(node observe.Run) {
	if j.intent.By.IsPerson() && j.progress.Stage != Begun {
		j.progress.Stage, j.progress.EventsAtBegin = Begun, node.State.Totals.Events
		j.progress.Change = store.Record{Began: node.Now}
	}
}

func (j *job) recordOf(node *observe.Node, planned *plan.Plan) store.Record {
	record := store.Record{
		Kind:    planned.Kind,
		By:      j.intent.By,
		From:    planned.From,
		To:      planned.To,
		Inputs:  planned.Inputs,
		Asked:   node.PolicyDigest(),
		Turn:    rollout.TurnName(node.State, planned.To.Revision),
		Accept:  j.intent.Accept && planned.Kind == store.Rollback,
		Force:   j.intent.Force,
		Restore: planned.Restore,
		Phase:   store.Committing,
		Began:   node.Now,
		Timeout: node.Restart().Timeout,
	}
	if !planned.Restart {
		record.NoRestart = true
		record.Staged = node.BeforeFirstStart()
		record.KeepsEdits = len(planned.Restores) == 0
		record.IsNarrow = true
		record.Turn = ""
		return record
	}
	record.Renews = node.Certificates.DueDates(node.Now)
	// Where RKE2 was restarted while the block was lost, the way back is to what runs.
	if node.Running() == "" && planned.From.Revision != "" && planned.Kind != store.Rollback {
		record.From = deploy.Deployment{}
	}
	return record
}

// open starts a journal. The next step finds it exactly as it would after a crash.
func (j *job) open(ctx context.Context, node *observe.Node, record store.Record) {
	if record.NoRestart && !record.Staged {
		j.prepareObjects(ctx, node, &record)
	}
	node.State.Journal, node.State.Asking = &record, store.Asking{}
	j.progress.Pass, j.phaseBegan = Pass{}, j.uptime()
	clear(j.written)
	changing := kube.Report{State: string(status.Changing), Reason: status.DescribeChange(node.Machine, record), Turn: record.Turn}
	if report, isNews := rollout.NewReport(node, changing, j.presence(node)); isNews && !record.NoRestart {
		_ = j.publish(ctx, node.Link, report) // the change does not depend on it
	}
}

// proveFirstStart does not roll back on one look, since a new cluster's caches lag. The journal goes on proving, and rolls back if that fails.
func (j *job) proveFirstStart(ctx context.Context, found *status.Assessment) {
	node, current := found.Node, found.Node.State.Current
	record := store.Record{
		Kind:    store.Apply,
		By:      store.FirstStart,
		To:      current,
		Asked:   current.Policy,
		Phase:   store.Proving,
		Expect:  policy.Sections.Expect(found.Plan.Pending.Loaded),
		Began:   node.Now,
		Timeout: node.Restart().Timeout,
	}
	// Where no earlier revision can be had, the way back is to the node's own config.
	if back, err := plan.Rollback(node, plan.Request{}, true); err == nil {
		record.From = back.To
	}
	j.open(ctx, node, record)
}
