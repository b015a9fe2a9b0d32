package store

import (
	"cmp"
	"encoding/json"
	"strings"
	"time"
)

// An operator's wishes are files of their own, so that they reach whoever has the node.
const (
	// PausedFile holds a note of who paused the node.
	PausedFile = Dir + "/paused"
	undoFile   = Dir + "/abort"
	// spareUndoFile is used where the disk takes no file.
	spareUndoFile = RuntimeDir + "/.abort"
)

// Paused returns who paused the node, or "". With an error it returns a note too, since a pause must not be missed.
func (s Store) Paused() (string, error) {
	file := s.fs.Read(PausedFile)
	if file.Missing() {
		return "", nil
	}
	return cmp.Or(strings.TrimSpace(string(file.Data)), PausedFile), unreadable(file)
}

// Pause pauses the node, with a note of who did.
func (s Store) Pause(note string) error { return s.write(PausedFile, []byte(note+"\n")) }

// Resume ends a pause.
func (s Store) Resume() error { return s.fs.Remove(PausedFile) }

// UndoRequest is a person's `rollback` while a change is in progress.
type UndoRequest struct {
	// Change is when the change began that it is for.
	Change time.Time `json:"change"`
	Ask
	Made time.Time `json:"-"`
}

// AskToUndo leaves a request for the process that drives the change.
func (s Store) AskToUndo(request UndoRequest) error {
	data, err := json.Marshal(request)
	if err != nil {
		return err
	}
	if err := s.write(undoFile, data); err == nil || !s.live {
		return err
	}
	return s.write(spareUndoFile, data)
}

// UndoRequest returns the request that a change has yet to act on, or nil.
func (s Store) UndoRequest(record Record) *UndoRequest {
	file := s.fs.Read(undoFile)
	if spare := s.fs.Read(spareUndoFile); spare.Modified.After(file.Modified) {
		file = spare
	}
	if file.Err != nil || file.Modified.Equal(record.UndoSeen) {
		return nil
	}
	request := UndoRequest{Change: record.Began, Made: file.Modified}
	_ = json.Unmarshal(file.Data, &request) // format 1 has only a name here, and means whatever change is in progress
	if !request.Change.Equal(record.Began) {
		return nil
	}
	return &request
}
