package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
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

func (j *job) addClusterFlags(command *cobra.Command) {
	j.addScopeFlags(command)
	command.Flags().StringVar(&j.scope.First, "first", "", "with --cluster, ask `NODE` alone at first, and the others only if it succeeds")
}

func (j *job) addScopeFlags(command *cobra.Command) {
	command.Flags().BoolVar(&j.cluster, "cluster", false, "ask every node to do this (on a server; --timeout is then 1h for all)")
	command.Flags().StringSliceVar(&j.scope.Only, "only", nil, "with --cluster, ask only these `NODES`: servers, workers, names, or patterns such as gpu-*")
	command.PreRunE = func(command *cobra.Command, _ []string) error { return j.checkFlagsOfCluster(command) }
}

// checkFlagsOfCluster refuses a flag that would be ignored, since the command would then reach other nodes than are meant.
func (j *job) checkFlagsOfCluster(command *cobra.Command) error {
	flags := command.Flags()
	for _, name := range []string{"only", "first", "pending", "overwrite"} {
		if flags.Changed(name) && !j.cluster {
			return usageError{fmt.Errorf("--%s goes with --cluster", name)}
		}
	}
	switch {
	case flags.Changed("only") && len(j.scope.Only) == 0, flags.Changed("first") && j.scope.First == "":
		return usageError{errors.New("--only and --first need a node; leave them out for all nodes")}
	case flags.Changed("file") && flags.Lookup("file").Value.String() == "" && j.cluster:
		return usageError{errors.New("-f needs a file")}
	case j.overwrite && !flags.Changed("file"):
		return usageError{errors.New("--overwrite goes with -f")}
	}
	return nil
}

// ofOneNode has the flags that a request cannot carry, each with the reason.
var ofOneNode = map[string]string{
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

// compose connects to the cluster, and makes the request that the command line asks for. The caller closes the client.
func (j *job) compose(command *cobra.Command, kind store.Kind) (*observe.Node, *kube.Client, store.Request, error) {
	ctx, intent := command.Context(), &j.intent
	node, client, err := j.connect(ctx, command.Name()+" --cluster")
	if err != nil {
		return nil, nil, store.Request{}, err
	}
	var request store.Request
	nodes, err := client.Nodes(ctx)
	if err == nil {
		err = j.scope.Check(nodes)
	}
	if err == nil {
		intent.Kind, intent.By = kind, who()
		request, err = fleet.Compose(node, j.scope.Of(nodes), intent.Ask, intent.Patience)
		request.Keep, request.OnlyPending, request.Overwrite = intent.Keep, j.onlyPending, j.overwrite
	}
	authority, authorityErr := node.Authority()
	if authorityErr == nil {
		client.SignAsRoot(authority)
	} else if err == nil && request.NeedsRoot() {
		err = authorityErr
	}
	if err != nil {
		client.Close()
	}
	return node, client, request, err
}

// askCluster has the nodes do what the command names, and follows them.
func (j *job) askCluster(command *cobra.Command, kind store.Kind) error {
	ctx := command.Context()
	if err := j.checkClusterFlags(command, kind); err != nil {
		return err
	}
	_, client, request, err := j.compose(command, kind)
	if err != nil {
		return err
	}
	defer client.Close()
	if kind == store.Apply {
		if err := j.showRisks(ctx, &request); err != nil {
			return err
		}
	}
	nodes := j.announce(client, request)
	summary, err := nodes.Ask(ctx, request, func() error { return j.retryIfAsked(ctx, request) })
	j.tellOfEnd(ctx, summary, err)
	if err != nil {
		return err
	}
	if kind == store.Release {
		nodes.Discard(ctx) // A command that was killed may have left its file.
	}
	result := requestReportOf(request, summary)
	return report(j.app, result, func() { result.print(&j.told, "") }, exitOfEnding(summary.Ending))
}

// announce says what is about to be asked, and returns the fleet to ask it of.
func (j *job) announce(client *kube.Client, request store.Request) *fleet.Fleet {
	meant := cmp.Or(strings.Join(j.scope.Only, ", "), "every node")
	switch out := j.progressWriter(); {
	case j.isVerbose:
		fmt.Fprintf(out, "Request %s asks %s to %s. It expires at %s.\n", request.ID, meant, fleet.Describe(request), stamp(request.Expires))
	case request.Kind != store.Plan: // A file's groups say what it changes.
		fmt.Fprintf(out, "Asking %s to %s.\n", meant, fleet.Describe(request))
	}
	j.windsDown.Store(true) // An interrupted request is withdrawn.
	nodes := j.fleetOf(client)
	nodes.Scope = j.scope
	return nodes
}

func (j *job) retryIfAsked(ctx context.Context, request store.Request) error {
	if request.Retry {
		return j.engine.RetryEverywhere(ctx, request.Policy)
	}
	return nil
}

// tellOfEnd is for a request that has not run its course, and so may get no report.
func (j *job) tellOfEnd(ctx context.Context, summary fleet.Summary, err error) {
	if err != nil && !j.json() {
		printUnsaidResults(&j.told, summary.Nodes)
	}
	if summary.StillStands {
		fmt.Fprintln(stderr, "The request could not be withdrawn, so a node may act on it until it expires.")
	} else if ctx.Err() != nil {
		fmt.Fprintln(stderr, "The request was withdrawn.")
	}
}

func requestReportOf(request store.Request, summary fleet.Summary) requestReport {
	result := requestReport{Result: summary.Ending, Request: request, Nodes: summary.Nodes, StillStands: summary.StillStands}
	result.Changed = slices.ContainsFunc(summary.Nodes, func(node fleet.NodeResult) bool { return node.Result == store.RequestDone })
	return result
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

// print has the nodes whose result was not said as it came, any advice, and then the sum.
func (r requestReport) print(told *told, advice string) {
	printUnsaidResults(told, r.Nodes)
	counts := map[store.RequestResult]int{}
	for _, node := range r.Nodes {
		counts[node.Result]++
	}
	if counts[fleet.Unfinished] > 0 {
		printLine("The request has expired. A change that is under way is still proven or rolled back, and no other begins.")
	}
	if advice != "" {
		printLine("%s", advice)
	}
	var parts []string
	for _, result := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%d %s", counts[result], result))
	}
	printLine("Of %s: %s.", count(len(r.Nodes), "node"), strings.Join(parts, ", "))
}

// printUnsaidResults names every node that is left to see to, and only some of those that are well.
func printUnsaidResults(told *told, nodes []fleet.NodeResult) {
	var well, left sameLines
	for _, node := range nodes {
		line := fmt.Sprintf("%s: %s", node.Result, node.Reason)
		switch {
		case node.HasActed():
		case node.Result == store.RequestUnchanged || node.Result == store.RequestReady:
			well.add(node.Name, line)
		default:
			left.add(node.Name, line)
		}
	}
	well.print(told, finding.Some)
	left.print(told, func(nodes []string) string { return strings.Join(nodes, ", ") })
}
