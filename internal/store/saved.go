package store

import (
	"path/filepath"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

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
