package change

import (
	"context"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// The daemon keeps an answer to "would the next start work?". The checks are run at every pass. The rehearsal
// is run once for each state of the files, and its verdict is stored, so that commands have it too.

// findNextStart adds to an assessment what is known of RKE2's next start.
func (j *job) findNextStart(ctx context.Context, found *status.Assessment) {
	node := found.Node
	if !node.Live || node.Installation != observe.Intact {
		return
	}
	start := status.Start{NextStart: found.Plan.NextStart(node), JoinErr: j.joinError(ctx, node)}
	if stored := node.State.NextStart; start.IsUntried && stored.Inputs == start.Inputs {
		start.Rehearsal = stored
		start.Findings = node.Excused(startFindings(node.Asked, found.Plan, stored)...)
	} else if start.IsUntried {
		start.Waits, _ = gate.Ask(ctx, gate.OfReading(), gate.Situation{Node: node, Unattended: true}, false)
	}
	if found.Plan.Pending.Any() && len(start.Faults) == 0 {
		start.Risks = j.risksOfEdits(ctx, found)
	}
	found.Start = start
}

// risksOfEdits are those for which the daemon would refuse to load the pending edits.
func (j *job) risksOfEdits(ctx context.Context, found *status.Assessment) finding.List {
	request := plan.Request{Ask: store.Ask{Kind: store.Restart, By: store.Daemon}, OnlyEdits: true}
	edits := plan.Make(found.Node, request)
	// The engine keeps one preview, and a change that waits needs it more.
	if !found.Plan.Changes() {
		j.preview(ctx, found.Node, edits, request)
	}
	harms := []finding.Code{finding.ClusterAtRisk, finding.ProtectionLost, finding.WouldRefuse}
	return slices.DeleteFunc(edits.Findings.With(finding.Error), func(one finding.Finding) bool { return !slices.Contains(harms, one.Code) })
}

// startFindings has only warnings for a start that gets through, since no change waits for a person to accept them.
func startFindings(node observe.Asked, planned *plan.Plan, result store.Rehearsal) (found finding.List) {
	if result.Result == rehearse.Unavailable {
		return nil
	}
	for _, one := range componentFindings(node, planned, result) {
		if result.Result == rehearse.Harmful {
			one = one.As(finding.Warning)
		}
		found.Add(one)
	}
	return found
}

// mustRehearseStart reports whether the files wait for their verdict. One that could not be had is tried for once an hour.
func mustRehearseStart(found *status.Assessment, sinceRehearsal time.Duration) bool {
	start, last := found.Start, found.Start.Rehearsal.Result
	isWanted := last == "" || last == rehearse.Unavailable && sinceRehearsal >= rehearsalInterval
	canBeRehearsed := found.Node.Verified() && found.Health.Healthy() && len(start.Faults) == 0
	return start.IsUntried && isWanted && canBeRehearsed && len(start.Waits) == 0
}

func (j *job) rehearseStart(ctx context.Context, found *status.Assessment) error {
	began := j.uptime()
	j.lastRehearsal = &began
	result := j.rehearseFiles(ctx, found.Node.Machine, found.Node.Snapshot, found.Plan.Pending)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result.Inputs = found.Start.Inputs
	found.Node.State.NextStart = result
	j.tellRehearsal(found.Node.State, "the files for the next start: ", result, j.uptime()-began)
	return nil
}

// joinCache spares the server a request at every pass.
type joinCache struct {
	server string
	taken  time.Duration // as an uptime
	// err is the last answer, and wasWell says that the one before it was good.
	err     error
	wasWell bool
}

// joinError forgives a server one failure after it has answered, since any server is away for a moment when it restarts.
func (j *job) joinError(ctx context.Context, node *observe.Node) error {
	const freshIfWell, freshIfNot = Rescan - time.Minute, 20 * time.Second
	server := node.ServerNeededAtStart()
	if server == "" || !node.Verified() || j.intent.IsCommand() {
		return nil
	}
	last := j.joined
	isKnown, fresh := last.server == server, freshIfWell
	if last.err != nil && !last.wasWell {
		fresh = freshIfNot
	}
	if !isKnown || j.uptime()-last.taken >= fresh {
		j.joined = joinCache{server: server, taken: j.uptime(), err: j.Prober.CanJoin(ctx, node), wasWell: isKnown && last.err == nil}
	}
	if j.joined.wasWell {
		return nil
	}
	return j.joined.err
}
