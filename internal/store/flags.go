package store

import (
	"strings"
)

// Flag is a wish of the operator's. It is a file of its own, so that it reaches whoever has the store.
type Flag string

// The flags.
const (
	Paused Flag = Dir + "/paused"
	Abort  Flag = Dir + "/abort" // undo the change that is under way
)

// Raise sets a flag, with a note of who did.
func (s Store) Raise(flag Flag, note string) error {
	if err := s.fs.MakePrivateDir(Dir); err != nil {
		return err
	}
	return s.fs.Write(string(flag), []byte(note+"\n"))
}

// Lower clears a flag.
func (s Store) Lower(flag Flag) error { return s.fs.Remove(string(flag)) }

// Raised returns a flag's note, or "" if it is not set. One that cannot be read counts as set.
func (s Store) Raised(flag Flag) string {
	file := s.fs.Read(string(flag))
	if note := strings.TrimSpace(string(file.Data)); note != "" || file.Missing() {
		return note
	}
	return string(flag)
}
