package change

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/cluster/rollout"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// A request of the cluster's is a person's command that the daemon carries out. It is taken into the state, gives the daemon
// its intent for as many passes as it needs, and is ended with a reply. How far it has got is read from the journal and the
// history, so that a daemon that is killed neither loses it nor acts on it twice.

// daemonsJob returns the rollback after a failed probation; or the job of the open request, as far as that has got; or else the daemon's routine.
func (e *Engine) daemonsJob() (*job, error) {
	state, err := e.Observer.Store().Outline()
	if err != nil {
		return nil, err
	}
	if state.Probation().HasFailed() {
		return e.newJob(afterFailedProbation()), nil
	}
	open := state.OpenRequest()
	if open == nil {
		return e.newJob(Routine()), nil
	}
	if open.HasParcel() {
		routine := Routine()
		routine.Request = new(open.Request)
		return e.newJob(routine), nil
	}
	j := e.newJob(Intent{
		Ask:      store.Ask{Kind: open.Kind, By: open.Actor(), Accept: open.AcceptsPolicy()},
		Keep:     open.Keep,
		Request:  &open.Request,
		Patience: open.Expires.Sub(e.Observer.Clock.Now()),
	})
	j.progress.Shown = open.Shown
	if len(state.ChangesFor(open.Request)) > 0 {
		j.progress.Stage = Begun
	} else if journal := state.Journal; journal != nil && journal.By == open.Actor() {
		j.progress.Stage, j.progress.Change = Begun, *journal
	}
	return j, nil
}

func isSetback(event store.Event) bool {
	return event.Outcome == store.RolledBack || event.Outcome == store.Failed
}

// mismatchWith is why the node's own files are not what the person has asked for or accepted, or "".
func mismatchWith(request store.Request, node *observe.Node, planned *plan.Plan) string {
	loadsFile := request.Kind == store.Apply || request.Kind == store.Restart && planned.To.Policy != planned.From.Policy
	// A node whose file is gone keeps the policy that is in force.
	if own := cmp.Or(node.PolicyDigest(), planned.From.Policy); loadsFile && own != "" && own != request.Policy {
		return fmt.Sprintf("this node has policy %s, which is not that of %s; copy the file here", own, request.Server)
	}
	isAcceptance := request.AcceptsPolicy()
	loadsEdits := request.Kind == store.Restart || request.Kind == store.Release && !request.Keep
	if !isAcceptance && !loadsEdits {
		return ""
	}
	if risk := planned.OwnRisk(node); risk != "" {
		return fmt.Sprintf("a request from another node covers only the policy, and %s; run `rke2-steward %s` on this node", risk, ownCommand(request))
	}
	if code := planned.AcceptedBeyond(request.Risks); isAcceptance && code != "" {
		return fmt.Sprintf("here the policy also needs --accept for %s, which was not shown on %s; run `rke2-steward apply --accept` on this node", code, request.Server)
	}
	if loss := planned.LossBeyond(request.Losses); loss != "" {
		return fmt.Sprintf("here protection would be lost that was not shown on %s (%s); run `rke2-steward %s --accept` on this node", request.Server, loss, request.Kind)
	}
	return ""
}

func ownCommand(request store.Request) string {
	if request.Kind == store.Apply {
		return "apply --accept"
	}
	return string(request.Kind)
}

func (j *job) takeRequest(node *observe.Node) {
	request, state := *rollout.NewRequest(node), node.State
	if request.Kind == store.Apply && request.Policy == node.PolicyDigest() && request.Lasts(node.Now) {
		state.RetryOnRequest(request)
	}
	state.Take(request, plan.Make(node, plan.ForCheck(node)).Content)
	mayWriteFile := node.Cluster.Self.IsAskedByRoot && !j.RefusesFiles
	if delivery := node.Delivered(); delivery != nil && request.Undoes(*delivery) && mayWriteFile {
		state.Request.TakesBack = delivery.Request
	}
	j.say(Message{Name: "request", Detail: fmt.Sprintf("%s is asked for by %s", request.Kind, request.Actor())})
}

// stayBack ends a rollback on a node that has nothing to undo. The policy that the others leave must not start here afterwards.
func (j *job) stayBack(facts gathered) {
	request, state, file := j.intent.Request, facts.State, facts.Node.PolicyDigest()
	isBeingLeft := request.Revision != "" || file == request.Policy && !state.OnlyTakesWordsBack()
	reason := "it does not run that policy"
	if request.Revision != "" {
		reason = "it is there already"
	}
	if state.Current.Policy == "" {
		reason = "it runs no policy"
	}
	if state.OnlyTakesWordsBack() && state.Current.Policy == request.Policy {
		reason = "it ran this policy before the delivery"
	}
	if isBeingLeft && file != "" && file != state.Current.Policy && state.Held == nil {
		state.HoldBack(file)
		if state.Request.TakesBack == "" {
			reason += fmt.Sprintf(", and will not apply policy %s", file)
		}
	}
	if facts.Status.State == status.Broken {
		j.reply(facts, store.RequestDeclined, fmt.Sprintf("%s; but it is %s; run `rke2-steward rollback` on this node", reason, facts.Status.Line()))
		return
	}
	j.replyAfterFile(facts, store.RequestUnchanged, reason)
}

