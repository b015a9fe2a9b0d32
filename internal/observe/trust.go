package observe

import (
	"io/fs"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/hostfs"
)

// WritableByOthers returns the file, or a folder on the way to it, through which someone other than root could change it.
// It is "" if there is none, and for a tree of files, which need not be root's.
func (n *Node) WritableByOthers(path string) string {
	if !n.Live {
		return ""
	}
	if file := n.Files.Stat(path); file.Err == nil && !isRootsAlone(file) {
		return file.Target
	}
	return n.ReplaceableByOthers(path)
}

// ReplaceableByOthers returns a folder in which someone other than root could make a path lead to another file, or "".
func (n *Node) ReplaceableByOthers(path string) string {
	if !n.Live {
		return ""
	}
	for _, start := range []string{n.Files.Stat(path).Target, path} {
		for ; start != filepath.Dir(start); start = filepath.Dir(start) {
			entry := n.Files.Stat(start)
			folder := n.Files.Stat(filepath.Dir(start))
			// In a sticky folder, others cannot replace what is root's. They may have put a link there first.
			isKept := folder.Mode&fs.ModeSticky != 0 && folder.UID == 0 && entry.Err == nil && entry.UID == 0 && !entry.Symlink
			if folder.Path != "/" && !isRootsAlone(folder) && !isKept {
				return folder.Target
			}
		}
	}
	return ""
}

func isRootsAlone(file hostfs.File) bool {
	worldMayWrite := file.Mode&0o002 != 0
	groupMayWrite := file.Mode&0o020 != 0
	isFolderOfRootsGroup := file.GID == 0 && file.Mode.IsDir()
	return file.UID == 0 && !worldMayWrite && (!groupMayWrite || isFolderOfRootsGroup)
}
