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
	"github.com/rke2-steward/rke2-steward/internal/show/terminal"
)

// clusterTimeout is the default for what waits on every node. It is enough for five servers and some fifty turns of workers.
const clusterTimeout = time.Hour

type waitReport struct {
	Result   fleet.Ending   `json:"result"`
	Troubled []fleet.Remark `json:"troubled"`
	Pending  []fleet.Remark `json:"pending"`
}

// fleetOf prints each node's steps as they come.
func (a *app) fleetOf(client *kube.Client) *fleet.Fleet {
	out, began := a.progressWriter(), time.Now()
	say := func(node, step string) {
		fmt.Fprintf(out, "%5.0fs  %-12s %s\n", time.Since(began).Seconds(), finding.Printable(node), finding.Printable(step))
	}
	await := func(nodes []string) { screen.Await("waiting for the nodes", finding.Some(nodes)) }
	await(nil)
	return &fleet.Fleet{Cluster: client, Clock: a.engine.Observer.Clock, Say: say, Await: await}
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
	cluster.Wait = &waitReport{
		Result:   rollout.Ending,
		Troubled: append([]fleet.Remark{}, rollout.Troubled...),
		Pending:  append([]fleet.Remark{}, rollout.Pending...),
	}
	return report(a, cluster, func() {
		fmt.Fprintln(stdout)
		cluster.print()
		cluster.Wait.print(timeout)
		if slices.ContainsFunc(cluster.Nodes, func(row nodeRow) bool { return row.State == status.Refused }) {
			fmt.Fprintln(stdout, "`rke2-steward plan` on a node says why it refuses. If an acceptance is all that it needs, run `rke2-steward apply --accept --cluster`.")
		}
	}, exitOfEnding(rollout.Ending))
}

func (w waitReport) print(timeout time.Duration) {
	for _, remark := range w.Troubled {
		fmt.Fprintln(stdout, finding.Printable(fmt.Sprintf("%s needs a person: %s", remark.Node, remark.Reason)))
	}
	for _, remark := range w.Pending {
		fmt.Fprintln(stdout, finding.Printable(fmt.Sprintf("%s is not live yet: %s", remark.Node, remark.Reason)))
	}
	switch w.Result {
	case fleet.Succeeded:
		fmt.Fprintln(stdout, "The rollout has ended: every node that reports a policy is live on its current file.")
	case fleet.Failed:
		fmt.Fprintln(stdout, "The rollout cannot end without a person.")
	case fleet.TimedOut:
		fmt.Fprintf(stdout, "The rollout has not ended within %s. It goes on without this command.\n", timeout)
	}
}

func exitOfEnding(ending fleet.Ending) error {
	if ending == fleet.TimedOut {
		return exitWaiting
	}
	return failedIf(ending == fleet.Failed)
}
