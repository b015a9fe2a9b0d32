// Package hostfs reads and writes a node's files, on the node itself or in a
// copy of its tree. Paths are always the node's own, and no symlink leads out
// of the tree.
package hostfs

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	securejoin "github.com/cyphar/filepath-securejoin"
	"golang.org/x/sys/unix"
)

// MaxFileSize bounds the read of every file that others write. No config file comes near it.
const MaxFileSize = 16 << 20

// ErrTooLarge is the error for a file past MaxFileSize.
var ErrTooLarge = errors.New("larger than 16 MiB")

// Reader is the half of a node's file tree that changes nothing. Tree documents the methods.
type Reader interface {
	Read(path string) File
	ReadWhole(path string) File
	Stat(path string) File
	List(dir string) ([]Entry, error)
	Born(path string) time.Time
	BeingWritten(path string) bool
	IsMountPoint(path string) bool
	CheckWritable(path string) error
	Space(path string) Space
	Outside(path string) string
}

// FS is a node's file tree.
type FS interface {
	Reader
	Write(path string, data []byte) error
	Apply(edit Edit) error
	Overwrite(edit Edit) error
	MakePrivateDir(dir string) error
	Remove(path string) error
	RemoveIfEmpty(dir string)
}

// Tree is the FS of a folder on this machine.
type Tree struct{ root string }

// New returns the tree under an absolute path; "/" is this machine.
func New(root string) Tree { return Tree{filepath.Clean(root)} }

// Locate returns where a path really is on this machine, with every symlink followed inside the tree.
func (f Tree) Locate(path string) (string, error) { return securejoin.SecureJoin(f.root, path) }

// Outside is a path as this machine names it, with no symlink followed.
func (f Tree) Outside(path string) string { return filepath.Join(f.root, path) }

// locateEntry is Locate, except that the last element may itself be a symlink.
func (f Tree) locateEntry(path string) (string, error) {
	dir, name := filepath.Split(path) // not Dir, which would take .. without following the link before it
	if name == "" || name == "." || name == ".." {
		return f.Locate(path)
	}
	dir, err := f.Locate(dir)
	return filepath.Join(dir, name), err
}

// File is what was at a path at one moment.
type File struct {
	Path     string
	Target   string // the path once symlinks are followed
	Symlink  bool
	Link     string // what the symlink says
	Data     []byte // nil unless it is a regular file
	Mode     fs.FileMode
	UID, GID int
	Size     int64
	Modified time.Time
	Changed  time.Time // the inode's change time, which a restored backup cannot fake
	Err      error
}

// Missing reports whether there is nothing at the path, or only a dangling symlink.
func (f File) Missing() bool {
	return errors.Is(f.Err, fs.ErrNotExist) || errors.Is(f.Err, syscall.ENOTDIR)
}

// Stat is Read without the content, and without an error for a folder.
func (f Tree) Stat(path string) File {
	file := File{Path: path, Target: path}
	located, err := f.locateEntry(path)
	if err != nil {
		file.Err = Cause(err)
		return file
	}
	info, err := os.Lstat(located)
	if file.Symlink = err == nil && info.Mode()&fs.ModeSymlink != 0; file.Symlink {
		file.Link, _ = os.Readlink(located) // It is empty if the link has just been replaced.
		if located, err = f.Locate(path); err != nil {
			file.Err = Cause(err)
			return file
		}
		info, err = os.Stat(located)
	}
	file.Target, file.Err = filepath.Join("/", strings.TrimPrefix(located, f.root)), Cause(err)
	if err != nil {
		return file
	}
	stat := info.Sys().(*syscall.Stat_t)
	file.Mode, file.UID, file.GID = info.Mode(), int(stat.Uid), int(stat.Gid)
	file.Size = info.Size()
	file.Modified, file.Changed = info.ModTime(), time.Unix(stat.Ctim.Unix())
	return file
}

// Born returns when a file or folder was created. It is the zero time if there is none, or the file system does not say.
func (f Tree) Born(path string) time.Time {
	located, err := f.Locate(path)
	if err != nil {
		return time.Time{}
	}
	var stat unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, located, 0, unix.STATX_BTIME, &stat); err != nil || stat.Mask&unix.STATX_BTIME == 0 {
		return time.Time{}
	}
	return time.Unix(stat.Btime.Sec, int64(stat.Btime.Nsec))
}

