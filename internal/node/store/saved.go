package store

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

const (
	savedDir = Dir + "/saved"
	// spareSavedDir has the copies that the disk did not take.
	spareSavedDir = RuntimeDir + "/saved"
)

// Keep saves files that are about to be overwritten, under their own paths in a new folder. It says where that is.
func (s Store) Keep(files map[string][]byte, now time.Time) (where string, err error) {
	where, err = s.keepIn(savedDir, files, now)
	if err == nil || !s.live {
		return where, err
	}
	where, spareErr := s.keepIn(spareSavedDir, files, now)
	if spareErr != nil {
		return "", err
	}
	return fmt.Sprintf("%s, until they can be moved to %s", where, savedDir), nil
}

func (s Store) keepIn(parent string, files map[string][]byte, now time.Time) (string, error) {
	paths := slices.Sorted(maps.Keys(files))
	saved, _ := s.fs.List(parent)
	if len(saved) > 0 {
		// A write that is tried again and again must not push the older copies out.
		newest := filepath.Join(parent, saved[len(saved)-1].Name)
		differs := func(path string) bool { return !hostfs.Same(files[path], s.fs.Read(filepath.Join(newest, path)).Data) }
		if !slices.ContainsFunc(paths, differs) {
			return newest, nil
		}
	}
	if err := s.fs.MakePrivateDir(filepath.Dir(parent)); err != nil {
		return "", err
	}
	dir := filepath.Join(parent, now.UTC().Format("20060102T150405.000Z"))
	for _, path := range paths {
		if err := s.fs.Write(filepath.Join(dir, path), files[path]); err != nil {
			return "", err
		}
	}
	// Names sort by time. The oldest go, so that a program that edits in a loop cannot fill the disk.
	const mostSaved = 200
	for _, old := range saved[:max(0, len(saved)+1-mostSaved)] {
		_ = s.fs.Remove(filepath.Join(parent, old.Name)) // what matters now has been saved
	}
	return dir, nil
}

// DeleteSaved deletes the copies of displaced files, which may hold tokens and passwords.
func (s Store) DeleteSaved() error {
	return errors.Join(s.fs.Remove(savedDir), s.fs.Remove(spareSavedDir))
}

// Untidy reports whether Tidy has anything to do.
func (s Store) Untidy() bool {
	exists := func(path string) bool { return s.fs.Stat(path).Err == nil }
	return slices.ContainsFunc([]string{undoFile, spareUndoFile, reserveFile, spareSavedDir}, exists)
}

// Tidy removes what is left of a change that has ended, and moves the copies that are only in memory to the disk.
func (s Store) Tidy() error {
	err := errors.Join(s.fs.Remove(undoFile), s.fs.Remove(spareUndoFile), s.FreeReserve(), s.copyFolder(spareSavedDir, savedDir))
	if err != nil {
		return err
	}
	return s.fs.Remove(spareSavedDir)
}

func (s Store) copyFolder(from, to string) error {
	entries, err := s.fs.List(from)
	for _, entry := range entries {
		source, target := filepath.Join(from, entry.Name), filepath.Join(to, entry.Name)
		if entry.Dir {
			err = errors.Join(err, s.copyFolder(source, target))
			continue
		}
		file := s.fs.Read(source)
		if file.Err != nil {
			return unreadable(file)
		}
		err = errors.Join(err, s.write(target, file.Data))
	}
	return err
}
