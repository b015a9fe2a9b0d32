package observe

import (
	"io/fs"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

// writableByOthers returns the file, or a folder on the way to it, through which someone other than root could change it.
func writableByOthers(files *hostfs.View, file hostfs.File) string {
	for _, start := range []string{file.Target, filepath.Dir(file.Path)} {
		for path := start; path != "/"; path = filepath.Dir(path) {
			entry := files.Stat(path)
			// In a sticky folder, others cannot replace what is root's.
			shared := entry.Mode&0o002 != 0 || entry.Mode&0o020 != 0 && (entry.GID != 0 || !entry.Mode.IsDir())
			if entry.UID != 0 || shared && entry.Mode&fs.ModeSticky == 0 {
				return entry.Target
			}
		}
	}
	return ""
}