// Read reads a file. A pipe or a device reads as empty, so that it cannot block us.
func (f Tree) Read(path string) File {
	file := f.Stat(path)
	switch {
	case file.Err != nil:
	case file.Mode.IsDir():
		file.Err = syscall.EISDIR
	case file.Mode.IsRegular():
		file.Data, file.Err = readBounded(f.Outside(file.Target))
		file.Changed = changedBy(f.Outside(file.Target), file)
	}
	return file
}

// changedBy returns a time of change that is no older than the content that has been read. A write may have begun since
// the first look, and the kernel stamps a file that it empties only once it has done so.
func changedBy(located string, file File) time.Time {
	if len(file.Data) == 0 && hasWriter(located) {
		return time.Now()
	}
	var stat unix.Stat_t
	if err := unix.Stat(located, &stat); err != nil {
		return file.Changed
	}
	return time.Unix(stat.Ctim.Unix())
}

// ReadWhole is Read with no bound, for the steward's own files: it must be able to read whatever it has written.
func (f Tree) ReadWhole(path string) File {
	file := f.Read(path)
	if errors.Is(file.Err, ErrTooLarge) {
		data, err := os.ReadFile(f.Outside(file.Target))
		file.Data, file.Err = data, Cause(err)
	}
	return file
}

func readBounded(located string) ([]byte, error) {
	opened, err := os.OpenFile(located, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, Cause(err)
	}
	defer opened.Close()
	data, err := io.ReadAll(io.LimitReader(opened, MaxFileSize+1))
	if len(data) > MaxFileSize {
		return nil, ErrTooLarge
	}
	return data, Cause(err)
}

// Entry is a name in a folder. A symlink is never a Dir.
type Entry struct {
	Name string
	Dir  bool
}

// List returns a folder's entries in byte order. A missing folder has none.
func (f Tree) List(dir string) ([]Entry, error) {
	located, err := f.Locate(dir)
	if err != nil {
		return nil, Cause(err)
	}
	found, err := os.ReadDir(located)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []Entry
	for _, entry := range found {
		entries = append(entries, Entry{entry.Name(), entry.IsDir()})
	}
	return entries, Cause(err)
}

// BeingWritten reports whether some process has the file open for writing, so
// that what it holds may be only the first half. The kernel grants a read lease
// only when there is no writer.
func (f Tree) BeingWritten(path string) bool {
	located, err := f.Locate(path)
	return err == nil && hasWriter(located)
}

func hasWriter(located string) bool {
	fd, err := unix.Open(located, unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Close(fd) }()
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK); err != nil {
		return errors.Is(err, unix.EAGAIN)
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	return false
}

// Cause strips the operation and this machine's path from an error.
func Cause(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	return err
}

func failure(verb, path string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot %s %s: %w", verb, path, Cause(err))
}

// Within reports whether path is dir or lies below it.
func Within(path, dir string) bool {
	path, dir = filepath.Clean(path), filepath.Clean(dir)
	return path == dir || strings.HasPrefix(path, strings.TrimSuffix(dir, "/")+"/")
}

// openRegular opens a file that may be far too large to Read.
func openRegular(tree Reader, path string) (*os.File, error) {
	found := tree.Stat(path)
	if found.Err != nil {
		return nil, found.Err
	}
	if !found.Mode.IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return os.OpenFile(tree.Outside(found.Target), os.O_RDONLY|syscall.O_NONBLOCK, 0)
}

// Tail returns the whole lines in the last bytes of a log.
func Tail(tree Reader, path string, most int64) (string, error) {
	file, err := openRegular(tree, path)
	if err != nil {
		return "", failure("read", path, err)
	}
	defer file.Close()
	start, _ := file.Seek(-most, io.SeekEnd) // This fails for a shorter file, which is then read from its start.
	data, err := io.ReadAll(io.LimitReader(file, most))
	text := string(data)
	if start > 0 {
		_, text, _ = strings.Cut(text, "\n")
	}
	return text, failure("read", path, err)
}
