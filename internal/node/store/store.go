// Package store is the disk format of the steward's memory of a node, in /var/lib/rke2-steward.
// Commands and the daemon share it, one at a time.
package store

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

const (
	// Dir is the store's folder.
	Dir = "/var/lib/rke2-steward"
	// RuntimeDir is the steward's folder in memory, which a boot empties.
	RuntimeDir = "/run/rke2-steward"
	// StateFile holds the State, less its parts.
	StateFile = Dir + "/state.json"
	// spareFile is a copy of the state. It exists during a change, and while the disk is behind.
	// So the way back needs neither free space nor the store's folder. Where it exists, it counts.
	spareFile = RuntimeDir + "/.state.json"
)

// Store is one node's store.
type Store struct {
	fs   hostfs.FS
	live bool
}

// New returns the store in a tree of files. It creates nothing.
func New(fs hostfs.FS) Store { return Store{fs: fs} }

// OnLiveNode returns the store of a running machine, which falls back on RuntimeDir.
func OnLiveNode(fs hostfs.FS) Store { return Store{fs: fs, live: true} }

// Load reads the state. A node without one has the zero State.
func (s Store) Load() (*State, error) {
	// A reader holds no lock, so a save may replace the parts while it reads.
	const attempts = 3
	for attempt := 1; ; attempt++ {
		stored, err := s.read()
		if err != nil {
			return nil, err
		}
		err = stored.readParts(s.fs)
		if err == nil {
			return &stored.State, nil
		}
		if attempt == attempts {
			return nil, damaged(StateFile, err)
		}
	}
}

// Outline is Load without what grows with the policy. The result must not be saved.
func (s Store) Outline() (*State, error) {
	stored, err := s.read()
	return &stored.State, err
}

func (s Store) read() (document, error) {
	spare, onDisk := s.fs.ReadWhole(spareFile), s.fs.ReadWhole(StateFile)
	switch {
	case spare.Err == nil:
		stored, err := decode(spare)
		stored.partsDir = sparePartsDir
		if onDisk.Missing() {
			stored.Unsaved = cmp.Or(stored.Unsaved, StateFile+" was removed")
		}
		return stored, err
	case onDisk.Missing():
		return document{}, nil
	case onDisk.Err != nil:
		return document{}, unreadable(onDisk)
	}
	stored, err := decode(onDisk)
	stored.partsDir = partsDir
	return stored, err
}

func unreadable(file hostfs.File) error {
	switch {
	case file.Err == nil:
		return nil
	case errors.Is(file.Err, fs.ErrPermission):
		return fmt.Errorf("cannot read %s: %w; run this as root", file.Path, file.Err)
	}
	return fmt.Errorf("cannot read %s: %w", file.Path, file.Err)
}

func damaged(path string, cause error) error {
	return fmt.Errorf("%s is damaged (%w), so nothing will be changed; move it away, and the steward starts anew from the block that is in place", path, cause)
}

// Save writes the state durably, unless it is unchanged. On a live node whose disk does not take it,
// it saves the state in memory instead, and sets Unsaved.
func (s Store) Save(state *State) error {
	state.Unsaved = ""
	diskErr := s.saveToDisk(*state)
	switch {
	case diskErr == nil && !state.ChangeInProgress():
		return s.removeSpare()
	case !s.live:
		return diskErr
	case diskErr != nil:
		state.Unsaved = diskErr.Error()
	}
	if s.saveSpare(*state) == nil {
		return nil
	}
	if diskErr != nil {
		return diskErr
	}
	return s.removeSpare() // an older one must not count
}

func (s Store) saveToDisk(state State) error {
	isFirstSave := s.fs.Stat(StateFile).Missing()
	if isFirstSave && reflect.ValueOf(state).IsZero() {
		return nil
	}
	var err error
	state.Earlier, err = s.writeEarlier(state.Earlier)
	if err != nil {
		return err
	}
	return s.writeState(StateFile, partsDir, state)
}

func (s Store) saveSpare(state State) error { return s.writeState(spareFile, sparePartsDir, state) }

func (s Store) removeSpare() error {
	if err := s.fs.Remove(spareFile); err != nil {
		return err
	}
	return s.fs.Remove(sparePartsDir)
}

// writeState writes the parts before the file that names them, and removes the old ones after it.
func (s Store) writeState(path, dirOfParts string, state State) error {
	stored, err := s.writeParts(dirOfParts, state)
	if err != nil {
		return err
	}
	data, err := json.MarshalIndent(stored, "", "  ")
	if err != nil {
		return err
	}
	if err := s.writeIfChanged(path, data); err != nil {
		return err
	}
	s.removeOtherParts(stored)
	return nil
}

func (s Store) writeIfChanged(path string, data []byte) error {
	if bytes.Equal(data, s.fs.ReadWhole(path).Data) {
		return nil
	}
	return s.write(path, data)
}

// write makes the store's folder anew if someone has removed it.
func (s Store) write(path string, data []byte) error {
	top := Dir
	if hostfs.Within(path, RuntimeDir) {
		top = RuntimeDir
	}
	if err := s.fs.MakePrivateDir(top); err != nil {
		return err
	}
	return s.fs.Write(path, data)
}
