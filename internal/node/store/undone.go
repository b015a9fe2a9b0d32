package store

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// A rollback marks the deployments that it leaves and passes over, so that the next one goes further back, and not forward again.

// GoBack is Promote for a rollback.
func (s *State) GoBack(next deploy.Deployment) {
	left, goal := s.Current, s.indexOfEarlier(next)
	undoesRollback := goal >= 0 && s.IsUndone(s.Earlier[goal]) && s.HeldFor(PersonWentBack)
	if left.Is(next) || undoesRollback {
		s.Promote(next)
		return
	}
	s.PassOver(next)
	// A goal that had to be rendered again takes the place of its entry, which would otherwise be the next goal too.
	if goal >= 0 && !next.Widened {
		s.Earlier = slices.Delete(s.Earlier, goal, goal+1)
	}
	s.Promote(next)
	for i, earlier := range s.Earlier {
		isOfPolicyLeft := earlier.Policy == left.Policy && left.Policy != next.Policy
		if earlier.Is(left) || isOfPolicyLeft {
			s.Earlier[i].markUndone()
		}
	}
}

// PassOver marks the earlier deployments that are newer than the one that the node goes back to.
func (s *State) PassOver(next deploy.Deployment) {
	passed := s.indexOfEarlier(next)
	if passed < 0 && isBare(next) {
		passed = len(s.Earlier)
	}
	if passed < 0 || s.Current.Is(next) {
		return
	}
	for i := range passed {
		s.Earlier[i].markUndone()
	}
}

// IsUndone reports whether a person has rolled back from a deployment, or past it. The first release marked none, and left only its hold.
func (s *State) IsUndone(earlier Earlier) bool {
	isHeld := s.HeldFor(PersonWentBack) && s.Held.Policy != "" && s.Held.Policy == earlier.Policy
	return earlier.Undone || isHeld && earlier.Policy != s.Current.Policy
}

// indexOfEarlier finds a deployment among the earlier ones, or else the newest of its policy. It is -1 if there is neither.
func (s *State) indexOfEarlier(deployment deploy.Deployment) int {
	if i := slices.IndexFunc(s.Earlier, func(earlier Earlier) bool { return earlier.Is(deployment) }); i >= 0 {
		return i
	}
	return slices.IndexFunc(s.Earlier, func(earlier Earlier) bool { return earlier.Policy == deployment.Policy })
}

// markUndone spares the node without the steward, which is always a way back.
func (e *Earlier) markUndone() { e.Undone = !isBare(e.Deployment) }

func isBare(deployment deploy.Deployment) bool {
	return deployment.Policy == "" && deployment.Revision == ""
}
