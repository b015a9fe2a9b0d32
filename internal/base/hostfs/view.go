package hostfs

import (
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// View is a tree that stands still: each path is read at most once, so all who
// ask see the same bytes, and what a decision rested on can be compared with
// the disk later. It is for one goroutine.
type View struct {
	fs      Reader
	files   map[string]File
	stats   map[string]File
	lists   map[string]listing
	overlay map[string][]byte
}

type listing struct {
	entries []Entry
	err     error
}

// NewView starts a view of a tree.
func NewView(tree Reader) *View {
	return &View{fs: tree, files: map[string]File{}, stats: map[string]File{}, lists: map[string]listing{}}
}

// With returns the view as it would be after the edits.
func (v *View) With(edits ...Edit) *View {
	after := *v
	after.overlay = map[string][]byte{}
	maps.Copy(after.overlay, v.overlay)
	for _, edit := range edits {
		after.overlay[edit.Path] = edit.After
	}
	return &after
}

// Read returns a file with its content.
func (v *View) Read(path string) File { return v.remembered(v.files, v.fs.Read, path) }

// Stat returns a file or folder without its content.
func (v *View) Stat(path string) File {
	file := v.remembered(v.stats, v.fs.Stat, path)
	// Whoever asks when a file changed means the content that the view has of it.
	if read := v.files[path]; read.Changed.After(file.Changed) {
		file.Changed = read.Changed
	}
	return file
}

// Exists reports whether there is something at the path.
func (v *View) Exists(path string) bool { return !v.Stat(path).Missing() }

// IsMountPoint reports whether a file is mounted by itself.
func (v *View) IsMountPoint(path string) bool { return v.fs.IsMountPoint(path) }

func (v *View) remembered(memory map[string]File, look func(string) File, path string) File {
	file, seen := memory[path]
	if !seen {
		file = look(path)
		memory[path] = file
	}
	if data, edited := v.overlay[path]; edited {
		file.Data, file.Err = data, nil
		if data == nil {
			file.Symlink, file.Err = false, fs.ErrNotExist
		}
	}
	return file
}

// List returns a folder's entries in byte order.
func (v *View) List(dir string) ([]Entry, error) {
	found, seen := v.lists[dir]
	if !seen {
		found.entries, found.err = v.fs.List(dir)
		v.lists[dir] = found
	}
	entries := slices.Clone(found.entries)
	for path, data := range v.overlay {
		if filepath.Dir(path) == dir {
			entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.Name == filepath.Base(path) })
			if data != nil {
				entries = append(entries, Entry{Name: filepath.Base(path)})
			}
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	return entries, found.err
}

// Files returns every file that has been read from the disk through the view, by path.
func (v *View) Files() []File {
	return slices.SortedFunc(maps.Values(v.files), func(a, b File) int { return strings.Compare(a.Path, b.Path) })
}

// Planned returns the content that With gave a path, if it gave it one.
func (v *View) Planned(path string) ([]byte, bool) { return v.overlay[path], v.overlay[path] != nil }

// Head returns the first bytes of a file, or none if it cannot be read. The file does not count among the view's Files.
func (v *View) Head(path string, most int64) []byte {
	file, err := openRegular(v.fs, path)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, most))
	return data
}

// Peek returns a file's content as it is now, or nil. The file does not count among the view's Files.
func (v *View) Peek(path string) []byte { return v.fs.Read(path).Data }
