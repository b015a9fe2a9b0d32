package observe

import (
	"io/fs"
	"path/filepath"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// WritableByOthers returns the file, or a folder on the way to it, through which someone other than root could change it.
// It is "" if there is none, and for a tree of files, which need not be root's.
func (m Machine) WritableByOthers(path string) string {
	if !m.Live {
		return ""
	}
	return writableByOthers(m.Files.Stat, path)
}

// ReplaceableByOthers returns a folder in which someone other than root could make a path lead to another file, or "".
func (m Machine) ReplaceableByOthers(path string) string {
	if !m.Live {
		return ""
	}
	return replaceableByOthers(m.Files.Stat, path)
}

func writableByOthers(stat func(path string) hostfs.File, path string) string {
	if file := stat(path); file.Err == nil && !isRootsAlone(file) {
		return file.Target
	}
	return replaceableByOthers(stat, path)
}

// replaceableByOthers looks at every folder on the path, and on the path of each link that it meets.
func replaceableByOthers(stat func(path string) hostfs.File, path string) string {
	const mostLinks = 40 // the kernel follows no more
	paths := []string{path}
	for i := 0; i < len(paths) && i <= mostLinks; i++ {
		for step := paths[i]; step != filepath.Dir(step); step = filepath.Dir(step) {
			entry := stat(step)
			folder := stat(filepath.Dir(step))
			if folder.Path != "/" && !keepsEntry(folder, entry) {
				return folder.Target
			}
			if filepath.IsAbs(entry.Link) {
				paths = append(paths, entry.Link)
			} else if entry.Link != "" {
				paths = append(paths, filepath.Join(folder.Target, entry.Link))
			}
		}
	}
	return ""
}

// keepsEntry reports whether only root can replace an entry of a folder. In a sticky folder, others
// cannot replace what is root's, but they may have put a link there first.
func keepsEntry(folder, entry hostfs.File) bool {
	isSticky := folder.Mode&fs.ModeSticky != 0 && folder.UID == 0
	isRootsEntry := entry.Err == nil && entry.UID == 0 && !entry.Symlink
	return isRootsAlone(folder) || isSticky && isRootsEntry
}

func isRootsAlone(file hostfs.File) bool {
	worldMayWrite := file.Mode&0o002 != 0
	groupMayWrite := file.Mode&0o020 != 0
	isFolderOfRootsGroup := file.GID == 0 && file.Mode.IsDir()
	return file.UID == 0 && !worldMayWrite && (!groupMayWrite || isFolderOfRootsGroup)
}
