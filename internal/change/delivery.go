package change

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// A file reaches a node in two requests. Until it is installed, the daemon's intent is its routine, so that
// a request for another file lends the node's own file no person's word.
//
//	plan ──> JudgeParcel ──> ready, with a ticket
//	deliver, with that ticket ──> InstallParcel: records the way back ──> InstallParcel: writes the file ──> an apply like any other

// receive reads the open request's parcel. It outlasts a restart of an API server, and a new Role that is not in effect yet.
func (j *job) receive(ctx context.Context, node *observe.Node) (kube.Parcel, error) {
	const patience = 45 * time.Second
	if j.parcel != nil {
		return *j.parcel, nil
	}
	named := j.intent.Request.Parcel
	if named == nil {
		return kube.Parcel{}, errors.New("the request names no file")
	}
	key, err := node.DeliveryKey()
	if err != nil {
		return kube.Parcel{}, err
	}
	for deadline := j.uptime() + patience; ; {
		parcel, err := j.cluster.Receive(ctx, *named, key)
		if err == nil {
			j.parcel = &parcel
		}
		if err == nil || errors.Is(err, kube.ErrOtherParcel) || ctx.Err() != nil || j.uptime() > deadline {
			return parcel, err
		}
		j.pulse()
		j.Observer.Clock.Sleep(ctx, time.Second)
	}
}

// decline ends the open request, unless the error is only that the daemon is stopping.
func (j *job) decline(ctx context.Context, facts gathered, why error) error {
	if ctx.Err() == nil {
		j.reply(facts, store.RequestDeclined, why.Error())
	}
	return ctx.Err()
}

// judgeParcel checks and rehearses a file as `plan -f` does, and replies.
func (j *job) judgeParcel(ctx context.Context, facts gathered) error {
	node, request := facts.Node, *j.intent.Request
	parcel, err := j.receive(ctx, node)
	if err != nil {
		return j.decline(ctx, facts, err)
	}
	if err := obstacleToFile(node, request, parcel); err != nil {
		return j.decline(ctx, facts, err)
	}
	found, err := j.Plan(ctx, request.Actor(), &observe.Draft{Name: parcel.Name, Data: parcel.Data})
	if err == nil {
		err = refusalOf(found, request)
	}
	if err != nil || ctx.Err() != nil {
		return j.decline(ctx, facts, err)
	}

	planned, outlook := found.Plan, outlookOf(found)
	if isForeign(node, parcel) {
		outlook.Notes = append(outlook.Notes, "its own "+policy.Path+" is overwritten, and a copy is kept")
	}
	outlook.Ticket = store.Ticket(rand.Text())
	objections := Objections{Findings: planned.Findings.With(finding.Error), Accepted: planned.Acceptance().Codes}
	taken := node.State.Request
	taken.Judged = &store.Judgement{
		Ticket:  outlook.Ticket,
		Content: planned.Content,
		File:    node.PolicyFile(),
		Risks:   objections.Risks(),
		Losses:  planned.Losses(),
	}
	taken.Reply.Outlook = &outlook
	if planned.IsRehearsed() {
		node.State.Rehearsal = found.Node.State.Rehearsal // The change need not be rehearsed again.
	}
	j.reply(facts, store.RequestReady, "it would install "+parcel.Name)
	return nil
}

// isForeign reports whether the node's file is one that the person who delivers may not have seen.
func isForeign(node *observe.Node, parcel kube.Parcel) bool {
	present := node.PolicyFile()
	isSeen := present == "" || present == parcel.Replaces || present == store.DigestOfFile(parcel.Data)
	return !isSeen && node.Delivered() == nil
}

// obstacleToFile is why the node must not take a file, whatever that says.
func obstacleToFile(node *observe.Node, request store.Request, parcel kube.Parcel) error {
	file := node.Files.Read(policy.Path)
	held := node.State.Held
	switch {
	case file.Err != nil && (!file.Missing() || file.Symlink):
		return fmt.Errorf("%s cannot be read: %w", policy.Path, file.Err)
	case node.WritableByOthers(policy.Path) != "":
		return fmt.Errorf("others than root may write %s, so no policy is used there", node.WritableByOthers(policy.Path))
	case isForeign(node, parcel) && !request.Overwrite:
		const message = "its %s was saved on that node alone, on %s, as by an edit or `apply -f`; carry that over, or replace it with --overwrite"
		return fmt.Errorf(message, policy.Path, file.Modified.Format("2006-01-02 15:04 MST"))
	case held != nil && held.Policy == request.Policy && !request.Retry:
		return fmt.Errorf("this policy is held there: %s; `apply` tries it again with --retry", held.Reason)
	}
	return node.FS.CheckWritable(policy.Path)
}

