package change

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Intent is what was asked for. It never changes; what has been done about it is the Progress.
type Intent struct {
	store.Ask                // Accept covers the content as it is when the request begins
	Force     bool           // skip the gates that can be skipped
	Keep      bool           // on release, what is in force
	Draft     *observe.Draft // to become the policy, if it passes the checks
	// Request is set while the daemon acts for a person on another node. It then makes one pass at a time, as it always does.
	Request *store.Request

	// Patience is how long to wait for the node's turn. With none, the engine makes one pass.
	Patience time.Duration
	// AtBoot asks only for what must come before RKE2 starts, and needs neither RKE2 nor a cluster.
	AtBoot bool
}

// IsCommand reports whether a person waits at this node for the outcome.
func (i Intent) IsCommand() bool { return i.By.IsPerson() && i.Request == nil }

// IsPlainRollback reports whether a rollback leaves it to the steward where to go.
func (i Intent) IsPlainRollback() bool {
	return i.Kind == store.Rollback && !i.Last && i.Revision == "" && i.Request == nil
}

// undoesFailedChange reports whether the daemon is to undo a change that has failed after its proof.
func (i Intent) undoesFailedChange() bool { return i.Kind == store.Rollback && i.By == store.Daemon }

// awaitsFile reports whether the daemon has a request whose file is yet to be judged or installed.
func (i Intent) awaitsFile() bool { return i.Request != nil && i.Request.HasParcel() }

// Routine is what the daemon asks for at every pass.
func Routine() Intent { return Intent{Ask: store.Ask{Kind: store.Apply, By: store.Daemon}} }

// Stage is how far a person's request has got. The daemon's is always NotBegun.
//
//	NotBegun ──> Begun        its change is opened or made; it goes back if that is given up before the commit
//	NotBegun ──> Undoing      a rollback has asked to have someone else's change undone
//	Undoing ───> Begun        that came too late, so the rollback has a change of its own
type Stage int

// The stages.
const (
	NotBegun Stage = iota
	Begun
	Undoing
)

// Progress is what has been done about an Intent.
type Progress struct {
	// Shown is the content that a person's acceptance is for.
	Shown          deploy.InputsDigest
	DraftInstalled bool
	Retried        bool
	Stage          Stage
	// Change is the one that the Stage is about, if that has a journal.
	Change store.Record
	// EventsBefore is the count of the history's events when the request came, and EventsAtBegin when its change began.
	EventsBefore, EventsAtBegin int
	// GivenUp is why a rollback, or a change with no restart, could not be carried out.
	GivenUp string
	// Wrote is set once something has been written that the history does not show.
	Wrote bool
	// Protection is what the change was last said to gain and lose.
	Protection []protection.Change
	// Heard is the roll call that was seen before the present facts were gathered.
	Heard kube.RollCall
	// Failed has the chores that have failed for this request.
	Failed map[store.Chore]bool

	Pass
}

// Pass is the part of the Progress that begins anew each time the engine tries to take the node.
type Pass struct {
	EndedHolder bool
	Rehearsed   bool
	// ObjectRounds counts how often the cluster's objects were written.
	ObjectRounds int
	// ChangeIsParked is set once the change in progress can go no further for now.
	ChangeIsParked bool
	// EffectError is that of the last effect of the change in progress.
	EffectError string
}
