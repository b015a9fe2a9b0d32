package watcher

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// rescanInterval is how often the watched paths are compared with the disk while inotify is not to be had.
const rescanInterval = time.Second

// stamp changes whenever a file is written, replaced, or given another owner or mode.
type stamp struct {
	inode   uint64
	size    int64
	changed syscall.Timespec
}

// scan stamps every path that matters and exists. The caller holds the mutex.
func (w *Watcher) scan() map[string]stamp {
	stamps := map[string]stamp{}
	add := func(path string) {
		var stat syscall.Stat_t
		if syscall.Lstat(path, &stat) != nil {
			return
		}
		stamps[path] = stamp{inode: stat.Ino, size: stat.Size, changed: stat.Ctim}
		// A folder's size and time change with any of its entries, also with those that do not matter.
		if stat.Mode&syscall.S_IFMT == syscall.S_IFDIR {
			stamps[path] = stamp{inode: stat.Ino}
		}
	}
	for path, withEntries := range w.wanted {
		add(path)
		if !withEntries {
			continue
		}
		entries, _ := os.ReadDir(path) // A folder that has gone has none.
		for _, entry := range entries {
			if !scratch.MatchString(entry.Name()) {
				add(filepath.Join(path, entry.Name()))
			}
		}
	}
	return stamps
}

// rescan reports whether the owner is to be woken: something has changed on the disk, or inotify works again.
func (w *Watcher) rescan() bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	before := w.scanned
	w.attach()
	if w.trouble == nil {
		return true
	}
	w.scanned = w.scan()
	return !maps.Equal(before, w.scanned)
}

// explain names the limit that the kernel's error stands for. Containers' shims can use up either one.
func explain(err error) error {
	switch {
	case errors.Is(err, syscall.EMFILE):
		return errors.New("no inotify instance is left; raise the sysctl fs.inotify.max_user_instances")
	case errors.Is(err, syscall.ENOSPC):
		return errors.New("no inotify watch is left; raise the sysctl fs.inotify.max_user_watches")
	}
	return fmt.Errorf("inotify fails: %w", err)
}