// installParcel is done twice. The way back must be on the disk before the file is replaced.
func (j *job) installParcel(ctx context.Context, facts gathered) error {
	node, taken := facts.Node, facts.State.Request
	if taken.Judged == nil {
		return j.decline(ctx, facts, errors.New("the request does not follow this node's own check of the file, and may be an old one"))
	}
	parcel, err := j.receive(ctx, node)
	if err == nil {
		err = j.confirmJudgement(ctx, node, parcel)
	}
	if err != nil {
		return j.decline(ctx, facts, err)
	}

	isThere := node.PolicyFile() == store.DigestOfFile(parcel.Data)
	isRecorded := node.State.Deliveries.By(taken.ID) != nil || isThere && node.Delivered() != nil
	switch {
	case !isRecorded:
		err = j.recordDelivery(node, parcel)
	case node.State.Unsaved != "":
		err = errors.New("the steward's state is not on the disk: " + node.State.Unsaved)
	default:
		err = j.replacePolicy(node, parcel.Data)
	}
	if err != nil {
		return j.decline(ctx, facts, err)
	}
	if isRecorded {
		j.say(Message{Name: "install", Detail: parcel.Name + " is now " + policy.Path})
		if own := node.State.Deliveries.By(taken.ID); own != nil {
			own.IsPending = false
		}
		node.State.RetryOnRequest(taken.Request)
		taken.GoOnAsApply()
	}
	return nil
}

// confirmJudgement fails unless the node is as it was when it judged the file.
func (j *job) confirmJudgement(ctx context.Context, node *observe.Node, parcel kube.Parcel) error {
	judged := node.State.Request.Judged
	present := node.PolicyFile()
	isExpected := present == judged.File || present == store.DigestOfFile(parcel.Data)
	if !isExpected || node.FS.BeingWritten(policy.Path) {
		return errors.New(policy.Path + " has changed there since the file was checked")
	}
	withDraft, err := j.Observer.Files(ctx, &observe.Draft{Name: parcel.Name, Data: parcel.Data})
	if err != nil {
		return err
	}
	if plan.Make(withDraft, plan.ForCheck(withDraft)).Content != judged.Content {
		return errors.New("RKE2's config has changed there since the file was checked")
	}
	return nil
}

func (j *job) recordDelivery(node *observe.Node, parcel kube.Parcel) error {
	state, request := node.State, node.State.Request
	present := node.Files.Read(policy.Path).Data
	if isForeign(node, parcel) {
		where, err := j.Observer.Store().Keep(map[string][]byte{policy.Path: present}, node.Now)
		if err != nil {
			return err
		}
		j.say(Message{Name: "install", Detail: "the file that is overwritten is kept in " + where, Trouble: true})
	}
	delivery := store.Delivery{Request: request.ID, Made: request.Made, Policy: request.Policy, File: store.DigestOfFile(parcel.Data), Restart: state.Restart}
	runsPolicy := node.PolicyDigest() == request.Policy && state.Current.Policy == request.Policy
	delivery.IsRewording = runsPolicy && node.PolicyFile() != delivery.File
	return j.Observer.Store().Record(state, delivery, present)
}

// replacePolicy fails if the file has changed since it was read. It takes nil to remove the file.
func (j *job) replacePolicy(node *observe.Node, data []byte) error {
	present := node.Files.Read(policy.Path).Data
	if hostfs.Same(present, data) {
		return nil
	}
	return j.Observer.FS.Apply(hostfs.Edit{Path: policy.Path, Before: present, After: data})
}

// takeFileBack ends a rollback from a file that was delivered. It can be done twice. It returns what it has done, or "".
func (j *job) takeFileBack(node *observe.Node) (done string, err error) {
	state := node.State
	delivery := state.Deliveries.By(state.Request.TakesBack)
	if delivery == nil {
		return "", nil
	}
	if present := node.PolicyFile(); present != delivery.File && present != delivery.Replaced {
		return "", errors.New("someone has changed it in the meantime")
	}
	earlier, err := j.Observer.Store().Replaced(*delivery)
	if err == nil {
		err = j.replacePolicy(node, earlier)
	}
	if err != nil {
		return "", err
	}

	state.Restart, state.Restored = delivery.Restart, delivery.Replaced
	changedFile := delivery.Replaced != delivery.File
	state.Deliveries = state.Deliveries.Before(delivery.Request)
	state.LiftHold()
	// The earlier file may have been held, and a rollback must start nothing.
	if restored, _ := policy.Decode(policy.Path, earlier); restored != nil && restored.Digest() != state.Current.Policy {
		state.HoldBack(restored.Digest())
	}
	switch {
	case earlier == nil:
		return "the delivered file is removed", nil
	case !changedFile:
		return "", nil
	}
	return "the file before the delivery is back", nil
}
