package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

type requestReport struct {
	Changed bool               `json:"changed"`
	Result  fleet.Ending       `json:"result"`
	Request store.Request      `json:"request"`
	Nodes   []fleet.NodeResult `json:"nodes"`
	// StillStands says that the request could not be withdrawn.
	StillStands bool `json:"stillStands,omitempty"`
}

func (j *job) addClusterFlag(command *cobra.Command) {
	command.Flags().BoolVar(&j.cluster, "cluster", false, "ask every node to do this, in turns (on a server; --timeout is then 1h for all)")
}

// ofOneNode has the flags that a request cannot carry, each with the reason.
var ofOneNode = map[string]string{
	"file":    "no file travels through the API; copy it to every node first",
	"force":   "it would let all servers restart at once",
	"last":    "the last change is another on each node",
	"dry-run": "each node works out its own way back",
	"accept":  "it would accept edits on other nodes that nobody has seen here",
}

func (j *job) checkClusterFlags(command *cobra.Command, kind store.Kind) error {
	for _, name := range slices.Sorted(maps.Keys(ofOneNode)) {
		isOfPolicy := name == "accept" && kind == store.Apply
		if command.Flags().Changed(name) && !isOfPolicy {
			return usageError{fmt.Errorf("--%s does not go with --cluster: %s", name, ofOneNode[name])}
		}
	}
	if !command.Flags().Changed("timeout") {
		j.intent.Patience = clusterTimeout
	}
	if j.intent.Patience <= 0 || j.intent.Patience > store.LongestRequest {
		return usageError{fmt.Errorf("with --cluster, --timeout is when the request expires, which must be above 0s and at most %s", store.LongestRequest)}
	}
	return nil
}

// askCluster has every node do what the command names, and follows them.
func (j *job) askCluster(command *cobra.Command, kind store.Kind) error {
	ctx, intent := command.Context(), &j.intent
	if err := j.checkClusterFlags(command, kind); err != nil {
		return err
	}
	node, client, err := j.connect(ctx, string(kind)+" --cluster")
	if err != nil {
		return err
	}
	defer client.Close()
	intent.Kind, intent.By = kind, who()
	request, err := fleet.Compose(node, intent.Ask, intent.Patience)
	if err != nil {
		return err
	}
	if kind == store.Apply {
		if err := j.showRisks(ctx, &request); err != nil {
			return err
		}
	}
	prepare := func() error {
		if request.Retry {
			return j.engine.RetryEverywhere(ctx)
		}
		return nil
	}
	fmt.Fprintf(j.progressWriter(), "Request %s: %s on every node. It expires at %s.\n", request.ID, fleet.Describe(request), stamp(request.Expires))
	j.windsDown.Store(true) // An interrupted request is withdrawn.
	summary, err := j.fleetOf(client).Ask(ctx, request, prepare)
	if summary.StillStands {
		fmt.Fprintln(stderr, "The request could not be withdrawn, so a node may act on it until it expires.")
	} else if ctx.Err() != nil {
		fmt.Fprintln(stderr, "The request was withdrawn.")
	}
	if err != nil {
		return err
	}
	result := requestReport{Result: summary.Ending, Request: request, Nodes: summary.Nodes, StillStands: summary.StillStands}
	result.Changed = slices.ContainsFunc(summary.Nodes, func(node fleet.NodeResult) bool { return node.Result == store.RequestDone })
	return report(j.app, result, result.print, exitOfEnding(summary.Ending))
}

// showRisks prints what is being accepted, as this server sees it, and notes that in the request. It fails if the policy would be refused here.
func (j *job) showRisks(ctx context.Context, request *store.Request) error {
	objections, err := j.engine.Objections(ctx)
	if err != nil {
		return err
	}
	printProtection(j.progressWriter(), objections.Protection)
	out, findings := j.progressWriter(), objections.Findings
	isRefused := findings.HasFaults() || len(findings) > 0 && !j.intent.Accept
	for _, found := range findings {
		if !isRefused {
			found = found.As(finding.Info).So("Accepted.").Do("")
		}
		printFindingsTo(out, finding.List{found})
	}
	switch {
	case isRefused:
		return errors.New("no node was asked, since this server would refuse the policy")
	case !j.intent.Accept:
		return nil
	}
	for _, code := range objections.Accepted {
		fmt.Fprintf(out, "This policy was accepted here despite %s. That now goes for every node.\n", code)
	}
	request.Risks, request.Losses = objections.Risks(), objections.Losses
	return nil
}

func (r requestReport) print() {
	rows := [][]string{{"NODE", "RESULT", "REASON"}}
	counts := map[store.RequestResult]int{}
	for _, node := range r.Nodes {
		rows = append(rows, []string{node.Name, string(node.Result), node.Reason})
		counts[node.Result]++
	}
	fmt.Fprintln(stdout)
	printTable(rows)
	var parts []string
	for _, result := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[result], result))
	}
	fmt.Fprintf(stdout, "\nOf %s: %s.\n", count(len(r.Nodes), "node"), strings.Join(parts, ", "))
	if counts[fleet.Unfinished] > 0 {
		printLine("The request has expired. A change that is under way is still proven or rolled back, and no other begins.")
	}
}
