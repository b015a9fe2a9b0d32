// Package store keeps the steward's memory of a node in /var/lib/rke2-steward.
// Commands and the daemon share it, one at a time, through a lock file.
package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

// Dir is the store's folder.
const Dir = "/var/lib/rke2-steward"

// StateFile holds the State.
const StateFile = Dir + "/state.json"

const (
	format   = 1
	lockFile = Dir + "/lock"
	savedDir = Dir + "/saved"
)

// Store is one node's store.
type Store struct{ fs hostfs.FS }

// New returns the store in a tree. It creates nothing.
func New(fs hostfs.FS) Store { return Store{fs} }

// Load reads the state. A node without one has the zero State.
func (s Store) Load() (*State, error) {
	file := s.fs.Read(StateFile)
	if file.Missing() {
		return &State{Format: format}, nil
	} else if file.Err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; run this as root", StateFile, file.Err)
	}
	var state State
	err := json.Unmarshal(file.Data, &state)
	if state.Format > format {
		return nil, fmt.Errorf("%s has format %d, and this steward knows only %d; install a newer one", StateFile, state.Format, format)
	} else if err != nil || state.Format < 1 {
		return nil, fmt.Errorf("%s is damaged, so nothing will be changed; move it away, and the steward starts anew from the block that is in place", StateFile)
	}
	return &state, nil
}

// Save writes the state durably, unless it is unchanged.
func (s Store) Save(state *State) error {
	data, err := json.MarshalIndent(state, "", "  ")
	if err != nil || bytes.Equal(data, s.fs.Read(StateFile).Data) {
		return err
	}
	return s.fs.Write(StateFile, data)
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
