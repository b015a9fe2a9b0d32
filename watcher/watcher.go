// Package watcher tells when something may have changed among some files and
// folders. It says only that, never what: whoever is woken looks at the disk.
//
// It watches folders rather than files, and the folders above them, so it
// follows saves by rename, symlinks that are pointed elsewhere, and folders
// that appear late or are replaced.
package watcher

import (
	"context"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"time"

	"github.com/fsnotify/fsnotify"
)

const (
	// quiet is how long events must pause before a wake, so that the steps of one save come as one.
	quiet = 50 * time.Millisecond
	// longest bounds the delay under a stream of events that never pauses.
	longest = time.Second
)

// scratch matches the files that editors, and atomic writers, make beside the one that they save.
var scratch = regexp.MustCompile(`^\.#|^#.*#$|~$|^4913$|\.(sw[a-px]|tmp|steward-tmp|kate-swp)$`)

// Watcher wakes its owner through Changed.
type Watcher struct {
	// Changed gets a value after each burst of changes. Bursts that nobody has taken yet count as one.
	Changed <-chan struct{}

	changed chan struct{}
	events  *fsnotify.Watcher

	mutex sync.Mutex
	paths []string
	// wanted has the paths that matter, and is true for folders whose every entry does.
	wanted map[string]bool
}

// New starts a watcher that runs until ctx ends.
func New(ctx context.Context) (*Watcher, error) {
	events, err := fsnotify.NewWatcher()
	if err != nil {
		return nil, err
	}
	changed := make(chan struct{}, 1)
	w := &Watcher{Changed: changed, changed: changed, events: events}
	go w.run(ctx)
	return w, nil
}

// Watch replaces the absolute paths that are watched. They need not exist. For a folder, its entries count too.
func (w *Watcher) Watch(paths ...string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.paths = paths
	w.attach()
}

func (w *Watcher) run(ctx context.Context) {
	defer w.events.Close()
	timer := time.NewTimer(longest)
	timer.Stop()
	var first time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case event := <-w.events.Events:
			if !w.matters(event.Name) {
				continue
			}
		case <-w.events.Errors: //nolint:errcheck // the kernel's queue overflowed, so anything may have changed
		case <-timer.C:
			first = time.Time{}
			w.wake()
			continue
		}
		if first.IsZero() {
			first = time.Now()
		}
		timer.Reset(min(quiet, longest-time.Since(first)))
	}
}

// wake attaches first, so that whatever comes after the owner's look is seen.
func (w *Watcher) wake() {
	w.mutex.Lock()
	w.attach()
	w.mutex.Unlock()
	select {
	case w.changed <- struct{}{}:
	default:
	}
}

func (w *Watcher) matters(path string) bool {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	path = filepath.Clean(path)
	_, named := w.wanted[path]
	return named || w.wanted[filepath.Dir(path)] && !scratch.MatchString(filepath.Base(path))
}

// attach works out anew which folders to watch, since any of them may have been replaced.
func (w *Watcher) attach() {
	w.wanted = map[string]bool{}
	dirs := map[string]bool{}
	for _, path := range w.paths {
		end := resolve(path, func(step string) {
			if !w.wanted[step] {
				w.wanted[step] = false
			}
			dirs[filepath.Dir(step)] = true
		})
		if info, err := os.Stat(end); err == nil && info.IsDir() {
			w.wanted[end], dirs[end] = true, true
		}
	}
	for _, dir := range w.events.WatchList() {
		if !dirs[dir] {
			_ = w.events.Remove(dir)
		}
	}
	for dir := range dirs {
		_ = w.events.Add(dir) // one that is missing is seen to appear from the folder above it
	}
}

// resolve follows a path as the kernel would, and visits every entry that decides where it leads.
func resolve(path string, visit func(step string)) (end string) {
	const mostLinks = 40
	links := 0
	var walk func(from, path string) string
	walk = func(from, path string) string {
		if filepath.IsAbs(path) {
			from = "/"
		}
		dir, name := filepath.Split(filepath.Clean(path))
		if dir != "" && dir != "/" {
			from = walk(from, dir)
		}
		step := filepath.Join(from, name)
		visit(step)
		if target, err := os.Readlink(step); err == nil && links < mostLinks {
			links++
			return walk(from, target)
		}
		return step
	}
	return walk("/", path)
}
