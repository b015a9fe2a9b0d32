package change

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/nodelock"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// execute does one step. It changes the state in the facts, and leaves the saving to its caller.
// It reports whether the facts still hold, as they do after a step that only adds to them.
func (j *job) execute(ctx context.Context, step Step, facts *gathered) (factsStillHold bool, err error) {
	switch step.Task {
	case ObserveChange:
		j.observeChange(ctx, facts)
		return true, ctx.Err() // what was seen after that is of our own cancellation
	case Assess:
		j.assess(ctx, facts, j.request(facts.Facts))
		if facts.awaitsOwnChange(j.intent) {
			j.tellProtection(facts.Assessment.Plan)
		}
		return true, ctx.Err()
	case AskGatesToGoBack:
		j.askGatesToGoBack(ctx, facts)
		return true, ctx.Err()
	case FindChores:
		j.findClusterChores(ctx, facts)
		facts.HasAllChores = true
		return true, ctx.Err()
	case RememberRKE2:
		facts.State.RKE2Seen = true
		facts.SeesRKE2First = false
		return true, nil
	case RememberRequest:
		j.rememberRequest(*facts)
		return true, nil
	case DoChore:
		factsStillHold, err = j.doChore(ctx, step.Chore, facts)
		return factsStillHold && facts.Seen == nil, err // a change's proof comes after its chores
	}
	return false, j.change(ctx, step, *facts)
}

// change does the steps after which the node has to be observed again.
func (j *job) change(ctx context.Context, step Step, facts gathered) error {
	switch step.Task {
	case AskToUndo:
		return j.askToUndo(ctx, facts)
	case EndHolder:
		return j.endHolder(facts.Holder)
	case ForgetRKE2:
		return j.forgetRKE2()
	case Resume:
		return j.resume(ctx, facts, step.Action)
	case HearRollCall:
		j.progress.Heard = facts.Node.Cluster.Self.RollCall
	case TakeRequest:
		j.takeRequest(facts.Node)
	case EndRequest:
		j.endRequest(facts, step.Reason)
	case JudgeParcel:
		return j.judgeParcel(ctx, facts)
	case InstallParcel:
		return j.installParcel(ctx, facts)
	case Rehearse:
		return j.rehearsePlan(ctx, facts.Assessment)
	case RehearseLiveFlags:
		return j.rehearseLiveFlags(ctx, facts.Assessment)
	case RehearseStart:
		return j.rehearseStart(ctx, facts.Assessment)
	case InstallDraft:
		return j.installDraft()
	case Retry:
		return j.retry(ctx, facts.Node)
	case ForgetFailure:
		facts.State.ForgetFailure()
	case LiftHold:
		facts.State.LiftHold()
	case TakeOnRestart:
		j.takeOnRestart(facts.Assessment)
	case RecordHealth:
		j.recordHealth(ctx, facts)
	case RecordFiles:
		j.recordLoadedFiles(facts)
	case ProveFirstStart:
		j.proveFirstStart(ctx, facts.Assessment)
	case FailProbation:
		j.failProbation(facts)
	case EndProbation:
		j.endProbation(facts.State, step.Reason)
	case HoldPolicy:
		j.holdPolicy(facts.Node.Run)
	case OpenRollback:
		return j.openRollback(ctx, facts, step.Lock)
	case UndoNothing:
		j.beginRollback(facts)
	case StayBack:
		j.beginRollback(facts)
		j.stayBack(facts)
	case StayReleased:
		j.markBegun(facts.Node.Run)
	case LetGo:
		if err := j.giveUpHold(ctx, facts.Node); err != nil {
			return err
		}
		j.markBegun(facts.Node.Run)
		facts.State.Release()
	case ReleaseAsIs:
		return j.releaseAsIs(ctx, facts.Node)
	case OpenChange:
		return j.openChange(ctx, facts, step.Lock)
	case Refuse:
		return errors.New(step.Reason)
	default:
		return fmt.Errorf("the engine has no task %q", step.Task)
	}
	return nil
}

func (j *job) endHolder(holder nodelock.Holder) error {
	j.progress.EndedHolder = true
	if err := j.NodeLock.End(holder); err != nil {
		return fmt.Errorf("cannot end process %d, which is suspended and keeps other steward processes from working: %w", holder.PID, err)
	}
	detail := fmt.Sprintf("process %d was suspended for %s and kept other steward processes from working, so it was ended", holder.PID, holder.Silent.Round(time.Second))
	j.say(Message{Name: "take over", Detail: detail, Trouble: true})
	return nil
}

// forgetRKE2 has only the copies to delete, since the observed state is already what is to be left.
func (j *job) forgetRKE2() error {
	j.say(Message{Name: "forget", Detail: "RKE2 was uninstalled; the steward deletes its revisions, credentials and copies of RKE2's config", Trouble: true})
	return j.Observer.Store().DeleteSaved()
}

func (j *job) installDraft() error {
	draft := j.intent.Draft
	if err := j.Observer.FS.Write(policy.Path, draft.Data); err != nil {
		return err
	}
	j.progress.DraftInstalled, j.progress.Wrote = true, true
	j.say(Message{Name: "install", Detail: draft.Name + " is now " + policy.Path, IsDetail: true})
	return nil
}
