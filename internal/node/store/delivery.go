package store

import (
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// A policy's file reaches a node in two requests. On a Plan the node judges the file, and gives a Ticket.
// On a Deliver with that ticket it installs the file, and the request goes on as an Apply.

// ParcelKey is how a request names a file that travels beside it.
type ParcelKey struct {
	// Digest is the SHA-256 of the file as it is encrypted, so that the request's signature covers every byte.
	Digest string `json:"digest"`
	// Key opens the file. It is encrypted for one node.
	Key []byte `json:"key"`
}

// Ticket is a random name that a node gives its judgement of a file. It is good for the next request only, so no delivery can be replayed.
type Ticket string

// Outlook is what a node publishes of a file that it would install.
type Outlook struct {
	Ticket  Ticket `json:"ticket,omitempty"`
	Restart bool   `json:"restart,omitempty"`
	// NeedsAgreement says that the change would wait until the other servers have the file.
	NeedsAgreement bool `json:"needsAgreement,omitempty"`
	// Changes, Risks and Notes are lines for a person. The risks need an acceptance.
	Changes []string `json:"changes,omitempty"`
	Risks   []string `json:"risks,omitempty"`
	Notes   []string `json:"notes,omitempty"`
}

// Judgement is what a node remembers of that. An acceptance covers no more than this.
type Judgement struct {
	Ticket  Ticket              `json:"ticket"`
	Content deploy.InputsDigest `json:"content"`
	// File is the policy's file as it was then.
	File   FileDigest      `json:"file,omitempty"`
	Risks  []finding.Code  `json:"risks,omitempty"`
	Losses []deploy.LossID `json:"losses,omitempty"`
}

// FileDigest names the bytes of a file. It is empty if there is no file.
type FileDigest string

// DigestOfFile takes nil for no file.
func DigestOfFile(data []byte) FileDigest {
	if data == nil {
		return ""
	}
	return FileDigest(nameOf(data))
}

// Delivery is a file that was installed on a request, and what it takes to go back from it.
type Delivery struct {
	Request RequestID           `json:"request"`
	Made    time.Time           `json:"made"`
	Policy  deploy.PolicyDigest `json:"policy"`
	File    FileDigest          `json:"file"`
	// Replaced is the file before it, of which the store has a copy. Restart is the restart section that was in force.
	Replaced FileDigest     `json:"replaced,omitempty"`
	Restart  *restart.Rules `json:"restart,omitempty"`
	// IsRewording says that the file before it asked for the same policy in other words, and that this was in force.
	IsRewording bool `json:"isRewording,omitempty"`
	// IsPending says that the file may not have been written. A delivery is recorded before that.
	IsPending bool `json:"isPending,omitempty"`
}

// Deliveries are the oldest first.
type Deliveries []Delivery

// Of returns the last delivery that was installed, if that is of a file, or else nil. Only a person puts an earlier file back.
func (d Deliveries) Of(file FileDigest) *Delivery {
	for i, delivery := range slices.Backward(d) {
		if delivery.File == file {
			return &d[i]
		}
		if !delivery.IsPending {
			break
		}
	}
	return nil
}

// By returns the delivery of a request, or nil.
func (d Deliveries) By(request RequestID) *Delivery {
	if i := d.indexOf(request); i >= 0 {
		return &d[i]
	}
	return nil
}

// Before returns the deliveries that came before a request's.
func (d Deliveries) Before(request RequestID) Deliveries {
	if i := d.indexOf(request); i >= 0 {
		return d[:i]
	}
	return d
}

func (d Deliveries) indexOf(request RequestID) int {
	return slices.IndexFunc(d, func(delivery Delivery) bool { return delivery.Request == request })
}

// Record adds a delivery to a state, and keeps a copy of the file that it replaces, which is nil if there is none.
func (s Store) Record(state *State, delivery Delivery, replaced []byte) error {
	const mostKept = 10
	delivery.Replaced, delivery.IsPending = DigestOfFile(replaced), true
	if replaced != nil {
		if err := s.writeIfChanged(PartName(delivery.Replaced).in(partsDir), replaced); err != nil {
			return err
		}
	}
	state.Restored = ""
	state.Deliveries = append(state.Deliveries[max(0, len(state.Deliveries)+1-mostKept):], delivery)
	return nil
}

// Replaced returns the file that a delivery has replaced, or nil if there was none.
func (s Store) Replaced(delivery Delivery) ([]byte, error) {
	if delivery.Replaced == "" {
		return nil, nil
	}
	file := s.fs.ReadWhole(PartName(delivery.Replaced).in(partsDir))
	if file.Err != nil || DigestOfFile(file.Data) != delivery.Replaced {
		return nil, fmt.Errorf("the copy of the earlier file, %s, is lost or has been changed", file.Path)
	}
	return file.Data, nil
}

// OnlyTakesWordsBack reports whether the node's request is the rollback of a delivery that changed nothing but the file.
func (s *State) OnlyTakesWordsBack() bool {
	if s.Request == nil {
		return false
	}
	if delivery := s.Deliveries.By(s.Request.TakesBack); delivery != nil {
		return delivery.IsRewording
	}
	return !s.Request.Rewording.IsZero()
}
