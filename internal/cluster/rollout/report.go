package rollout

import (
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

// mostWhitelistBytes bounds a report. Some four hundred whitelists fit.
const mostWhitelistBytes = 16 << 10

// NewReport returns the report for the node's Node, which is nil once it is released. It reports false if there is nothing
// to write: the Node has it already, or there is neither a policy nor a daemon. condition has the fields that come from the status.
func NewReport(node *observe.Node, condition kube.Report, presence kube.Presence) (report *kube.Report, isNews bool) {
	if node.Cluster == nil || node.Cluster.Self.UID == "" {
		return nil, false
	}
	self, state := node.Cluster.Self, node.State
	if state.Released() && condition.Turn == "" {
		return nil, self.Said() != nil
	}
	// The others still have to suit a block that has outlived the steward's memory of it.
	hasReportedBlock := self.Report != nil && node.Running() != ""
	isUnmanaged := !state.Managed() && node.Policy == nil && condition.Turn == "" && !hasReportedBlock
	if isUnmanaged && self.Said() == nil && presence.Daemon != kube.DaemonRunning {
		return nil, false
	}
	report = &condition
	report.Policy = node.PolicyDigest()
	report.Revision = node.Running()
	report.Reason = ClipReason(condition.Reason)
	report.Selectors = bounded(node.RunningSelectors())
	report.Settings = sharedSettings(node.Snapshot)
	report.Flags = ownFlags(node.Machine)
	report.Reply = replyOf(node)
	report.Entries = entriesOf(node)
	if delivery := node.Delivered(); delivery != nil {
		report.Delivered = kube.Delivered{Policy: delivery.Policy, Made: delivery.Made, IsRewording: delivery.IsRewording}
	}
	report.Presence = presence
	report.Unmanaged = isUnmanaged
	report.SetLevels(node.RunningSecurity().Levels)
	if state.Current.Revision == report.Revision {
		report.Live = state.Current.Policy
	}
	if node.Role == rke2.Worker && report.Live != "" {
		report.SameFilesAs = policyWithSameFiles(state)
	}
	report.Guards = state.Current.Objects.Guards()
	report.Untried = state.Current.Objects.Untried
	triesAgain := state.HasFailed(report.Policy) && state.Held == nil
	if state.Failure != nil && !triesAgain {
		report.Failed = state.Failure.Policy
		report.FailedWhy = finding.Clip(state.Failure.Reason, longestReason)
	}
	if journal := state.Journal; journal != nil && journal.TakesObjectsBack() {
		report.TakesBack = journal.To.Policy
	} else if report.Failed != "" && state.Failure.OfObjects {
		report.TakesBack = report.Failed
	}
	if said := self.Said(); said != nil && node.Role.HasAPIServer() && !node.Manifest.Exists() {
		// The old API server may still be serving.
		report.Selectors = bounded(said.Selectors)
		report.SetLevels(said.Levels())
	}
	return report, !self.Shows(report)
}

// ClipReason cuts a reason to the length that a report may have.
func ClipReason(reason string) string { return finding.Clip(reason, store.LongestText) }

// SignedOff returns the report that a daemon leaves behind as it stops or is removed. It is nil if there is to be none.
func SignedOff(said *kube.Report, daemon kube.DaemonState) *kube.Report {
	if said == nil || said.Unmanaged && daemon == kube.DaemonRemoved {
		return nil
	}
	if daemon == kube.DaemonStopped {
		report := *said
		report.Daemon = daemon
		return &report
	}
	// RKE2 goes on with the block, so what its API server does still counts.
	return &kube.Report{
		State:     string(daemon),
		Reason:    "the steward's package was removed, and RKE2 was left with " + deploy.NameOf(said.Live, said.Revision),
		Live:      said.Live,
		Revision:  said.Revision,
		Selectors: said.Selectors,
		Enforce:   said.Enforce,
		Audit:     said.Audit,
		Warn:      said.Warn,
		Presence:  kube.Presence{Daemon: daemon},
	}
}

func bounded(selectors admission.Selectors) admission.Selectors {
	const punctuation = len(`"":"",`)
	size := 0
	for namespace, whitelist := range selectors.Whitelists {
		size += len(namespace) + len(whitelist) + punctuation
	}
	if size > mostWhitelistBytes {
		selectors.Unlisted = true
	}
	// An empty map would be written as a field, and never be read back as one.
	if size == 0 || selectors.Unlisted {
		selectors.Whitelists = nil
	}
	selectors.Default = finding.Clip(selectors.Default, store.LongestText) // a clipped one is no selector, and so admits nothing
	return selectors
}

func entriesOf(node *observe.Node) string {
	names := policy.Settings[nodeconfig.Settings](node.Policy).EntriesOfNode(node.Name)
	if len(names) == 0 {
		return ""
	}
	return shortDigest(strings.Join(names, ","))
}

// policyWithSameFiles returns the policy before the one in force, unless that had another revision.
func policyWithSameFiles(state *store.State) *deploy.PolicyDigest {
	var before deploy.Deployment
	if len(state.Earlier) > 0 {
		before = state.Earlier[0].Deployment
	}
	if before.Revision != state.Current.Revision {
		return nil
	}
	return &before.Policy
}
