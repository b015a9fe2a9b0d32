package store

import (
	"cmp"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Only this file writes State.Held and State.Failure, apart from the migration of format 1.
//
//	free ── EndChange ───────────> failed ────────── Retry, LiftHold, ForgetFailure ────> free
//	free ── EndChange, HoldBack ─> rolled-back ───── Retry, LiftHold, RetryRolledBack ──> free
//	free ── EndChange, Release ──> released ──────── Retry ─────────────────────────────> free
//	free ── ReleaseAsIs ─────────> released-as-is ── Retry ─────────────────────────────> free
//
// A new hold takes the place of any other, except that a policy that fails leaves the hold of another policy.
// The Failure comes with the hold "failed", or with NoteFailure or FailProbation, and outlives LiftHold.

// Hold keeps the daemon from applying a policy.
type Hold struct {
	Cause  HoldCause           `json:"cause"`
	Policy deploy.PolicyDigest `json:"policy"`
	Reason string              `json:"reason"`
}

// HoldCause is what led to a hold.
type HoldCause string

// The causes. The first two hold one policy, and the others every policy until a person applies one.
const (
	PolicyFailed   HoldCause = "failed"
	PersonWentBack HoldCause = "rolled-back"
	NodeReleased   HoldCause = "released"
	// NodeReleasedAsIs also says that the cluster's objects are no longer the steward's concern.
	NodeReleasedAsIs HoldCause = "released-as-is"
)

// Failure is the last policy that failed on the node.
type Failure struct {
	Policy deploy.PolicyDigest `json:"policy"`
	Reason string              `json:"reason"`
	// OfObjects says that the policy's objects were to blame, and have been taken back.
	OfObjects bool `json:"ofObjects,omitempty"`
}

// HeldFor reports whether there is a hold with this cause.
func (s *State) HeldFor(cause HoldCause) bool { return s.Held != nil && s.Held.Cause == cause }

// Released reports whether the operator has had the steward let go of the node.
func (s *State) Released() bool { return s.HeldFor(NodeReleased) || s.HeldFor(NodeReleasedAsIs) }

// HasFailed reports whether this is the last policy that failed on the node, and nobody has asked for another try.
func (s *State) HasFailed(policy deploy.PolicyDigest) bool {
	return s.Failure != nil && s.Failure.Policy == policy
}

// EndChange keeps the daemon from trying again what a change has just left.
func (s *State) EndChange(record Record) {
	wentBack := record.Kind == Rollback && !record.Undoing() && !record.To.Is(record.From)
	switch {
	case record.Kind == Release && record.Undoing():
	case record.Kind == Release:
		s.Release()
	case wentBack || record.Aborted:
		s.HoldBack(record.policyLeft())
	case record.isPolicysFault():
		// When a change fails in probation, the file may have a later policy, which must not be set free.
		holdsOtherPolicy := s.Held != nil && s.Held.Policy != record.policyLeft()
		if !holdsOtherPolicy {
			s.Held = &Hold{Cause: PolicyFailed, Policy: record.policyLeft(), Reason: record.Failure}
		}
		s.NoteFailure(record)
	case !record.GoingBack() && s.Held == nil && s.HasFailed(record.To.Policy):
		s.Failure = nil
	}
}

// NoteFailure records that a change has failed, if its policy is to blame.
func (s *State) NoteFailure(record Record) {
	if record.isPolicysFault() && record.policyLeft() != "" {
		s.Failure = &Failure{Policy: record.policyLeft(), Reason: record.Failure, OfObjects: record.WritesObjects}
	}
}

// FailProbation records that the last change is to be undone. The hold comes when that has been done.
func (s *State) FailProbation(reason string) {
	s.Last.Probation.Failure = reason
	if s.Last.TakesPolicyBack() {
		s.Failure = &Failure{Policy: s.Current.Policy, Reason: reason}
	}
}

// HoldBack holds a policy that a person has rolled back from.
func (s *State) HoldBack(policy deploy.PolicyDigest) {
	s.Held = &Hold{Cause: PersonWentBack, Policy: policy, Reason: "rolled back on request"}
}

// Release holds every policy, until a person applies one.
func (s *State) Release() {
	s.Held = &Hold{Cause: NodeReleased, Reason: "this node has been released; `rke2-steward apply` puts the policy back"}
	s.Failure = nil
	s.Deliveries = nil
	s.EndProbation()
}

// ReleaseAsIs is Release for a node that keeps what is in force.
func (s *State) ReleaseAsIs() {
	s.Release()
	s.Held.Cause = NodeReleasedAsIs
}

// LiftHold is for a policy that has changed. The failure stays, and so its halt on the other servers does too.
func (s *State) LiftHold() { s.Held = nil }

// Retry is a person's word on this node that a policy is to be tried, whatever holds it.
func (s *State) Retry(policy deploy.PolicyDigest) {
	s.Held = nil
	s.ForgiveProbation()
	if s.HasFailed(policy) {
		s.Failure = nil
	}
}

// RetryRolledBack is a retry that the cluster asks for. It ends only the hold of a person's rollback.
func (s *State) RetryRolledBack() {
	if s.HeldFor(PersonWentBack) {
		s.Held = nil
	}
}

// RetryOnRequest is for a request that applies the node's policy. The command has asked for the retry of a policy
// that failed, once for all. To do so here would lift a halt that has come since.
func (s *State) RetryOnRequest(request Request) {
	if request.Retry {
		s.ForgetTries()
		s.RetryRolledBack()
	}
}

// ForgetFailure is a retry, on another node, of the policy that failed here.
func (s *State) ForgetFailure() {
	if s.HeldFor(PolicyFailed) && s.HasFailed(s.Held.Policy) {
		s.Held = nil
	}
	s.Failure = nil
}

func (r Record) policyLeft() deploy.PolicyDigest { return cmp.Or(r.Asked, r.From.Policy) }

func (r Record) isPolicysFault() bool {
	loadedPolicy := r.Kind == Apply || r.Kind == Restart
	// If the node failed in the same way without the policy, the policy is tried again once the node is well.
	failedWithoutItToo := r.By == FirstStart && r.RollbackError == r.Failure
	// Edits that a person's `restart` failed on have been set aside, and the policy had no part in it.
	broughtRules := r.NoRestart && !r.To.HasRulesOf(r.From)
	onlyLoadedEdits := r.To.Is(r.From) && r.By != Daemon && !broughtRules
	return r.Undoing() && !r.Aborted && loadedPolicy && !failedWithoutItToo && !r.Cleared && !onlyLoadedEdits
}
