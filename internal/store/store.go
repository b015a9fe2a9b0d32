// Package store keeps the steward's memory of a node in /var/lib/rke2-steward.
// Commands and the daemon share it, one at a time, through a lock file.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

// Dir is the store's folder.
const Dir = "/var/lib/rke2-steward"

const (
	format    = 1
	stateFile = Dir + "/state.json"
	lockFile  = Dir + "/lock"
	savedDir  = Dir + "/saved"
)

// Store is one node's store.
type Store struct{ fs hostfs.FS }

// New returns the store in a tree. It creates nothing.
func New(fs hostfs.FS) Store { return Store{fs} }

// Load reads the state. A node without one has the zero State.
func (s Store) Load() (*State, error) {
	file := s.fs.Read(stateFile)
	if file.Missing() {
		return &State{Format: format}, nil
	} else if file.Err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; run this as root", stateFile, file.Err)
	}
	var state State
	err := json.Unmarshal(file.Data, &state)
	if state.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this steward knows only %d; install a newer one", stateFile, state.Format, format)
	} else if err != nil || state.Format < 1 {
		return nil, fmt.Errorf("%s is damaged, so nothing will be changed; move it away, and the steward starts anew from the block that is in place", stateFile)
	}
	return &state, nil
}

// Save writes the state durably, unless it is unchanged.
func (s Store) Save(state *State) error {
	data, err := json.MarshalIndent(state, "", "  ")
	if err != nil || bytes.Equal(data, s.fs.Read(stateFile).Data) {
		return err
	}
	return s.fs.Write(stateFile, data)
}

// ErrBusy means that another process has the store.
var ErrBusy = errors.New("another rke2-steward process is at work on this node")

// Lock takes the store, or fails at once with ErrBusy. The kernel frees it if we are killed.
func (s Store) Lock() (unlock func(), err error) {
	if err := s.fs.MakePrivateDir(Dir); err != nil {
		return nil, err
	}
	located, err := s.fs.Locate(lockFile)
	if err != nil {
		return nil, err
	}
	file, err := os.OpenFile(located, os.O_CREATE|os.O_RDONLY, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open %s: %w", lockFile, hostfs.Cause(err))
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		if errors.Is(err, unix.EWOULDBLOCK) {
			err = ErrBusy
		}
		return nil, errors.Join(err, file.Close())
	}
	return func() { _ = file.Close() }, nil
}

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

// Keep saves files that are about to be overwritten, under their own paths in a new folder, which it returns.
func (s Store) Keep(files map[string][]byte, now time.Time) (string, error) {
	saved, _ := s.fs.List(savedDir)
	if len(saved) > 0 { // a write that is tried again and again must not push the older ones out
		newest, same := filepath.Join(savedDir, saved[len(saved)-1].Name), true
		for path, data := range files {
			same = same && hostfs.Same(data, s.fs.Read(filepath.Join(newest, path)).Data)
		}
		if same {
			return newest, nil
		}
	}
	dir := filepath.Join(savedDir, now.UTC().Format("20060102T150405.000Z"))
	for path, data := range files {
		if err := s.fs.Write(filepath.Join(dir, path), data); err != nil {
			return "", err
		}
	}
	// Names sort by time. The oldest go, so that a program that edits in a loop cannot fill the disk.
	const mostSaved = 200
	for _, old := range saved[:max(0, len(saved)+1-mostSaved)] {
		_ = s.fs.Remove(filepath.Join(savedDir, old.Name)) // what matters now has been saved
	}
	return dir, nil
}