// replyAfterFile is for a request that has got what it asked for. That of a rollback may still have a file to take back.
func (j *job) replyAfterFile(facts gathered, result store.RequestResult, reason string) {
	switch done, err := j.takeFileBack(facts.Node); {
	case err != nil:
		j.reply(facts, store.RequestDeclined, fmt.Sprintf("%s; but the delivered file stays: %v", reason, err))
	case done != "":
		j.reply(facts, store.RequestDone, reason+"; "+done)
	default:
		j.reply(facts, result, reason)
	}
}

// endRequest replies by what has been done. The obstacle is why nothing more is, if there was one.
func (j *job) endRequest(facts gathered, obstacle string) {
	state := facts.State
	changes := state.ChangesFor(state.Request.Request)
	if i := slices.IndexFunc(changes, isSetback); i >= 0 {
		j.reply(facts, store.RequestFailed, describeSetback(changes[i]))
		return
	}
	switch {
	case len(changes) > 0 && !state.Current.Widened:
		j.replyAfterFile(facts, store.RequestDone, describeSuccess(changes[len(changes)-1]))
	case len(changes) > 0:
		j.reply(facts, store.RequestDeclined, "the second of its two restarts is still to come: "+cmp.Or(obstacle, facts.Status.Line()))
	case state.Request.Kind == store.Release && state.Released():
		j.reply(facts, store.RequestDone, "released")
	case obstacle != "":
		j.reply(facts, store.RequestDeclined, obstacle)
	case facts.HasNothingToLoad:
		j.reply(facts, store.RequestUnchanged, "it has nothing to load")
	case facts.isAlreadyApplied() && state.Deliveries.By(state.Request.ID) != nil:
		j.reply(facts, store.RequestDone, "it has the file, and "+describeInForce(state.Current))
	case facts.isAlreadyApplied():
		j.reply(facts, store.RequestUnchanged, describeInForce(state.Current))
	default:
		j.reply(facts, store.RequestDeclined, facts.Status.Line())
	}
}

// isAlreadyApplied reports whether an apply has found nothing to do, and for no bad reason.
func (f Facts) isAlreadyApplied() bool {
	isWell := slices.Contains([]status.State{status.Live, status.NoPolicy, status.Waiting}, f.Status.State)
	return f.State.Request.Kind == store.Apply && isWell && !f.Plan.Changes
}

// describeSuccess follows the word "done".
func describeSuccess(event store.Event) string {
	if event.Kind != store.Apply && event.Kind != store.Rollback {
		return status.Describe(event)
	}
	text := deploy.NameOf(event.Policy, event.Revision) + " is " + event.OutcomeInWords()
	if event.Detail != "" {
		text += ": " + event.Detail
	}
	return text
}

// describeSetback follows the word "failed".
func describeSetback(event store.Event) string {
	if event.Outcome == store.RolledBack {
		return "it was rolled back: " + event.Detail
	}
	return status.Describe(event)
}

func describeInForce(current deploy.Deployment) string {
	if current.Policy == "" {
		return "it has no policy"
	}
	return fmt.Sprintf("policy %s is in force already", current.Policy)
}

// reply ends the open request. The history has a line for every request, also for one that has changed nothing.
func (j *job) reply(facts gathered, result store.RequestResult, reason string) {
	node, state := facts.Node, facts.State
	request := state.Request
	reason = rollout.ClipReason(node.Secrets.Scrub(reason))
	request.Reply.Result, request.Reply.Reason = result, reason
	if request.Accept && !request.HasParcel() {
		state.Accepted = store.Acceptance{} // It must not outlive the request.
	}
	isTrouble := result == store.RequestDeclined || result == store.RequestFailed
	j.say(Message{Name: "request", Detail: fmt.Sprintf("%s: %s", result, reason), Trouble: isTrouble})

	event := store.Event{
		Time:     node.Now,
		Kind:     request.Kind,
		By:       request.Actor(),
		Policy:   state.Current.Policy,
		Revision: state.Current.Revision,
		Detail:   reason,
	}
	changedOnlyFile := result == store.RequestDone && len(state.ChangesFor(request.Request)) == 0
	switch {
	case result == store.RequestUnchanged || changedOnlyFile:
		event.Outcome = store.Unchanged
		state.Log(event)
	case result == store.RequestDeclined:
		event.Outcome = store.Declined
		state.Log(event)
	}
}
