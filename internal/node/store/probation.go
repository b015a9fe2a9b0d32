package store

import "time"

// ProbationLength outlasts the four minutes for which the kubelet's probes let a new container start.
const ProbationLength = 5 * time.Minute

// Probation is the time after a proof in which a component that exits still counts against the change.
type Probation struct {
	Until time.Time `json:"until"`
	// Kind and By are those of the change.
	Kind Kind  `json:"kind"`
	By   Actor `json:"by"`
	// Failure is why the daemon is to undo the change. It stays after Until, for as long as the rollback waits for its turn.
	Failure string `json:"failure,omitempty"`
}

// Probation is that of the last change, or the zero value.
func (s *State) Probation() Probation {
	if s.Last == nil {
		return Probation{}
	}
	return s.Last.Probation
}

// Lasts reports whether the change is still being watched.
func (p Probation) Lasts(now time.Time) bool {
	return !p.HasFailed() && endsWithin(ProbationLength, p.Until, now)
}

// HasFailed reports whether the change is yet to be undone.
func (p Probation) HasFailed() bool { return p.Failure != "" }

// EndProbation lets the last change stand, as far as the daemon is concerned.
func (s *State) EndProbation() {
	if s.Last != nil {
		s.Last.Probation = Probation{}
	}
}

// ForgiveProbation calls off a rollback that is still to come. A probation that has not failed goes on.
func (s *State) ForgiveProbation() {
	if s.Probation().HasFailed() {
		s.EndProbation()
	}
}
