package main

import (
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

func printNext(step string) { printLine("Next: %s", step) }

func runsWithExpiredCertificates(node observe.Machine) bool {
	return node.Up() && len(node.Certificates.Lapsed(node.Now)) > 0
}

// nextAfterCheck is the most useful thing to do about a node, given what check has found. draft is the file of -f, or "".
func (a *app) nextAfterCheck(node *observe.Node, findings finding.List, draft string) string {
	ofDraft := ""
	if draft != "" {
		ofDraft = " -f " + shellWord(draft)
	}
	isPolicyInForce := node.Policy != nil && node.PolicyDigest() == pending.InForce(node.Run).Policy
	switch {
	case runsWithExpiredCertificates(node.Machine):
		return a.renewCertificates()
	case findings.HasFaults() && draft == "" && node.Up() && !node.Verified():
		return fmt.Sprintf("fix the errors above, and check again. If the node is down, %s shows the way back.", a.spell("status"))
	case findings.HasFaults():
		return "fix the errors above, and check again."
	case findings.Has(finding.NothingToCheck):
		return "check a folder that has the node's files."
	case findings.Has(finding.HandEdited) && node.Policy == nil, findings.Has(finding.EditWouldBeLost):
		return a.keepEdits(findings)
	case runsOut(findings):
		return followCertificateFix
	case findings.HasErrors():
		return a.acceptRisks(ofDraft)
	case node.Policy == nil:
		return a.firstPolicy(node)
	case draft != "" || a.configDir != "":
		return fmt.Sprintf("%s shows what the policy would change.", a.spell("plan"+ofDraft))
	case !isPolicyInForce:
		return fmt.Sprintf("the policy is not in force, and %s says why.", a.spell("status"))
	case a.isLive() && node.Up() && !hasLooseEnds(findings):
		return fmt.Sprintf("%s proves that the node does what the policy says.", a.spell("status --verify"))
	}
	return a.tidyUp(findings)
}

// nextAfterStatus is the most useful thing to do about a node in its state.
func (a *app) nextAfterStatus(node *observe.Node, now *status.Status, isDaemonStopped bool) string {
	if runsWithExpiredCertificates(node.Machine) && !node.State.ChangeInProgress() {
		return a.renewCertificates()
	}
	switch now.State {
	case status.NoPolicy:
		if now.Findings.HasErrors() {
			return "fix the errors above before RKE2's next start."
		}
		if now.HandEdits > 0 {
			return a.keepEdits(now.Findings)
		}
		if runsOut(now.Findings) {
			return followCertificateFix
		}
		return a.firstPolicy(node)
	case status.Refused:
		if now.Findings.HasFaults() {
			return "fix the errors above. Nothing is changed until then."
		}
		if now.Findings.Has(finding.EditWouldBeLost) {
			return a.keepEdits(now.Findings)
		}
		return a.acceptRisks("")
	case status.Waiting, status.Changing:
		return a.nextWhileWaiting(now, isDaemonStopped)
	case status.Starting:
		return fmt.Sprintf("wait for RKE2, which `journalctl -fu %s` follows.", node.Unit.Name)
	case status.Staged, status.Stopped:
		return a.nextWhileStopped(node)
	case status.Held:
		return fmt.Sprintf("change the policy, or try it again with %s. To be rid of the steward, run %s.", a.spell("apply --retry"), a.spell("release"))
	case status.Released:
		return fmt.Sprintf("remove the package, or hand the node back to the steward with %s.", a.spell("apply"))
	case status.Broken:
		if i := slices.IndexFunc(now.Findings, func(found finding.Finding) bool { return found.Code == finding.NodeBroken }); i >= 0 {
			return now.Findings[i].Fix + "."
		}
		return fmt.Sprintf("fix what is named above. If a change caused it, %s shows the way back.", a.spell("rollback --dry-run"))
	case status.Stuck:
		return fmt.Sprintf("fix what is named above, and run %s.", a.spell("rollback"))
	}
	if now.Findings.Has(finding.PolicyMissing) {
		return a.firstPolicy(node)
	}
	if now.Proof != nil && now.Proof.Result != status.ProofPassed {
		return fmt.Sprintf("%s shows which part of the proof does not pass.", a.spell("status --verify"))
	}
	return a.tidyUp(now.Findings)
}

func (a *app) nextWhileWaiting(now *status.Status, isDaemonStopped bool) string {
	person := slices.IndexFunc(now.Waits, func(wait gate.Verdict) bool { return wait.Person })
	switch {
	case !a.isLive():
		return fmt.Sprintf("%s puts the files in place.", a.spell("apply"))
	case person >= 0:
		return "this does not go on by itself: " + now.Waits[person].Reason + "."
	case isDaemonStopped:
		return "unless a command is at work, nothing goes on until you run `systemctl enable --now rke2-steward`."
	case len(now.Waits) > 0:
		return "the daemon goes on once nothing above stands in its way. `journalctl -fu rke2-steward` follows it."
	}
	return "wait for the change to end. `journalctl -fu rke2-steward` follows the daemon."
}

func (a *app) nextWhileStopped(node *observe.Node) string {
	switch {
	case node.Installation != observe.Intact:
		return "install RKE2 again, or remove the steward's package."
	case !a.isLive():
		return "start RKE2 on a node with these files. The daemon then proves the policy."
	}
	return fmt.Sprintf("start RKE2 with `systemctl start %s`. The daemon then proves the policy.", node.Unit.Name)
}

// firstPolicy says how a node with no policy gets one.
func (a *app) firstPolicy(node *observe.Node) string {
	switch peer := node.PeerWithPolicy(); {
	case !node.Role.HasAPIServer():
		return "a worker gets its policy from a server, with `rke2-steward apply -f FILE --cluster` there."
	case peer != "":
		return fmt.Sprintf("copy %s from %s, since every server needs the same policy.", policy.Path, peer)
	case pending.InForce(node.Run).Policy != "" || pending.InForce(node.Run).Revision != "":
		return fmt.Sprintf("put %s back. A policy is still in force, which %s prints.", policy.Path, a.spell("show"))
	case node.Cluster == nil && node.Base.Text("server") != "":
		return fmt.Sprintf("this server joins a cluster, so copy %s from its other servers. If they have none, run %s.", policy.Path, a.spell("init"))
	}
	return fmt.Sprintf("%s prints a starting policy for this node, and changes nothing.", a.spell("init"))
}

func (a *app) renewCertificates() string {
	return fmt.Sprintf("%s renews the certificates that have expired.", a.spell("restart"))
}

const followCertificateFix = "follow the fix of the finding on the certificates, before they run out."

func runsOut(findings finding.List) bool {
	warnings := findings.With(finding.Warning)
	return !findings.HasErrors() && (warnings.Has(finding.CertificateExpiring) || warnings.Has(finding.CertificateNotRenewed))
}

func (a *app) keepEdits(findings finding.List) string {
	isOfPolicy := func(found finding.Finding) bool {
		return found.Code == finding.HandEdited && found.Subject.Kind != finding.OfOtherEdit
	}
	if slices.ContainsFunc(findings, isOfPolicy) {
		return a.adoptEdits()
	}
	return "move each hand edit to where its fix says, so that it outlasts a restart."
}

func (a *app) adoptEdits() string {
	return fmt.Sprintf("%s prints the hand edits as policy, so that they outlast a restart.", a.spell("adopt"))
}

func (a *app) acceptRisks(ofDraft string) string {
	if a.configDir != "" {
		return "fix the errors above. An entry under accept passes one loss once. A waive entry passes another risk on every node, and for every later change."
	}
	return fmt.Sprintf("read the errors above. If you mean what they name, run %s.", a.spell("apply --accept"+ofDraft))
}

func hasLooseEnds(findings finding.List) bool {
	return findings.HasErrors() || len(findings.With(finding.Warning)) > 0
}

// tidyUp is for a node whose policy is in force.
func (a *app) tidyUp(findings finding.List) string {
	switch {
	case hasLooseEnds(findings):
		return "follow the fix of each finding above."
	case !a.isLive():
		return "nothing is left to do in this tree."
	}
	return fmt.Sprintf("nothing is left to do. To change the policy, edit a copy and run %s.", a.spell("plan -f COPY"))
}
