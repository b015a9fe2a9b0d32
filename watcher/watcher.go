// Package watcher tells when something may have changed among some files and
// folders. It says only that, never what: whoever is woken looks at the disk.
//
// It watches folders rather than files, and the folders above them, so it
// follows saves by rename, symlinks that are pointed elsewhere, and folders
// that appear late or are replaced. While the kernel has no inotify instance or
// watch left for it, it compares the paths with the disk every second instead.
package watcher

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"syscall"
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
	// nudge tells the loop that the instance or the trouble may have changed.
	nudge chan struct{}
	// open and add are fsnotify's, unless a test has them fail.
	open func() (*fsnotify.Watcher, error)
	add  func(events *fsnotify.Watcher, dir string) error

	mutex  sync.Mutex
	events *fsnotify.Watcher // nil while there is no inotify instance
	closed bool
	paths  []string
	// trouble is why inotify does not cover the paths. While it is set, scanned is how they were at the last look.
	trouble error
	scanned map[string]stamp
	// wanted has the paths that matter, and is true for folders whose every entry does.
	wanted map[string]bool
}

// New starts a watcher that runs until ctx ends. It does not fail for lack of inotify; see Trouble.
func New(ctx context.Context) (*Watcher, error) {
	return start(ctx, fsnotify.NewWatcher, (*fsnotify.Watcher).Add), nil
}

func start(ctx context.Context, open func() (*fsnotify.Watcher, error), add func(*fsnotify.Watcher, string) error) *Watcher {
	changed := make(chan struct{}, 1)
	w := &Watcher{Changed: changed, changed: changed, nudge: make(chan struct{}, 1), open: open, add: add}
	w.Watch()
	go w.run(ctx)
	return w
}

// Watch replaces the absolute paths that are watched. They need not exist. For a folder, its entries count too.
func (w *Watcher) Watch(paths ...string) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.paths = paths
	wasRescanning := w.trouble != nil
	w.attach()
	if isRescanning := w.trouble != nil; isRescanning != wasRescanning {
		signal(w.changed) // A change at the switch may have gone unseen, and the owner can now tell of the trouble.
	}
	signal(w.nudge)
}

// Trouble is why the watcher has to rescan, with what would end that. It is nil while inotify works.
func (w *Watcher) Trouble() error {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return w.trouble
}

func signal(channel chan<- struct{}) {
	select {
	case channel <- struct{}{}:
	default:
	}
}

// sources returns the channels of the inotify instance. Without one they are nil, and so are never ready.
func (w *Watcher) sources() (<-chan fsnotify.Event, <-chan error) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	if w.events == nil {
		return nil, nil
	}
	return w.events.Events, w.events.Errors
}

func (w *Watcher) close() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.closed = true
	if w.events != nil {
		_ = w.events.Close() // Nobody is left to tell.
	}
}

func (w *Watcher) run(ctx context.Context) {
	defer w.close()
	timer := time.NewTimer(longest)
	timer.Stop()
	var first time.Time
	var nextRescan <-chan time.Time
	for {
		if nextRescan == nil && w.Trouble() != nil {
			nextRescan = time.After(rescanInterval)
		}
		events, errs := w.sources()
		select {
		case <-ctx.Done():
			return
		case <-w.nudge:
			continue
		case <-nextRescan:
			nextRescan = nil
			if !w.rescan() {
				continue
			}
		case event := <-events:
			if !w.matters(event.Name) {
				continue
			}
		case <-errs: //nolint:errcheck // the kernel's queue overflowed, so anything may have changed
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
	signal(w.changed)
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
	w.trouble = w.watchOnly(dirs)
	if w.trouble == nil {
		w.scanned = nil
	} else if w.scanned == nil {
		w.scanned = w.scan()
	}
}

// watchOnly has inotify watch some folders, and no others. It returns why that does not cover them all.
func (w *Watcher) watchOnly(dirs map[string]bool) (trouble error) {
	if w.closed {
		return nil
	}
	if w.events == nil {
		events, err := w.open()
		if err != nil {
			return explain(err)
		}
		w.events = events
	}
	for _, dir := range w.events.WatchList() {
		if !dirs[dir] {
			_ = w.events.Remove(dir)
		}
	}
	for dir := range dirs {
		err := w.add(w.events, dir)
		// A folder that is missing, or behind a broken link, is seen to appear from the folder above it.
		isMissing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || errors.Is(err, syscall.ELOOP)
		if err != nil && !isMissing {
			trouble = explain(err)
		}
	}
	return trouble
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
