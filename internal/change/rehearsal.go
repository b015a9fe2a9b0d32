package change

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"regexp"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

// rehearsePlan has the node's own binaries judge the plan, and puts the result in the state.
func (j *job) rehearsePlan(ctx context.Context, found *status.Assessment) error {
	began, state := j.uptime(), found.Node.State
	j.lastRehearsal, j.progress.Rehearsed = &began, true
	var result store.Rehearsal
	if found.Plan.Restart {
		result = j.rehearseChange(ctx, found.Node, found.Plan)
	}
	result = j.rehearseRules(ctx, found.Node, found.Plan, result)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	result.Inputs = found.Plan.RehearsalInputs
	state.Rehearsal = result
	j.tellRehearsal(state, "", result, j.uptime()-began)
	return nil
}

func (j *job) tellRehearsal(state *store.State, subject string, result store.Rehearsal, took time.Duration) {
	state.Totals.Time("rehearse", took)
	message := Message{Name: "rehearse", Detail: subject + result.Detail, Took: took}
	if result.Result != rehearse.Passed {
		message.Detail, message.Trouble = fmt.Sprintf("%s%s: %s", subject, result.Result, result.Detail), true
		message.IsDetail = result.Result != rehearse.Unavailable // A finding has the cause.
	}
	j.say(message)
}

// rehearseChange shares its verdict with the next start's, if the plan would write nothing.
func (e *Engine) rehearseChange(ctx context.Context, node *observe.Node, planned *plan.Plan) store.Rehearsal {
	var inputs deploy.InputsDigest
	if planned.Done() {
		inputs = planned.NextStart(node).Inputs
	}
	if stored := node.State.NextStart; inputs != "" && stored.Inputs == inputs && stored.Result != rehearse.Unavailable {
		return stored
	}
	result := e.rehearseFiles(ctx, node.Machine, planned.After, planned.Pending)
	if inputs != "" && ctx.Err() == nil {
		result.Inputs = inputs
		node.State.NextStart = result
	}
	return result
}

func (e *Engine) rehearseFiles(ctx context.Context, node observe.Machine, files *rke2.Snapshot, edits pending.Edits) store.Rehearsal {
	e.await("rehearsing on the node's own binaries", "")
	result := e.Rehearse(ctx, files, edits.Loaded)
	// No rollback could restore such a file, so it must not be taken for a fault of the rehearsal's.
	if path := changedWithNoCopy(node, edits, rke2.Program(result.Component)); result.Cause == rehearse.LiveFlagsFail && path != "" {
		result.Result, result.Cause, result.Place = rehearse.Failed, "", cmp.Or(result.Place, finding.In(path))
		result.Detail = fmt.Sprintf("%s has changed since RKE2 started, and %s", path, result.Detail)
	}
	result.Detail = finding.Clip(node.Redact(result.Detail), store.LongestText)
	for i, effect := range result.Effects {
		result.Effects[i].What = node.Redact(effect.What)
	}
	return result
}

// changedWithNoCopy returns a file that a component did not start on, and of which the steward has no earlier content, or "".
func changedWithNoCopy(node observe.Machine, edited pending.Edits, component rke2.Program) string {
	for _, file := range edited.Loaded.NamedFiles().ReadBy(component) {
		hasNoCopy := file.Kind != rke2.Settings || slices.Contains(edited.Unknown, file.Path)
		if hasNoCopy && (!node.UntouchedSinceStart(file.Path) || !node.Files.Exists(file.Path)) {
			return file.Path
		}
	}
	return ""
}

// rehearseLiveFlags ends the warning about a rehearsal that could not run, once one can.
func (j *job) rehearseLiveFlags(ctx context.Context, found *status.Assessment) error {
	j.lastRehearsal = new(j.uptime())
	loaded := found.Plan.Pending.Loaded
	result := j.Rehearse(ctx, loaded, loaded)
	if result.Result != rehearse.Unavailable {
		result = store.Rehearsal{} // no change has passed one yet
	}
	result.Detail = finding.Clip(found.Node.Redact(result.Detail), store.LongestText)
	found.Node.State.Rehearsal = result
	return ctx.Err()
}

func (e *Engine) sinceRehearsal() time.Duration {
	if e.lastRehearsal == nil {
		return math.MaxInt64
	}
	return e.uptime() - *e.lastRehearsal
}

// noteRehearsal adds findings for the last rehearsal, if it could not run, or if it has found a fault in these very inputs.
func noteRehearsal(found *status.Assessment, request plan.Request) {
	node, planned := found.Node, found.Plan
	last := node.State.Rehearsal
	planned.Findings = slices.DeleteFunc(planned.Findings, isOfRehearsal)
	isOfPlan := last.Inputs == planned.RehearsalInputs && planned.IsRehearsed()
	if !isOfPlan {
		last.Rules = nil
	}
	if last.Result == rehearse.Unavailable || isOfPlan {
		planned.Add(node, request, rehearsalFindings(node.Asked, planned, last))
	}
}

