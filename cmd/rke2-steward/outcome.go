package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/change"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// printOutcome ends a command that changes the node. Its last line is the result.
func (j *job) printOutcome(outcome change.Outcome) {
	printFindings(outcome.Status.Findings)
	for _, event := range outcome.Events {
		bare := store.Event{Kind: event.Kind, Policy: event.Policy, Revision: event.Revision, Outcome: event.Outcome, Inconclusive: event.Inconclusive}
		line := j.told.news(status.Describe(event))
		hasNews := line != status.Describe(bare) && event.Kind != store.Repair
		switch {
		case isUntoldSetback(event, outcome):
			printLine("%s", line)
		case hasNews:
			printLine("note      %s", strings.TrimLeft(strings.TrimPrefix(line, status.Describe(bare)), ":; "))
		}
	}
	if j.intent.Draft != nil && !outcome.DraftInstalled {
		printLine("%s was not installed, and %s is as it was.", j.intent.Draft.Name, policy.Path)
	}
	j.printState(outcome)
	if j.intent.Kind == store.Rollback && outcome.Status.State == status.Waiting && !outcome.Changed && !outcome.Busy {
		printLine("Nothing was rolled back. `rke2-steward rollback --force` does not wait, and may take a second server down.")
	}
}

func (j *job) printState(outcome change.Outcome) {
	now, events := outcome.Status, outcome.Events
	summary := ""
	switch now.State {
	case status.Live:
		summary = describeLive(outcome)
	case status.Staged:
		summary = subjectOf(now.Live, now.Revision) + " is in place for RKE2's next start."
		if now.Revision == "" {
			summary = "The policy needs no files on this node. Its objects are made once the daemon runs there."
		}
	case status.NoPolicy:
		if wasRolledBack(outcome) {
			summary = rolledBack + " "
		} else if slices.ContainsFunc(events, isProvenRestart) {
			summary = "RKE2 has restarted, and the node is healthy. "
		}
		summary += "There is no policy."
	case status.Released:
		summary = "Released. The daemon puts nothing back until the next `rke2-steward apply`."
	case status.Refused:
		summary = "Refused."
	case status.Held:
		printLine("%s is not applied again until it changes, or until `rke2-steward apply --retry`.", policy.Path)
		printLine("The node is held, with %s: %s", deploy.NameOf(now.Live, now.Revision), j.told.news(now.Reason))
		return
	default:
		printLine("The node is %s: %s", now.State, j.told.news(now.Reason))
		return
	}
	if !outcome.Changed && len(events) == 0 {
		summary += " Nothing was changed."
	}
	printLine("%s", summary)
}

const rolledBack = "The change failed, and was rolled back."

func wasRolledBack(outcome change.Outcome) bool {
	isRolledBack := func(event store.Event) bool { return event.Outcome == store.RolledBack }
	return outcome.Ending == change.Failed && slices.ContainsFunc(outcome.Events, isRolledBack)
}

// isUntoldSetback reports whether an event is of a failure that the command's last line does not tell of.
func isUntoldSetback(event store.Event, outcome change.Outcome) bool {
	isSetback := event.Outcome == store.RolledBack || event.Outcome == store.Failed
	switch outcome.Status.State {
	case status.Held:
		return isSetback && event.Kind != store.Apply
	case status.Live, status.NoPolicy:
		return isSetback && !wasRolledBack(outcome)
	}
	return isSetback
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
	return fmt.Sprintf("%s is live%s.", subjectOf(now.Live, now.Revision), but)
}

// subjectOf names what a node runs, at the beginning of a sentence.
func subjectOf(policy deploy.PolicyDigest, revision deploy.Revision) string {
	name := deploy.NameOf(policy, revision)
	return strings.ToUpper(name[:1]) + name[1:]
}
