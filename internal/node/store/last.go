package store

// LastChange is what a broken node goes back from. It is also what `rollback --last` undoes, unless it has been followed.
type LastChange struct {
	// OfPolicy says that it brought another deployment, and OfRevision that this had another revision.
	OfPolicy   bool `json:"ofPolicy,omitempty"`
	OfRevision bool `json:"ofRevision,omitempty"`
	// Files are those of the operator's that it loaded edits of, as they were before.
	Files map[string]Input `json:"files,omitempty"`
	// IsFollowed says that the policy has changed since, and the revision has not. `rollback --last` then undoes that later change.
	IsFollowed bool `json:"followed,omitempty"`
	// IsOvertaken says that something has been undone since the newest change. `rollback --last` works once, and so refuses.
	IsOvertaken bool      `json:"overtaken,omitempty"`
	Probation   Probation `json:"probation,omitzero"`
}

// TakesPolicyBack reports whether going back from the change also undoes the policy in force.
func (l *LastChange) TakesPolicyBack() bool {
	broughtPolicyInForce := l.OfPolicy && !l.IsFollowed
	return l.OfRevision || broughtPolicyInForce
}

// IsOnlyEdit reports whether going back from the change restores files of the operator's, and keeps the policy.
func (l *LastChange) IsOnlyEdit() bool {
	hasEdits := l != nil && len(l.Files) > 0
	return hasEdits && !l.TakesPolicyBack()
}

// FollowLastChange is for a change of the policy that gives RKE2 nothing new to load.
// That cannot make a component exit, so the change before it stays on record, and on probation.
func (s *State) FollowLastChange(kind Kind) {
	if s.Last == nil {
		s.Last = &LastChange{} // It holds only what `rollback --last` needs.
	}
	s.Last.IsFollowed = true
	s.Last.IsOvertaken = kind == Rollback
}
