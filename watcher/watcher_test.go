package watcher

import (
	"os/exec"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/fsnotify/fsnotify"
)

func TestWakes(t *testing.T) {
	// Each step must wake by itself, so the later ones show that the watch has followed the earlier.
	for name, steps := range map[string][]string{
		"a save in place":     {"mkdir -p etc/rke2; touch etc/rke2/p", "echo a >etc/rke2/p"},
		"a save by rename":    {"mkdir -p etc/rke2", "echo a >new; mv new etc/rke2/p", "echo b >new; mv new etc/rke2/p"},
		"a folder comes late": {"true", "mkdir etc", "mkdir etc/rke2", "touch etc/rke2/other"},
		"or is replaced":      {"mkdir -p etc/rke2 new/rke2", "mv etc old; mv new etc", "touch etc/rke2/p", "rm -r etc/rke2; mkdir etc/rke2", "touch etc/rke2/p"},
		"a link's target":     {"mkdir -p etc/rke2 a b; touch a/p b/p; ln -s a now; ln -s ../../now/p etc/rke2/p", "echo 1 >a/p", "ln -sfn b now", "echo 2 >b/p"},
	} {
		for kernel, begin := range map[string]func(*testing.T, ...string) *Watcher{"inotify": watch, "no instance": withoutInstance, "no watch": withoutWatches} {
			t.Run(name+", with "+kernel, func(t *testing.T) {
				t.Parallel()
				root := t.TempDir()
				sh(t, root, steps[0])
				w := begin(t, root+"/etc/rke2", root+"/etc/rke2/p")
				for _, step := range steps[1:] {
					sh(t, root, step)
					awaitWake(t, w, step)
				}
			})
		}
	}
}

func withoutInstance(t *testing.T, paths ...string) *Watcher {
	w := start(t.Context(), func() (*fsnotify.Watcher, error) { return nil, syscall.EMFILE }, (*fsnotify.Watcher).Add)
	return rescanning(t, w, "max_user_instances", paths)
}

func withoutWatches(t *testing.T, paths ...string) *Watcher {
	w := start(t.Context(), fsnotify.NewWatcher, func(*fsnotify.Watcher, string) error { return syscall.ENOSPC })
	return rescanning(t, w, "max_user_watches", paths)
}

// rescanning returns a watcher that has named a limit, and has no wake left to give.
func rescanning(t *testing.T, w *Watcher, limit string, paths []string) *Watcher {
	w.Watch(paths...)
	awaitWake(t, w, "the trouble began")
	if err := w.Trouble(); err == nil || !strings.Contains(err.Error(), limit) {
		t.Fatalf("the trouble is %v", err)
	}
	w.rescan()
	if w.rescan() {
		t.Error("a rescan finds a change where there is none")
	}
	return w
}

func TestGoesBackToInotifyOnceItCan(t *testing.T) {
	var isRaised atomic.Bool
	open := func() (*fsnotify.Watcher, error) {
		if isRaised.Load() {
			return fsnotify.NewWatcher()
		}
		return nil, syscall.EMFILE
	}
	root := t.TempDir()
	w := rescanning(t, start(t.Context(), open, (*fsnotify.Watcher).Add), "max_user_instances", []string{root})
	isRaised.Store(true)
	awaitWake(t, w, "the limit was raised")
	if err := w.Trouble(); err != nil {
		t.Error(err)
	}
	sh(t, root, "touch p")
	awaitWake(t, w, "a save")
}

func TestWakesWhenTheQueueOverflows(t *testing.T) {
	w := watch(t, t.TempDir())
	w.events.Errors <- fsnotify.ErrEventOverflow
	awaitWake(t, w, "an overflow")
}

func TestScratchFilesAndNeighboursDoNotMatter(t *testing.T) {
	dir := t.TempDir()
	w := watch(t, dir)
	for name, want := range map[string]bool{
		"/config.yaml": true, "/.hidden.yaml": true, "/.config.yaml.swp": false, "/config.yaml~": false, "/4913": false,
		"/.#config.yaml": false, "/.config.yaml.steward-tmp": false, "-neighbour": false,
	} {
		if w.matters(dir+name) != want {
			t.Errorf("%s matters: %t", name, !want)
		}
	}
}

func watch(t *testing.T, paths ...string) *Watcher {
	w, err := New(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	w.Watch(paths...)
	return w
}

func sh(t *testing.T, dir, script string) {
	if output, err := exec.Command("sh", "-ec", "cd "+dir+"; "+script).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

func awaitWake(t *testing.T, w *Watcher, after string) {
	select {
	case <-w.Changed:
	case <-time.After(30 * time.Second):
		t.Fatalf("no wake after %s", after)
	}
}
