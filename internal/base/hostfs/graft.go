package hostfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"
)

// ErrUnseen is the error for a path of which nothing is known, since it is outside a Graft's folder. It counts as missing.
var ErrUnseen = fmt.Errorf("outside the folder that was given: %w", fs.ErrNotExist)

var errOnlyRead = errors.New("the folder that was given is only read")

// Graft is a node's tree in which a folder of this machine stands for one of the node's. It is only read.
// Symlinks in the folder are followed on this machine, since a repository often links a file that several nodes share.
type Graft struct {
	// Dir is the absolute path of this machine's folder, and At the node's path of it.
	Dir, At string
	// Rest has the node's other files. If it is nil, they are ErrUnseen.
	Rest Reader
}

var machine = New("/")

// locate returns the tree that has a path, and the path in that tree. The tree is nil if there is none.
func (g Graft) locate(path string) (Reader, string) {
	if !Within(path, g.At) {
		return g.Rest, path
	}
	return machine, filepath.Join(g.Dir, strings.TrimPrefix(filepath.Clean(path), g.At))
}

func (g Graft) file(path string, look func(Reader, string) File) File {
	tree, located := g.locate(path)
	if tree == nil {
		return File{Path: path, Target: path, Err: ErrUnseen}
	}
	file := look(tree, located)
	if Within(path, g.At) {
		// The node would get a copy of the file. Only a link that leads nowhere is still worth telling from no file.
		file.Path, file.Target = path, path
		file.Symlink = file.Symlink && file.Err != nil
	}
	return file
}

// Read is as a Tree's.
func (g Graft) Read(path string) File { return g.file(path, Reader.Read) }

// ReadWhole is as a Tree's.
func (g Graft) ReadWhole(path string) File { return g.file(path, Reader.ReadWhole) }

// Stat is as a Tree's.
func (g Graft) Stat(path string) File { return g.file(path, Reader.Stat) }

// List is as a Tree's.
func (g Graft) List(dir string) ([]Entry, error) {
	tree, located := g.locate(dir)
	if tree == nil {
		return nil, nil
	}
	return tree.List(located)
}

// Outside is as a Tree's. It is "" for a path that is unseen.
func (g Graft) Outside(path string) string {
	tree, located := g.locate(path)
	if tree == nil {
		return ""
	}
	return tree.Outside(located)
}

// A repository tells nothing of the node's disk, so these find no obstacle.

func (Graft) Born(string) time.Time      { return time.Time{} }
func (Graft) BeingWritten(string) bool   { return false }
func (Graft) IsMountPoint(string) bool   { return false }
func (Graft) Space(string) Space         { return Space{} }
func (Graft) CheckWritable(string) error { return nil }

// These change nothing.

func (Graft) Write(path string, _ []byte) error { return failure("write", path, errOnlyRead) }
func (Graft) Apply(edit Edit) error             { return failure("write", edit.Path, errOnlyRead) }
func (Graft) Overwrite(edit Edit) error         { return failure("write", edit.Path, errOnlyRead) }
func (Graft) MakePrivateDir(dir string) error   { return failure("create", dir, errOnlyRead) }
func (Graft) Remove(path string) error          { return failure("remove", path, errOnlyRead) }
func (Graft) RemoveIfEmpty(string)              {}
