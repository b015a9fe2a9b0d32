package change

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// narrate tells the operator, and the cluster, of each phase as it ends.
func (j *job) narrate(ctx context.Context, node *observe.Node, before store.Record, action Action, proof prove.Verdict) {
	after, history := action.Record, node.State.History
	if after.Delay != "" && before.Delay == "" {
		j.say(Message{Name: "wait", Detail: after.Delay})
	}
	if after.Phase == before.Phase && action.Effect != Finish && action.Effect != Abandon {
		return
	}
	took := j.uptime() - j.phaseBegan
	j.phaseBegan = j.uptime()
	tell := func(name, detail string, trouble bool) {
		node.State.Totals.Time(name, took)
		j.say(Message{Name: name, Detail: detail, Took: took, Trouble: trouble, IsDetail: name == "commit"})
	}
	switch {
	case after.NoRestart:
		j.narrateWithoutRestart(ctx, node, before, action, proof)
	case action.Effect == Abandon:
		tell("give up", after.RollbackError, true)
	case action.Effect == Finish:
		j.tellEvidence(proof, took)
		node.State.Totals.Time("prove", took)
		j.announce(ctx, node.Link, history[len(history)-1])
	case after.Phase == store.Stuck:
		tell("alarm", "the rollback failed too: "+after.RollbackError, true)
		j.announce(ctx, node.Link, history[len(history)-1])
	case after.Phase == store.Reverting:
		j.staleNotes = after.Notes
		tell("fail", after.Failure, true)
	case before.Phase == store.Preparing:
		tell("lock", describeTurn(node.Link), false)
	case before.Phase == store.Committing:
		tell("commit", describeBlock(node.Snapshot), false)
	case before.Phase == store.Reverting:
		tell("roll back", j.describeWayBack(after), true)
	case before.Phase == store.Restarting:
		node.State.Totals.Time("restart", took)
		// The wait for RKE2 is yet to come, so a time here would mislead.
		j.say(Message{Name: "restart", Detail: strings.TrimSuffix(node.Unit.Name, ".service")})
	}
}

func (j *job) describeWayBack(record store.Record) string {
	clauses := []string{"to " + record.Goal().Name()}
	for _, note := range record.Notes {
		if !slices.Contains(j.staleNotes, note) {
			clauses = append(clauses, note)
		}
	}
	return strings.Join(clauses, "; ")
}

// narrateWithoutRestart times nothing, since the metrics of the steps are about restarts.
func (j *job) narrateWithoutRestart(ctx context.Context, node *observe.Node, before store.Record, action Action, proof prove.Verdict) {
	after, history := action.Record, node.State.History
	switch {
	case action.Effect == Abandon:
		j.say(Message{Name: "give up", Detail: after.RollbackError, Trouble: true})
	case action.Effect == Finish:
		if proof.Result == prove.Passed {
			j.say(Message{Name: "prove", Detail: "the node passes its checks, and test pods are treated as they should be"})
		}
		j.announce(ctx, node.Link, history[len(history)-1])
	case after.Phase == store.Reverting:
		j.say(Message{Name: "fail", Detail: after.Failure, Trouble: true})
	case before.Writes > 0 && after.KeepsEdits:
		j.say(Message{Name: "write", Detail: describeBlock(node.Snapshot), IsDetail: true})
	}
}

// tellProtection says what a plan gains and loses, unless that has been said.
func (j *job) tellProtection(planned *plan.Plan) {
	isSame := func(a, b protection.Change) bool { return a.String() == b.String() }
	if len(planned.Protection) == 0 || slices.EqualFunc(planned.Protection, j.progress.Protection, isSame) {
		return
	}
	j.progress.Protection = planned.Protection
	var lines []string
	for _, change := range planned.Protection {
		lines = append(lines, change.String())
	}
	j.say(Message{Name: "protection", Detail: finding.Some(lines), Trouble: planned.Protection[0].IsLoss(), Protection: planned.Protection})
}

// tellEvidence gives what has passed, and then the doubts.
func (j *job) tellEvidence(proof prove.Verdict, took time.Duration) {
	for _, line := range proof.Evidence {
		j.say(Message{Name: "prove", Detail: line, IsDetail: true})
	}
	if passed := len(proof.Evidence); passed > 0 {
		j.say(Message{Name: "prove", Detail: fmt.Sprintf("the node is back, and %d checks passed", passed), Took: took})
	}
	for _, doubt := range proof.DistinctDoubts() {
		j.say(Message{Name: "unproven", Detail: doubt.String(), Trouble: true})
	}
}

func describeTurn(node observe.Link) string {
	if node.Cluster != nil && node.Cluster.Self.Answer != nil && node.Cluster.Self.Answer.Wait == "" {
		return "the servers have given this worker its turn"
	}
	if node.Cluster == nil || node.Cluster.Lock.Holder != node.Name {
		return "going on without the cluster's lock"
	}
	if peers := len(node.Cluster.Peers()); peers > 0 {
		return fmt.Sprintf("acquired; %d other servers", peers)
	}
	return "acquired; this is the only server"
}

func describeBlock(node *rke2.Snapshot) string {
	if _, file := node.Config.Block(); file != "" {
		return fmt.Sprintf("%s names revision %s", file, node.Config.Revision())
	}
	return "RKE2's config has only your own settings"
}