// isOfRehearsal reports whether a new rehearsal outdates a finding.
func isOfRehearsal(found finding.Finding) bool {
	return found.Code == finding.RehearsalUnavailable || found.Subject.Kind == finding.OfTwin || found.Subject.Kind == finding.OfRule
}

func rehearsalFindings(node observe.Asked, planned *plan.Plan, result store.Rehearsal) finding.List {
	if result.OfRules {
		return ruleFindings(result.Rules)
	}
	return append(componentFindings(node, planned, result), ruleFindings(result.Rules)...)
}

func componentFindings(node observe.Asked, planned *plan.Plan, result store.Rehearsal) finding.List {
	switch result.Result {
	case rehearse.Unavailable:
		return finding.List{unavailableFinding(result)}
	case rehearse.Failed:
		return finding.List{failedFinding(node, planned, result)}
	case rehearse.Harmful:
		return effectFindings(planned, planned.OriginOfItem(node, result.Place), result.Effects)
	}
	return nil
}

// effectFindings leaves out a loss of protection that the plan names already, which has an acceptance of its own.
func effectFindings(planned *plan.Plan, place finding.Place, effects []store.Effect) finding.List {
	var stops, opens []string
	for _, effect := range effects {
		isKnown := slices.ContainsFunc(planned.Protection, func(change protection.Change) bool {
			isOfFlag := change.Setting == finding.FlagOf(rke2.KubeAPIServer, effect.Flag)
			isOfPlugin := change.Setting == finding.OfPlugin.Named(effect.Plugin)
			return change.IsLoss() && (isOfFlag || isOfPlugin)
		})
		switch {
		case isKnown:
		case effect.Opens:
			opens = append(opens, effect.What)
		default:
			stops = append(stops, effect.What)
		}
	}

	var found finding.List
	add := func(code finding.Code, effects []string, consequence string) {
		if len(effects) > 0 {
			found.Add(code.At(place, "with the new config, %s", finding.Some(effects)).
				About(finding.Subject{Kind: finding.OfTwin}).So("%s", consequence).Do("take the setting back, or rehearse it again with `apply --retry`"))
		}
	}
	add(finding.ClusterAtRisk, stops, "A twin of this node's control plane has shown that. With the config in force it all works.")
	add(finding.ProtectionLost, opens, "A twin of this node's control plane has shown that. With the config in force it is refused.")
	return found
}

func failedFinding(node observe.Asked, planned *plan.Plan, result store.Rehearsal) finding.Finding {
	place := planned.OriginOfItem(node, result.Place)
	if result.OnTwin {
		return finding.RehearsalFailed.At(place, "with the new config, %s", result.Detail).
			So("A twin of this node's control plane has shown that. The running one was not touched.").
			Do("take the setting back; `apply --retry` rehearses again")
	}
	component := cmp.Or(result.Component, string(rke2.KubeAPIServer)) // earlier releases rehearsed no other
	refused := finding.RehearsalFailed.At(place, "the node's own %s refuses the new config: %s", component, result.Detail).
		So("It would exit at start. The running one was not touched.").Do("correct the setting that the error names; `apply --retry` rehearses again")
	if missing := missingFile.FindStringSubmatch(result.Detail); missing != nil && planned.After.Files.Exists(missing[1]) {
		return refused.So("The file is on the node, and the pod cannot see it. The running one was not touched.").
			Do("mount it into the pod with %s-extra-mount", component)
	}
	return refused
}

var missingFile = regexp.MustCompile(`(?:open|stat) (/\S+): no such file or directory`)

var rehearsalFixes = map[store.Obstacle]string{
	rehearse.NoProcess:     "bring that component back",
	rehearse.ProcessHidden: "run as root, and keep CAP_SYS_PTRACE in the steward's unit",
	rehearse.OtherRelease:  "finish the upgrade of RKE2",
	rehearse.NoSandbox:     "fix the cause that is named",
	rehearse.SELinux:       "look for a denial with `ausearch -m avc -ts recent`, and check that /run is not mounted noexec",
	rehearse.LiveFlagsFail: "correct what the error names, since RKE2's next start may fail on it too",
	rehearse.LowMemory:     "free some memory",
	rehearse.TwinStalls:    "wait until the node is less busy",
	rehearse.NoTwin:        "try them on a server that runs etcd too",
}

func unavailableFinding(result store.Rehearsal) finding.Finding {
	fix := cmp.Or(rehearsalFixes[result.Cause], rehearsalFixes[rehearse.NoSandbox]) // earlier releases stored no cause
	nextTry := "`rke2-steward check` shows whether it can run now, and the daemon tries again within an hour"
	if result.Cause == rehearse.LowMemory || result.Cause == rehearse.TwinStalls {
		nextTry = "`rke2-steward plan` tries again while there is a change to rehearse, and this warning ends within an hour"
	}
	return finding.RehearsalUnavailable.At(finding.Place{}, "the last rehearsal on this node could not run: %s", result.Detail).
		So("A fault in a change may be found only after the restart, and is then rolled back.").
		Do("%s; %s", fix, nextTry)
}
