package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// clusterTimeout is the default for what waits on every node. It is enough for five servers and some fifty turns of workers.
const clusterTimeout = time.Hour

type waitReport struct {
	Result   fleet.Ending   `json:"result"`
	Troubled []fleet.Remark `json:"troubled"`
	Pending  []fleet.Remark `json:"pending"`
}

// fleetOf prints the nodes' steps as they come. On a terminal, the last line has the latest of the details.
func (a *app) fleetOf(client *kube.Client) *fleet.Fleet {
	out, began := a.progressWriter(), time.Now()
	var latest fleet.Step
	say := func(step fleet.Step) {
		latest = step
		if a.isVerbose || !step.IsDetail {
			a.told.news(step.Text)
			line := fmt.Sprintf("%5.0fs  %-12s %s", time.Since(began).Seconds(), step.Node, step.Text)
			fmt.Fprintln(out, finding.Printable(line))
		}
	}
	await := func(nodes []string) {
		detail := finding.Some(nodes)
		if slices.Contains(nodes, latest.Node) {
			detail += " (" + latest.Node + ": " + latest.Text + ")"
		}
		screen.Await("waiting for the nodes", detail)
	}
	await(nil)
	return &fleet.Fleet{Cluster: client, Clock: a.engine.Observer.Clock, Say: say, Await: await}
}

// awaitRollout does not need the API server to answer at first, since the rollout may have reached this server already.
func (a *app) awaitRollout(ctx context.Context, timeout time.Duration) error {
	const what = "status --cluster --wait"
	if err := a.needLive(what); err != nil {
		return err
	}
	node, err := a.engine.Observer.ForDialling(ctx)
	if err != nil {
		return err
	}
	if node.Role == rke2.Worker {
		return needsServer(what)
	}
	client, err := observe.Dial(node)
	if err != nil {
		return err
	}
	defer client.Close()
	rollout, err := a.fleetOf(client).Wait(ctx, node.Name, timeout)
	if err != nil {
		return err
	}
	cluster := clusterReportOf(rollout.View)
	cluster.noteNextStarts()
	cluster.Wait = &waitReport{
		Result:   rollout.Ending,
		Troubled: append([]fleet.Remark{}, rollout.Troubled...),
		Pending:  append([]fleet.Remark{}, rollout.Pending...),
	}
	return report(a, cluster, func() {
		a.printCluster(cluster)
		if slices.ContainsFunc(cluster.Nodes, func(row nodeRow) bool { return row.State == status.Refused }) {
			printLine("`rke2-steward plan` on a node says why it refuses. If an acceptance is all that it needs, run `rke2-steward apply --accept --cluster`.")
		}
		cluster.printEnding(&a.told, timeout)
	}, exitOfEnding(rollout.Ending))
}

// printEnding comes after the table, and gives only the reasons that the table does not have.
func (c clusterReport) printEnding(told *told, timeout time.Duration) {
	switch c.Wait.Result {
	case fleet.Succeeded:
		printLine("The rollout has ended: every node that reports a policy is live on its current file.")
	case fleet.Failed:
		c.printRemarks(told, c.Wait.Pending)
		names := c.printRemarks(told, c.Wait.Troubled)
		printLine("The rollout needs a person, on %s.", finding.Some(names))
	case fleet.TimedOut:
		names := c.printRemarks(told, c.Wait.Pending)
		printLine("The rollout has not ended within %s, and waits for %s. It goes on without this command.", timeout, finding.Some(names))
	}
}

func (c clusterReport) printRemarks(told *told, remarks []fleet.Remark) (names []string) {
	var lines sameLines
	for _, remark := range remarks {
		names = append(names, remark.Node)
		isInTable := slices.ContainsFunc(c.Nodes, func(row nodeRow) bool {
			return row.Name == remark.Node && fleet.Standing{State: row.State, Reason: row.Reason}.String() == remark.Reason
		})
		if !isInTable {
			lines.add(remark.Node, remark.Reason)
		}
	}
	lines.print(told, finding.Some)
	return names
}

// sameLines prints what several nodes say only once, after their names.
type sameLines struct {
	texts []string
	nodes map[string][]string
}

func (s *sameLines) add(node, text string) {
	if s.nodes == nil {
		s.nodes = map[string][]string{}
	}
	if s.nodes[text] == nil {
		s.texts = append(s.texts, text)
	}
	s.nodes[text] = append(s.nodes[text], node)
}

func (s *sameLines) print(told *told, join func(nodes []string) string) {
	for _, text := range s.texts {
		printLine("%s: %s", join(s.nodes[text]), told.news(text))
	}
}

func exitOfEnding(ending fleet.Ending) error {
	if ending == fleet.TimedOut {
		return exitWaiting
	}
	return failedIf(ending == fleet.Failed)
}
