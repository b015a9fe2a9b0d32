package main

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func printOutcome(intent change.Intent, outcome change.Outcome) {
	printState(outcome)
	if intent.Kind == store.Rollback && outcome.Status.State == status.Waiting && !outcome.Changed && !outcome.Busy {
		fmt.Fprintln(stdout, "Nothing was rolled back. `rke2-steward rollback --force` does not wait, and may take a second server down.")
	}
	if intent.Draft != nil && !outcome.DraftInstalled {
		fmt.Fprintf(stdout, "%s was not installed, and %s is as it was.\n", finding.Printable(intent.Draft.Name), policy.Path)
	}
}

func printState(outcome change.Outcome) {
	now, events := outcome.Status, outcome.Events
	printFindings(now.Findings)
	for _, event := range events {
		if event.Outcome == store.RolledBack || event.Outcome == store.Failed || event.Detail != "" && event.Kind != store.Repair {
			fmt.Fprintln(stdout, finding.Printable(status.Describe(event)))
		}
	}
	revision, reason := now.Revision.Name(), finding.Printable(now.Reason)
	switch now.State {
	case status.Live:
		fmt.Fprint(stdout, finding.Printable(describeLive(outcome)))
	case status.Staged:
		if now.Revision == "" {
			fmt.Fprint(stdout, "The policy needs no files on this node. Its objects are made once the daemon runs there.")
			break
		}
		fmt.Fprintf(stdout, "Revision %s is in place for RKE2's next start.", revision)
	case status.NoPolicy:
		if wasRolledBack(outcome) {
			fmt.Fprint(stdout, rolledBack+" ")
		} else if slices.ContainsFunc(events, isProvenRestart) {
			fmt.Fprint(stdout, "RKE2 has restarted, and the node is healthy. ")
		}
		fmt.Fprint(stdout, "There is no policy.")
	case status.Released:
		fmt.Fprint(stdout, "Released. The daemon puts nothing back until the next `rke2-steward apply`.")
	case status.Refused:
		fmt.Fprint(stdout, "Refused.")
	case status.Held:
		fmt.Fprintf(stdout, "The node is held, with %s: %s\n", describeRevision(now.Revision), reason)
		fmt.Fprintf(stdout, "%s is not applied again until it changes, or until `rke2-steward apply --retry`.\n", policy.Path)
		return
	default:
		fmt.Fprintf(stdout, "The node is %s: %s\n", now.State, reason)
		return
	}
	if !outcome.Changed && len(events) == 0 {
		fmt.Fprint(stdout, " Nothing was changed.")
	}
	fmt.Fprintln(stdout)
}

// describeRevision spares people the name "none".
func describeRevision(revision deploy.Revision) string {
	if revision == "" {
		return "RKE2's own config"
	}
	return "revision " + revision.Name()
}

const rolledBack = "The change failed, and was rolled back."

func wasRolledBack(outcome change.Outcome) bool {
	isRolledBack := func(event store.Event) bool { return event.Outcome == store.RolledBack }
	return outcome.Ending == change.Failed && slices.ContainsFunc(outcome.Events, isRolledBack)
}

func isProvenRestart(event store.Event) bool { return event.Restarted && event.Outcome == store.Live }

func describeLive(outcome change.Outcome) string {
	now := outcome.Status
	but := now.Proof.Qualification()
	switch {
	case wasRolledBack(outcome):
		return fmt.Sprintf("%s The node runs as it did before%s.", rolledBack, but)
	case now.Revision == "" && but == "":
		return "The policy is live, and needs no files on this node."
	case now.Revision == "":
		return fmt.Sprintf("The policy is live%s.", but)
	}
	return fmt.Sprintf("Revision %s is live%s.", now.Revision, but)
}
