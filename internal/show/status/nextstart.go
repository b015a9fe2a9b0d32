package status

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// Start is what has been found of RKE2's next start.
type Start struct {
	plan.NextStart
	// Rehearsal is that of these very files, or the zero Rehearsal. Findings are what it comes to.
	Rehearsal store.Rehearsal
	Findings  finding.List
	// Risks are the harms of the pending edits that need no twin to be seen.
	Risks finding.List
	// Waits are the files that have to settle before they are rehearsed.
	Waits []gate.Verdict
	// JoinErr is why the server that the start depends on cannot be joined.
	JoinErr error
}

// noteNextStart comes after the state, since it says less of a node that is not well now.
func (a *Assessment) noteNextStart(status *Status) {
	if !a.Node.Live {
		return
	}
	result, cause := a.nextStart(status.State)
	status.NextStart = &kube.NextStart{Result: result, Cause: finding.Clip(a.Node.Secrets.Scrub(cause), longestCause)}
	// The plan has most often found the same.
	status.Findings.Add(slices.Concat(a.Start.Faults, a.Start.Findings).Beyond(status.Findings)...)
	if err := a.Start.JoinErr; err != nil {
		a.addUnlessWaived(status, finding.List{finding.CannotJoin.At(a.Node.Base.Value("server").Place, "%v", err).As(finding.Warning).
			So("RKE2's next start depends on it.").Do("point server at a running server of this cluster")})
	}
	status.Findings = status.Findings.Sorted()
}

// nextStartInBrief has no cause for a start that works, so that a good edit costs the cluster fewer writes.
func (s *Status) nextStartInBrief() *kube.NextStart {
	if s.NextStart != nil && s.NextStart.Result == kube.StartWorks {
		return &kube.NextStart{Result: kube.StartWorks}
	}
	return s.NextStart
}

// longestCause bounds a report.
const longestCause = 500

// nextStart goes through the answers from the worst to the best.
func (a *Assessment) nextStart(state State) (kube.StartResult, string) {
	node, start := a.Node, a.Start
	faults := slices.Concat(start.Faults, start.Findings.With(finding.Error))
	harms := slices.Concat(start.Findings.With(finding.Warning), start.Risks)
	handEdits := a.Plan.HandEdits.Present
	switch {
	case node.State.ChangeInProgress():
		return kube.StartUnknown, "a change is in progress"
	case len(faults) > 0:
		return kube.StartFails, causeOf(faults[0])
	case start.JoinErr != nil && node.Waived(finding.CannotJoin) == "":
		return kube.StartFails, start.JoinErr.Error()
	case len(harms) > 0:
		return kube.StartHarms, causeOf(harms[0])
	case len(handEdits) > 0 && node.Waived(finding.HandEdited) == "":
		return kube.StartHarms, "it drops a hand edit of " + filepath.Base(handEdits[0].File)
	}
	if doubt := a.doubtOfNextStart(state); doubt != "" {
		return kube.StartUnknown, doubt
	}
	if start.IsUntried {
		return kube.StartWorks, "the pending edits pass the checks and a rehearsal"
	}
	return kube.StartWorks, "RKE2 has started well on these files"
}

func causeOf(found finding.Finding) string {
	if found.File == "" {
		return found.Message
	}
	return found.Place.String() + ": " + found.Message
}

// doubtOfNextStart is for files in which the checks have found no fault.
func (a *Assessment) doubtOfNextStart(state State) string {
	node, start := a.Node, a.Start
	identity, replacedCA := a.Plan.Pending.Identity(), a.replacedCA()
	switch running := node.RunningVersion(); {
	case node.Version.Differs(running):
		return fmt.Sprintf("RKE2 %s is installed, and only %s has run here", node.Version, running)
	case len(identity) > 0:
		return "it would load a change of " + strings.Join(identity, ", ") + ", which no rehearsal can try"
	case replacedCA != "":
		return replacedCA + " was saved after RKE2 started, and RKE2 exits if it is not the one in its datastore"
	case state == Broken:
		return "the node is not healthy now"
	case node.Up() && !node.Verified() && !a.Health.Healthy():
		return "RKE2 is starting"
	case !node.Up() && (start.IsUntried || node.State.Inputs.Files == nil):
		return "RKE2 is stopped, so its files can only be checked"
	case !start.IsUntried || start.Rehearsal.Result == rehearse.Passed:
		return ""
	case start.Rehearsal.Result == "":
		return "the daemon has not rehearsed the pending edits yet; `rke2-steward check` does so now"
	}
	return fmt.Sprintf("the rehearsal of the pending edits is %s: %s", start.Rehearsal.Result, start.Rehearsal.Detail)
}

// replacedCA is the file of a server's CA that is newer than the start, or "". RKE2 writes those only as it starts.
func (a *Assessment) replacedCA() string {
	node := a.Node
	if !node.Verified() || node.Role == rke2.Worker {
		return ""
	}
	for _, one := range node.Certificates.All {
		if one.IsCA && node.FS.Stat(one.File).Modified.After(node.State.Inputs.Taken) {
			return one.File
		}
	}
	return ""
}
