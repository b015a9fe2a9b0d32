package store

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// State is all that the steward remembers of a node.
type State struct {
	Current deploy.Deployment `json:"current,omitzero"`  // what belongs in RKE2's config
	Earlier []Earlier         `json:"earlier,omitempty"` // to go back to, the newest first
	Inputs  Inputs            `json:"inputs,omitzero"`
	Last    *LastChange       `json:"last,omitempty"`
	Journal *Record           `json:"journal,omitempty"`
	Held    *Hold             `json:"held,omitempty"`
	// Failure outlives the hold that came with it, so that the cluster hears of it whatever happens to the policy's file.
	// It ends when someone asks for another try, when that policy goes live here after all, and on release.
	Failure *Failure `json:"failure,omitempty"`
	// Restart is the restart section in force. It governs the change that loosens it, and applies while there is no valid policy.
	Restart *restart.Rules `json:"restart,omitempty"`

	// Spent are the entries under accept that have come with a change. None of them covers a later loss, also after a rollback.
	Spent []deploy.Consent `json:"spent,omitempty"`

	Drift     Drift      `json:"drift,omitzero"`
	Accepted  Acceptance `json:"accepted,omitzero"`
	Rehearsal Rehearsal  `json:"rehearsal,omitzero"`
	Asking    Asking     `json:"asking,omitzero"`
	// NextStart is the rehearsal of the files as they are, which a change of policy is not part of.
	NextStart Rehearsal `json:"nextStart,omitzero"`
	Renewal   Renewal   `json:"renewal,omitzero"`
	// Request is the last one of the cluster's that was taken here. Taken names the earlier ones too.
	Request    *TakenRequest `json:"request,omitempty"`
	Taken      []RequestID   `json:"taken,omitempty"`
	Deliveries Deliveries    `json:"deliveries,omitempty"`
	// Restored is the file that the last rollback of a delivery has put back. That is no newer for having been written then.
	Restored FileDigest `json:"restored,omitempty"`
	// Backoff spaces out changes that were given up before their commit, and Setbacks the chores that failed.
	Backoff  Backoff           `json:"backoff,omitzero"`
	Setbacks map[Chore]Backoff `json:"setbacks,omitempty"`
	// Contests space out the restoring of namespaces that something else keeps changing.
	Contests Contests `json:"contests,omitempty"`
	// Overwritten is set once config.yaml has lost the block, which from then on lives in a drop-in.
	Overwritten bool `json:"overwritten,omitempty"`
	// RKE2Seen is set if RKE2 was installed when a policy was put in place for its first start.
	RKE2Seen bool `json:"rke2Seen,omitempty"`
	// Committed are the revisions that RKE2's config has named, and a backup of it may name still.
	Committed []deploy.Revision `json:"committed,omitempty"`
	// Peers are the other API servers, for when this node's is down.
	Peers []string `json:"peers,omitempty"`

	History []Event `json:"history,omitempty"` // the oldest first
	Totals  Totals  `json:"totals,omitzero"`

	// Unsaved is why the disk does not have this state, which then lasts only until the next boot.
	Unsaved string `json:"unsaved,omitempty"`
}

// Earlier is a deployment that was left. If it has a Part, its Content is only on the disk, and Recall reads it.
type Earlier struct {
	deploy.Deployment
	Part PartName `json:"part,omitempty"`
	// Undone says that a person has rolled back from it, or past it.
	Undone bool `json:"undone,omitempty"`
}

// Inputs are the operator's files as the last healthy start of RKE2 read them.
type Inputs struct {
	Invocation string           `json:"invocation,omitempty"`
	Revision   deploy.Revision  `json:"revision,omitempty"`
	Restarts   int              `json:"restarts,omitempty"` // systemd's count of them, at that start
	Taken      time.Time        `json:"taken,omitzero"`
	Files      map[string]Input `json:"files,omitempty"`
	// HasFoundFiles says that Files has all that RKE2 found by their place, so that any other is new. Earlier releases kept none.
	HasFoundFiles bool `json:"hasFoundFiles,omitempty"`
}

// Input is one such file. Data is nil if there was none.
type Input struct {
	Data []byte `json:"data"`
	// Digest stands in for the Data of a file that holds credentials, of which no copy is kept.
	Digest string `json:"digest,omitempty"`
	// Unknown is set if the file had changed again before the steward first saw it.
	Unknown bool `json:"unknown,omitempty"`
}

// Fingerprint is the Input for a file that holds credentials.
func Fingerprint(data []byte) Input { return Input{Digest: fmt.Sprintf("%x", sha256.Sum256(data))} }

// Acceptance is an operator's `apply --accept`, kept until that change has had its turn.
type Acceptance struct {
	Inputs deploy.InputsDigest `json:"inputs,omitempty"`
	Codes  []finding.Code      `json:"codes,omitempty"`
}

