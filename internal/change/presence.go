package change

import (
	"context"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// briefly is how long a report may take that only informs, and so must hold nothing up.
const briefly = 3 * time.Second

// signOffWithin is longer, since no later report makes up for one that is lost then.
const signOffWithin = 10 * time.Second

// presence is what the node's report is to say of the daemon.
func (j *job) presence(node *observe.Node) kube.Presence {
	presence := kube.Presence{Daemon: kube.DaemonStopped}
	if node.Cluster == nil {
		return presence
	}
	if said := node.Cluster.Self.Said(); said != nil && said.Daemon != "" && said.Daemon != kube.DaemonRemoved {
		presence = said.Presence
	}
	if j.intent.IsCommand() {
		return presence
	}
	presence.Daemon, presence.OptedOut = kube.DaemonRunning, j.OptedOut
	presence.KnowsDeliveries, presence.RefusesFiles, presence.Certificate = true, j.RefusesFiles, ""
	if !j.OptedOut && !j.RefusesFiles {
		presence.Certificate = node.DeliveryCertificate()
	}
	if j.progress.Heard != "" {
		presence.RollCall = j.progress.Heard
	}
	return presence
}

// leavesReportToOther keeps a command that waits and the daemon from writing over each other's report at every pass.
// The command speaks while it asks for a turn, and the daemon at any other time.
func (j *job) leavesReportToOther(facts gathered) bool {
	next, said := facts.Work.Report, facts.Node.Cluster.Self.Said()
	if next == nil || said == nil || said.Daemon != kube.DaemonRunning {
		return false
	}
	differsOnlyInWait := next.Turn == said.Turn && next.Policy == said.Policy && next.Live == said.Live &&
		next.Reply.ID == said.Reply.ID && next.Reply.Result == said.Reply.Result && next.Presence == said.Presence
	if !differsOnlyInWait || facts.begun() || facts.State.ChangeInProgress() {
		return false
	}
	if j.intent.IsCommand() {
		return next.Turn == "" && facts.Status.State == status.Waiting
	}
	return next.Turn != "" && said.State == string(status.Waiting) && facts.State.Asking.Lasts(facts.Node.Now)
}

// publishStep tells the cluster how far a change has got. The rest of the report stays, since the old API server may still serve.
func (j *job) publishStep(ctx context.Context, node *observe.Node, record store.Record) {
	isUrgent := record.Phase == store.Reverting || record.Phase == store.Stuck
	if isUrgent || record.NoRestart || node.Cluster == nil || node.Cluster.Self.Report == nil {
		return
	}
	report := *node.Cluster.Self.Report
	report.State, report.Turn = string(status.Changing), record.Turn
	report.Reason = rollout.ClipReason(status.DescribeChange(node.Machine, record))
	report.Presence = j.presence(node)
	// Each step gets one try, so that a report that is refused is not sent at every look.
	if node.Cluster.Self.Shows(&report) || j.toldStep == report.Reason {
		return
	}
	j.toldStep = report.Reason
	ctx, cancel := context.WithTimeout(ctx, briefly)
	defer cancel()
	_ = j.publish(ctx, node.Link, &report) // The change does not depend on it.
}

// SignOff notes in the node's report that the daemon has stopped, or that its package is being removed.
func (e *Engine) SignOff(ctx context.Context, daemon kube.DaemonState) error {
	if !e.Observer.Live() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, signOffWithin)
	defer cancel()
	node, err := e.Observer.ForDialling(ctx)
	if err != nil || !node.HasStarted() {
		return err
	}
	cluster, err := e.Dial(node)
	if err != nil {
		return err
	}
	defer cluster.Close()
	self, err := cluster.Node(ctx, node.Name)
	if err != nil {
		return err
	}
	report := rollout.SignedOff(self.Said(), daemon)
	if self.Shows(report) {
		return nil
	}
	return cluster.Publish(ctx, node.Name, kube.PublicationOf(self, report))
}
