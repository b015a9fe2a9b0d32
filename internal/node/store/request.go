package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Ask is what was asked for, and by whom.
type Ask struct {
	Kind     Kind   `json:"kind,omitempty"`
	By       Actor  `json:"by,omitempty"`
	Accept   bool   `json:"accept,omitempty"`   // the risks that would hold the change
	Retry    bool   `json:"retry,omitempty"`    // a policy that is held or halted
	Revision string `json:"revision,omitempty"` // to roll back to, as it was typed
	Last     bool   `json:"last,omitempty"`     // roll back the last change, whatever it was of
}

// RequestID tells one request from every other.
type RequestID string

// Request is the signed form of an Ask that a person on one server makes of every node. It has names only, and no content of any file.
type Request struct {
	ID     RequestID `json:"id"`
	Kind   Kind      `json:"kind"`
	By     Actor     `json:"by"`
	Server string    `json:"server"`
	// Policy is the only one that an apply or a restart may load. A rollback goes to it if it has a Revision, and else leaves it.
	Policy deploy.PolicyDigest `json:"policy,omitempty"`
	// Revision is the name that a rollback's goal has on the server that asks. Other nodes may render the Policy otherwise.
	Revision string `json:"revision,omitempty"`
	Accept   bool   `json:"accept,omitempty"`
	// Risks are the kinds of risk that the person was shown. An acceptance covers no other.
	Risks []finding.Code `json:"risks,omitempty"`
	// Losses are the particular losses of protection that the person was shown.
	Losses []deploy.LossID `json:"losses,omitempty"`
	Retry  bool            `json:"retry,omitempty"`
	// Rewording, if set, limits a rollback to the delivery that was made then, which gave some node its policy in other words.
	Rewording time.Time `json:"rewording,omitzero"`
	// Keep is for a release, and OnlyPending for a restart.
	Keep        bool `json:"keep,omitempty"`
	OnlyPending bool `json:"onlyPending,omitempty"`
	// Overwrite lets a delivery replace a file that someone else has saved.
	Overwrite bool `json:"overwrite,omitempty"`
	// Node is the one whose Node the request is put on. The next two differ from node to node as well.
	Node    string     `json:"node,omitempty"`
	Parcel  *ParcelKey `json:"parcel,omitempty"`
	Ticket  Ticket     `json:"ticket,omitempty"`
	Made    time.Time  `json:"made"`
	Expires time.Time  `json:"expires"`
}

const (
	// LongestRequest is the most time that a request can be given.
	LongestRequest = 24 * time.Hour
	// mostSkew is how far a node's clock may be behind that of the server that asks. A request would last that much longer there.
	mostSkew = 5 * time.Minute
)

// Lasts reports whether a node may still begin to act on the request.
func (r Request) Lasts(now time.Time) bool {
	return now.Before(r.Expires) && now.After(r.Made.Add(-mostSkew)) && r.Expires.Sub(r.Made) <= LongestRequest
}

// HasParcel reports whether the request comes with a file.
func (r Request) HasParcel() bool { return r.Kind == Plan || r.Kind == Deliver }

// NeedsRoot reports whether only root on a server may make the request.
func (r Request) NeedsRoot() bool { return r.HasParcel() || r.Kind == Release }

// Undoes reports whether the request is a rollback that takes a delivery back.
func (r Request) Undoes(delivery Delivery) bool {
	leavesPolicy := r.Kind == Rollback && r.Revision == "" && r.Policy == delivery.Policy
	return leavesPolicy && (r.Rewording.IsZero() || r.Rewording.Equal(delivery.Made))
}

// Actor is who the history names for all that is done on this request, and for nothing else.
func (r Request) Actor() Actor {
	return Actor(fmt.Sprintf("%s on %s (request %s)", r.By, r.Server, r.ID))
}

// Reply is how far a node has got with a request.
type Reply struct {
	ID RequestID `json:"id"`
	// Result is empty until the node has ended the request.
	Result RequestResult `json:"result,omitempty"`
	Reason string        `json:"reason,omitempty"`
	// Outlook comes with RequestReady.
	Outlook *Outlook `json:"outlook,omitempty"`
}

// RequestResult is how a request has ended on one node.
type RequestResult string

// The results. Only a failure stops the other nodes.
const (
	RequestDone      RequestResult = "done"
	RequestUnchanged RequestResult = "unchanged"
	RequestDeclined  RequestResult = "declined"
	RequestFailed    RequestResult = "failed"
	// RequestReady is of a node that would install a file.
	RequestReady RequestResult = "ready"
)

// TakenRequest is the last request that a node has taken.
type TakenRequest struct {
	Request
	// Shown is the content that an acceptance covers: the node's files as they were when it took the request.
	Shown deploy.InputsDigest `json:"shown,omitempty"`
	Reply Reply               `json:"reply"`
	// Judged is what the node has made of the request's file. A delivery has it only if it comes with that ticket.
	Judged *Judgement `json:"judged,omitempty"`
	// TakesBack is the delivery that a rollback undoes.
	TakesBack RequestID `json:"takesBack,omitempty"`
}

// GoOnAsApply is for a delivery whose file has been installed. Its acceptance covers what the node has shown of that file.
func (t *TakenRequest) GoOnAsApply() {
	t.Kind = Apply
	t.Shown = t.Judged.Content
	if t.Accept {
		t.Risks, t.Losses = t.Judged.Risks, t.Judged.Losses
	}
}

// judgementFor returns the judgement that a delivery follows, or nil.
func (t *TakenRequest) judgementFor(next Request) *Judgement {
	if t == nil || t.Kind != Plan || t.Judged == nil || next.Kind != Deliver || next.Parcel == nil {
		return nil
	}
	if next.Ticket != t.Judged.Ticket || next.Parcel.Digest != t.Parcel.Digest {
		return nil
	}
	return t.Judged
}

// OpenRequest is the request that the node has taken and not yet ended, or nil.
func (s *State) OpenRequest() *TakenRequest {
	if s.Request == nil || s.Request.Reply.Result != "" {
		return nil
	}
	return s.Request
}

// Take opens a request, and remembers it so that it is never taken again.
func (s *State) Take(request Request, shown deploy.InputsDigest) {
	const mostRemembered = 200
	s.Request = &TakenRequest{Request: request, Shown: shown, Reply: Reply{ID: request.ID}, Judged: s.Request.judgementFor(request)}
	s.Taken = append(s.Taken[max(0, len(s.Taken)+1-mostRemembered):], request.ID)
}

// ChangesFor returns the events of the changes that were made on a request.
func (s *State) ChangesFor(request Request) []Event {
	actor := request.Actor()
	return slices.DeleteFunc(slices.Clone(s.History), func(event Event) bool { return event.By != actor || event.Kind == Repair })
}

// AcceptsPolicy reports whether the request is an `apply --accept`.
func (r Request) AcceptsPolicy() bool { return r.Accept && r.Kind == Apply }
