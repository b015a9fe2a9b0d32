package main

import (
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/fleet"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
	"github.com/rke2-steward/rke2-steward/internal/show/terminal"
)

type deliveryReport struct {
	requestReport
	// Groups are what the nodes have made of the file.
	Groups []fleet.Group `json:"groups"`
	// Obstacle is why no node installs it.
	Obstacle string `json:"obstacle,omitempty"`
	// Installed says that the nodes were asked to install it. Nodes then has how that has ended on each.
	Installed bool `json:"installed"`
}

func (j *job) addOverwriteFlag(command *cobra.Command) {
	command.Flags().BoolVar(&j.overwrite, "overwrite", false, "with -f and --cluster, also replace a policy that someone else has saved on a node")
}

// deliver has every node judge the file of -f and, unless onlyPlans is set or one objects, install and apply it.
func (j *job) deliver(command *cobra.Command, onlyPlans bool) error {
	ctx, draft := command.Context(), *j.intent.Draft
	if err := j.checkClusterFlags(command, store.Apply); err != nil {
		return err
	}
	asked, err := j.decodeForDelivery(draft)
	if err != nil {
		return err
	}
	node, client, request, err := j.compose(command, store.Plan)
	if err != nil {
		return err
	}
	defer client.Close()
	request.Policy = asked.Digest()

	survey, installed, err := j.announce(client, request).Deliver(ctx, fleet.Delivery{
		Request:   request,
		Parcel:    fleet.ParcelOf(node, draft),
		AtOnce:    asked.Restart.MaxUnavailable,
		OnlyPlans: onlyPlans,
		Show: func(survey fleet.Survey) {
			printGroups(j.progressWriter(), survey.Groups())
			printFindingsTo(j.progressWriter(), policy.Settings[nodeconfig.Settings](asked).Unmatched(survey.Names))
		},
		Prepare: func() error { return j.retryIfAsked(ctx, request) },
	})
	summary := survey.Summary
	if installed != nil {
		summary = *installed
		request.ID, request.Kind = fleet.InstallID(request.ID), store.Deliver
	}
	j.tellOfEnd(ctx, summary, err)
	if err != nil {
		if installed != nil {
			fmt.Fprintln(stderr, "Some nodes may have the file. The same command finishes the rollout, and `rke2-steward rollback --cluster` takes it back.")
		}
		return err
	}

	result := deliveryReport{requestReport: requestReportOf(request, summary), Groups: survey.Groups(), Obstacle: survey.Obstacle, Installed: installed != nil}
	if installed == nil && result.Result != fleet.TimedOut {
		result.Result = endingOfPlan(survey)
	}
	if onlyPlans {
		result.Changed = slices.ContainsFunc(result.Groups, func(group fleet.Group) bool { return len(group.Changes) > 0 })
	}
	return report(j.app, result, func() { result.print(&j.told, draft.Name, onlyPlans) }, exitOfEnding(result.Result))
}

// decodeForDelivery asks no node about a file that none could take.
func (j *job) decodeForDelivery(draft observe.Draft) (*policy.Policy, error) {
	if len(draft.Data) > kube.LargestParcel {
		const message = "%s is larger than %d KiB, which is the most that can be delivered; copy it to the nodes yourself, up to %d KiB"
		return nil, fmt.Errorf(message, draft.Name, kube.LargestParcel>>10, yamldoc.MaxBytes>>10)
	}
	observe.Learn(secrets, draft.Data)
	asked, findings := policy.Decode(draft.Name, draft.Data)
	printFindingsTo(j.progressWriter(), findings.With(finding.Error))
	switch {
	case findings.HasErrors():
		return nil, errors.New("no node was asked, since " + draft.Name + " has mistakes")
	case asked == nil:
		return nil, errors.New("no node was asked, since " + draft.Name + " is empty")
	}
	return asked, nil
}

func endingOfPlan(survey fleet.Survey) fleet.Ending {
	if survey.Obstacle != "" {
		return fleet.Failed
	}
	return survey.Ending
}

func printGroups(out *terminal.Stream, groups []fleet.Group) {
	for _, group := range groups {
		fmt.Fprintln(out, finding.Printable(finding.Some(group.Nodes)+": "+headingOf(group)))
		printIndented(out, terminal.Plain, "", group.Changes...)
		printIndented(out, terminal.Yellow, "needs --accept: ", group.Risks...)
		printIndented(out, terminal.Plain, "note: ", group.Notes...)
		if group.Reason != "" {
			printIndented(out, terminal.Red, "", group.Reason)
		}
	}
}

func headingOf(group fleet.Group) string {
	switch {
	case group.Result == store.RequestDeclined:
		return "refused"
	case group.Result != store.RequestReady:
		return "not reached"
	case group.Restart:
		return "RKE2 would restart"
	case len(group.Changes) == 0:
		return "nothing that runs would change"
	}
	return "RKE2 would not restart"
}

func printIndented(out *terminal.Stream, colour terminal.Colour, prefix string, lines ...string) {
	for _, line := range lines {
		out.Paint(colour, "  "+prefix+finding.Printable(line))
		fmt.Fprintln(out)
	}
}

func (r deliveryReport) print(told *told, file string, onlyPlans bool) {
	switch {
	case r.Obstacle != "" && onlyPlans:
		printLine("No node would install %s, since %s.", file, r.Obstacle)
	case r.Obstacle != "":
		printLine("No node has installed %s, since %s.", file, r.Obstacle)
	case onlyPlans:
		printLine("No node refuses %s. Nothing was changed.", file)
	default:
		r.requestReport.print(told, r.advice())
	}
}

// advice is the way on from a rollout that has not reached every node, or "".
func (r deliveryReport) advice() string {
	has := func(result store.RequestResult) bool {
		return slices.ContainsFunc(r.Nodes, func(node fleet.NodeResult) bool { return node.Result == result })
	}
	switch {
	case !r.Installed:
	case has(store.RequestFailed):
		return "`rke2-steward rollback --cluster` takes the file back from the nodes that have it."
	case has(store.RequestDeclined):
		return "Once that is put right, the same command finishes the rollout. `rke2-steward rollback --cluster` takes the file back."
	case has(fleet.Unable) || has(fleet.Unfinished):
		return "The same command brings the other nodes up to date, once they can take it."
	}
	return ""
}
