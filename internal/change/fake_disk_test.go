package change

import (
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

// A disk is a machine's files, in memory. Those below /run are on another file system, which a power cut empties.
type disk struct {
	on      *machine
	entries map[string]hostfs.File

	full       bool
	mountPoint string
	// finishWrite, if set, runs once, just before a steward next asks whether RKE2's config is being written.
	finishWrite func()
}

func (d *disk) put(path string, data []byte) {
	now := d.on.Now()
	for dir := filepath.Dir(path); d.entries[dir].Path == ""; dir = filepath.Dir(dir) {
		d.entries[dir] = hostfs.File{Path: dir, Target: dir, Mode: fs.ModeDir | 0o755, Modified: now, Changed: now}
	}
	d.entries[path] = hostfs.File{Path: path, Target: path, Data: append([]byte{}, data...), Mode: 0o600, Modified: now, Changed: now}
	d.changed()
}

func (d *disk) drop(path string) {
	maps.DeleteFunc(d.entries, func(other string, _ hostfs.File) bool { return other == path || strings.HasPrefix(other, path+"/") })
	d.changed()
}

func (d *disk) changed() {
	d.on.wake() // also for the daemon's own writes, as inotify does
}

func (d *disk) text(path string) string { return string(d.entries[path].Data) }

// has reports whether any file below a folder contains a text.
func (d *disk) has(dir, text string) bool {
	for path, file := range d.entries {
		if strings.HasPrefix(path, dir) && strings.Contains(string(file.Data), text) {
			return true
		}
	}
	return false
}

func (d *disk) ReadWhole(path string) hostfs.File {
	file, exists := d.entries[path]
	switch {
	case !exists:
		return hostfs.File{Path: path, Target: path, Err: syscall.ENOENT}
	case file.Mode.IsDir():
		file.Err = syscall.EISDIR
	}
	return file
}

func (d *disk) Read(path string) hostfs.File {
	file := d.ReadWhole(path)
	if len(file.Data) > hostfs.MaxFileSize {
		file.Data, file.Err = nil, hostfs.ErrTooLarge
	}
	return file
}

func (d *disk) Stat(path string) hostfs.File {
	file := d.ReadWhole(path)
	file.Data = nil
	if file.Mode.IsDir() {
		file.Err = nil
	}
	return file
}

func (d *disk) List(dir string) ([]hostfs.Entry, error) {
	if d.entries[dir].Path == "" {
		return nil, nil
	}
	var entries []hostfs.Entry
	prefix := dir + "/"
	for path, file := range d.entries {
		if name, below := strings.CutPrefix(path, prefix); below && !strings.Contains(name, "/") {
			entries = append(entries, hostfs.Entry{Name: name, Dir: file.Mode.IsDir()})
		}
	}
	slices.SortFunc(entries, func(a, b hostfs.Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, nil
}

func (d *disk) Born(string) time.Time         { return time.Time{} }
func (d *disk) Outside(path string) string    { return path }
func (d *disk) IsMountPoint(path string) bool { return path == d.mountPoint }
func (d *disk) MakePrivateDir(string) error   { return nil }

func (d *disk) Space(string) hostfs.Space { return hostfs.Space{Available: 20 << 30, Total: 100 << 30} }

func (d *disk) CheckWritable(path string) error {
	switch {
	case path == d.mountPoint:
		return &fs.PathError{Op: "cannot write", Path: path, Err: syscall.EBUSY}
	case d.full && !strings.HasPrefix(path, "/run/"):
		return &fs.PathError{Op: "cannot write", Path: path, Err: syscall.ENOSPC}
	}
	return nil
}

func (d *disk) Write(path string, data []byte) error {
	return d.write(path, func() error {
		if err := d.CheckWritable(path); err != nil {
			return err
		}
		d.replace(path, data)
		return nil
	})
}

func (d *disk) Apply(edit hostfs.Edit) error {
	return d.write(edit.Path, func() error {
		if err := d.CheckWritable(edit.Path); err != nil && edit.After != nil {
			return err
		}
		return d.swap(edit)
	})
}

func (d *disk) Overwrite(edit hostfs.Edit) error {
	return d.write(edit.Path, func() error {
		if edit.Before == nil {
			return syscall.ENOSPC
		}
		return d.swap(edit)
	})
}

func (d *disk) swap(edit hostfs.Edit) error {
	if !hostfs.Same(d.entries[edit.Path].Data, edit.Before) {
		return hostfs.ErrChanged
	}
	d.replace(edit.Path, edit.After)
	return nil
}

func (d *disk) Remove(path string) error {
	if d.entries[path].Path == "" {
		return nil
	}
	return d.write(path, func() error {
		d.replace(path, nil)
		return nil
	})
}

func (d *disk) RemoveIfEmpty(dir string) {
	if entries, _ := d.List(dir); len(entries) == 0 {
		delete(d.entries, dir)
	}
}

func (d *disk) write(path string, happen func() error) error {
	return d.on.world.do(effect{d.on, diskWrite, path}, happen)
}

func (d *disk) replace(path string, data []byte) {
	d.on.world.checkWrite(d.on, path, data)
	if data == nil {
		d.drop(path)
	} else {
		d.put(path, data)
	}
}

func (d *disk) BeingWritten(path string) bool {
	if finish := d.finishWrite; finish != nil && path == configPath {
		d.finishWrite = nil
		finish()
	}
	return false
}