// Rehearsal is the result of the last one.
type Rehearsal struct {
	Inputs deploy.InputsDigest `json:"inputs,omitempty"`
	Result RehearsalResult     `json:"result,omitempty"`
	Detail string              `json:"detail,omitempty"`
	Cause  Obstacle            `json:"cause,omitempty"` // of one that was unavailable
	// Component is the one that refused the change, or could not be asked. Place is the setting that it refused, if that is known.
	Component string        `json:"component,omitempty"`
	Place     finding.Place `json:"place,omitzero"`
	// OnTwin says that no component has exited. The Detail is then of what the twin has failed to do.
	OnTwin bool `json:"onTwin,omitempty"`
	// Effects are those of a harmful change.
	Effects []Effect `json:"effects,omitempty"`
	// Rules is set if the change has new rules of the operator's. OfRules says that the Result is theirs, and not the components'.
	Rules   *RuleVerdict `json:"rules,omitempty"`
	OfRules bool         `json:"ofRules,omitempty"`
}

// Effect is something that a twin does worse with a change than without it.
type Effect struct {
	What string `json:"what"`
	// Opens says that a request is let through that was refused. Flag and Plugin are the settings by which the rules know of that, if they do.
	Opens  bool   `json:"opens,omitempty"`
	Flag   string `json:"flag,omitempty"`
	Plugin string `json:"plugin,omitempty"`
}

// RehearsalResult is how a rehearsal came out. Package rehearse has the list.
type RehearsalResult string

// Obstacle is a kind of reason for which a rehearsal cannot run. Package rehearse has the list.
type Obstacle string

// Asking is the turn that a command waits for. The daemon, which has no such plan, keeps asking on its behalf.
type Asking struct {
	Turn  string    `json:"turn,omitempty"`
	Until time.Time `json:"until,omitzero"`
}

// AskingFor is how long a request for a turn lasts. A command renews it for as long as it waits.
const AskingFor = 20 * time.Second

// Lasts reports whether a command still waits.
func (a Asking) Lasts(now time.Time) bool { return endsWithin(AskingFor, a.Until, now) }

// ForgetTries has all that has failed or was refused tried anew.
func (s *State) ForgetTries() {
	s.Rehearsal, s.NextStart = Rehearsal{}, Rehearsal{}
	s.Backoff = Backoff{}
	s.Renewal = Renewal{}
}

// Promote makes a deployment the current one. The one before it is kept to go back to, less its credentials.
func (s *State) Promote(next deploy.Deployment) {
	const mostEarlier = 10
	left := s.Current
	// A policy that ran and never got its rules is no way back, since nobody could say which rules belong to it.
	isHalfDone := left.Widened || left.Objects.Untried && !left.Proven.IsZero()
	if !isHalfDone && !left.Is(next) {
		s.Earlier = slices.Insert(s.Earlier, 0, Earlier{Deployment: left.WithoutSecrets()})
	}
	s.spend(next.Consents)
	next.Consents = nil
	s.Replace(next)
	// However many policies share the revision in force, the one before it stays: a broken node needs it.
	other := slices.IndexFunc(s.Earlier, func(earlier Earlier) bool { return earlier.Revision != next.Revision })
	if other >= mostEarlier {
		s.Earlier[mostEarlier-1] = s.Earlier[other]
	}
	s.Earlier = s.Earlier[:min(len(s.Earlier), mostEarlier)]
}

func (s *State) spend(consents []deploy.Consent) {
	const mostSpent = 1000
	isRenewed := func(consent deploy.Consent) bool { return slices.Contains(consents, consent) }
	all := slices.Concat(slices.DeleteFunc(s.Spent, isRenewed), consents)
	s.Spent = all[max(0, len(all)-mostSpent):]
}

// Replace makes a deployment the current one, and keeps no way back to the one before it.
func (s *State) Replace(next deploy.Deployment) {
	s.Current = next
	s.Earlier = slices.DeleteFunc(s.Earlier, func(earlier Earlier) bool { return earlier.Is(next) })
}

// Managed reports whether the steward has ever put something in place for this installation of RKE2.
func (s *State) Managed() bool {
	return s.Current.Policy != "" || slices.ContainsFunc(s.History, Event.IsChange) && !s.Uninstalled()
}

// Commit notes that RKE2's config names a revision.
func (s *State) Commit(revision deploy.Revision) {
	const mostCommitted = 1000
	if revision != "" && !slices.Contains(s.Committed, revision) {
		s.Committed = append(s.Committed[max(0, len(s.Committed)+1-mostCommitted):], revision)
	}
}

// WentBack reports whether a person's rollback or release has led to the deployment in force.
func (s *State) WentBack() bool {
	for _, event := range slices.Backward(s.History) {
		if event.IsChange() && event.Kind != Repair && event.Kind != Restart && event.Outcome != RolledBack {
			return event.Kind == Rollback || event.Kind == Release
		}
	}
	return false
}

// ChangeInProgress reports whether a journal is open.
func (s *State) ChangeInProgress() bool { return s.Journal != nil }

// RestartInProgress reports whether the journal of a change with a restart is open.
func (s *State) RestartInProgress() bool { return s.Journal != nil && !s.Journal.NoRestart }
