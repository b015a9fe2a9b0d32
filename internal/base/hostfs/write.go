package hostfs

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// TempSuffix ends the name of a file in the making. RKE2 reads hidden drop-ins too, so it is not ".yaml".
const TempSuffix = ".steward-tmp"

// ErrChanged means that someone else saved the file after we read it, or has it open for writing. Their version is in place.
var ErrChanged = errors.New("someone else has changed it meanwhile, or is doing so")

// Edit takes a file from one content to another. Nil stands for "no file".
type Edit struct {
	Path          string
	Before, After []byte
}

// Write replaces or creates a file, atomically and durably. A file that exists keeps its
// mode, owner, labels and symlink; a new one is for its owner alone.
func (f Tree) Write(path string, data []byte) error {
	return failure("write", path, f.stage(path, data, os.Rename))
}

// Apply makes an edit atomically and durably, or fails with ErrChanged if the file is not as the edit expects.
func (f Tree) Apply(edit Edit) error {
	if err := f.checkUnchanged(edit); err != nil {
		return err
	}
	if f.IsMountPoint(edit.Path) {
		return failure("write", edit.Path, ErrMountPoint)
	}
	if edit.After == nil {
		return f.Remove(edit.Path)
	}
	return failure("write", edit.Path, f.stage(edit.Path, edit.After, func(temp, target string) error {
		return swap(temp, target, edit.Before)
	}))
}

func (f Tree) checkUnchanged(edit Edit) error {
	current := f.Read(edit.Path)
	if current.Err != nil && !current.Missing() {
		return failure("read", edit.Path, current.Err)
	}
	if !Same(current.Data, edit.Before) || f.BeingWritten(edit.Path) {
		return failure("write", edit.Path, ErrChanged)
	}
	return nil
}

// Same compares contents, and tells an empty file from none.
func Same(a, b []byte) bool { return (a == nil) == (b == nil) && bytes.Equal(a, b) }

// swap puts temp in target's place and looks at what it displaced, so that no save can slip in between.
func swap(temp, target string, expected []byte) error {
	flags := uint(unix.RENAME_EXCHANGE)
	if expected == nil {
		flags = unix.RENAME_NOREPLACE
	}
	rename := func() error { return unix.Renameat2(unix.AT_FDCWD, temp, unix.AT_FDCWD, target, flags) }
	switch err := rename(); {
	case errors.Is(err, unix.EINVAL), errors.Is(err, unix.ENOSYS):
		return os.Rename(temp, target) // NFS and the like; Apply's own comparison has to do.
	case errors.Is(err, unix.EEXIST), errors.Is(err, unix.ENOENT):
		return ErrChanged
	case err != nil || expected == nil:
		return err
	}
	// Whoever still has it open would write to a file that is about to go. With nobody, its content is final.
	if !hasWriter(temp) {
		if displaced, err := readBounded(temp); err == nil && bytes.Equal(displaced, expected) {
			return nil
		}
	}
	if err := rename(); err != nil {
		return errors.Join(err, os.Rename(temp, target))
	}
	return ErrChanged
}

// stage writes data beside the file that path leads to, and has commit move it into place.
func (f Tree) stage(path string, data []byte, commit func(temp, target string) error) error {
	target, err := f.Locate(path)
	if err != nil {
		return err
	}
	dir := filepath.Dir(target)
	if err := makeDirs(dir); err != nil {
		return err
	}
	// One name for each target: a crash leaves at most one, and the next write takes it away.
	temp := filepath.Join(dir, "."+filepath.Base(target)+TempSuffix)
	_ = os.Remove(temp)
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(temp) }()
	_, err = file.Write(data)
	if err := errors.Join(err, inherit(file, target), file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := commit(temp, target); err != nil {
		return err
	}
	return syncDir(dir)
}

// inherit gives a new file the owner, mode, SELinux label, ACL and room of the one it replaces.
func inherit(file *os.File, original string) error {
	info, err := os.Stat(original)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	// With this room, Overwrite can put the old content back on a full disk. Not every file system can reserve it.
	_ = reserve(file, info.Size())

	const maxAttrSize = 64 << 10
	names, value := make([]byte, maxAttrSize), make([]byte, maxAttrSize)
	if size, err := unix.Listxattr(original, names); err == nil {
		for name := range strings.SplitSeq(string(names[:size]), "\x00") {
			if size, err := unix.Getxattr(original, name, value); err == nil {
				_ = unix.Fsetxattr(int(file.Fd()), name, value[:size], 0) // not every attribute is ours to set
			}
		}
	}
	stat := info.Sys().(*syscall.Stat_t)
	return errors.Join(file.Chmod(info.Mode().Perm()), file.Chown(int(stat.Uid), int(stat.Gid)))
}

func makeDirs(dir string) error {
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeDirs(filepath.Dir(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return syncDir(filepath.Dir(dir))
}

func syncDir(dir string) error {
	opened, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(opened.Sync(), opened.Close())
}

// MakePrivateDir makes sure of a folder that only its owner can enter.
func (f Tree) MakePrivateDir(dir string) error {
	located, err := f.Locate(dir)
	if err != nil {
		return failure("create", dir, err)
	}
	if info, err := os.Stat(located); err == nil && info.Mode() == fs.ModeDir|0o700 {
		return nil
	}
	if err := makeDirs(located); err != nil {
		return failure("create", dir, err)
	}
	return failure("create", dir, os.Chmod(located, 0o700))
}

// Remove durably deletes a file, or a folder with all in it. It is fine if there is none.
func (f Tree) Remove(path string) error {
	located, err := f.locateEntry(path)
	if err != nil {
		return failure("remove", path, err)
	}
	if _, err := os.Lstat(located); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return failure("remove", path, errors.Join(os.RemoveAll(located), syncDir(filepath.Dir(located))))
}

// RemoveIfEmpty deletes a folder that holds nothing, and leaves any other.
func (f Tree) RemoveIfEmpty(dir string) {
	if located, err := f.locateEntry(dir); err == nil {
		_ = unix.Rmdir(located)
	}
}

// CheckWritable reports why a file could not be replaced now. It writes nothing.
func (f Tree) CheckWritable(path string) error {
	const spareBytes = 4 << 20 // a change and its rollback write far less
	located, err := f.Locate(path)
	if err != nil {
		return failure("write", path, err)
	}
	if err := unix.Access(located, unix.W_OK); errors.Is(err, unix.EPERM) || errors.Is(err, unix.EROFS) {
		return failure("write", path, err) // immutable, or a read-only mount of its own
	}
	if f.IsMountPoint(path) {
		return failure("write", path, ErrMountPoint)
	}
	dir := filepath.Dir(located)
	for errors.Is(unix.Access(dir, unix.F_OK), fs.ErrNotExist) {
		dir = filepath.Dir(dir)
	}
	var disk unix.Statfs_t
	if err := errors.Join(unix.Access(dir, unix.W_OK), unix.Statfs(dir, &disk)); err != nil {
		return failure("write", path, err)
	}
	if disk.Blocks > 0 && disk.Bfree*uint64(disk.Bsize) < spareBytes || disk.Files > 0 && disk.Ffree < 16 {
		return failure("write", path, unix.ENOSPC)
	}
	return nil
}

// IsDiskFull reports whether a write failed for lack of space.
func IsDiskFull(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }

// Overwrite makes an edit inside the file that is there, and so needs no new space unless the file grows.
// It is not atomic. It is only for the way back: on a full disk, where Apply cannot work, and for a file that a pod has mounted and reloads.
func (f Tree) Overwrite(edit Edit) error {
	if edit.Before == nil {
		return failure("write", edit.Path, unix.ENOSPC)
	}
	if err := f.checkUnchanged(edit); err != nil {
		return err
	}
	located, err := f.Locate(edit.Path)
	if err != nil {
		return failure("write", edit.Path, err)
	}
	file, err := os.OpenFile(located, os.O_WRONLY, 0)
	if err != nil {
		return failure("write", edit.Path, err)
	}
	return failure("write", edit.Path, errors.Join(overwrite(file, edit), file.Close()))
}

func overwrite(file *os.File, edit Edit) error {
	size := int64(len(edit.After))
	// A write that runs out of space halfway would leave half of each content.
	if len(edit.After) > len(edit.Before) {
		if err := reserve(file, size); err != nil {
			return err
		}
	}
	// Empty lines cover the old end, so that the file means the same if we are killed before it is cut.
	padding := bytes.Repeat([]byte("\n"), max(0, len(edit.Before)-len(edit.After)))
	if _, err := file.Write(append(bytes.Clone(edit.After), padding...)); err != nil {
		return err
	}
	return errors.Join(file.Truncate(size), file.Sync())
}

// reserve gives a file the space to grow to a size, and leaves its content as it is.
func reserve(file *os.File, size int64) error {
	return unix.Fallocate(int(file.Fd()), unix.FALLOC_FL_KEEP_SIZE, 0, size)
}

// ErrMountPoint is the error for a file that is mounted by itself, such as by a bind mount.
var ErrMountPoint = errors.New("it is a mount point, and so cannot be replaced; mount its folder instead")

// Space is in bytes. Both are zero if they are not known.
type Space struct{ Available, Total int64 }

// Space is that of the disk which a path is on, without what is reserved for root.
func (f Tree) Space(path string) Space {
	var disk unix.Statfs_t
	located, err := f.Locate(path)
	if err != nil || unix.Statfs(located, &disk) != nil {
		return Space{}
	}
	return Space{Available: int64(disk.Bavail) * disk.Bsize, Total: int64(disk.Blocks) * disk.Bsize}
}

// IsMountPoint reports whether a file is mounted by itself. No rename can replace such a file.
func (f Tree) IsMountPoint(path string) bool {
	located, err := f.Locate(path)
	if err != nil {
		return false
	}
	// Device numbers do not tell, since a bind mount may be of the same disk.
	ofFile, ofFolder := mountID(located), mountID(filepath.Dir(located))
	return ofFile != "" && ofFolder != "" && ofFile != ofFolder
}

// mountID is "" for a path that does not exist.
func mountID(located string) string {
	fd, err := unix.Open(located, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Close(fd) }()
	self, err := procfs.Self()
	if err != nil {
		return ""
	}
	info, err := self.FDInfo(strconv.Itoa(fd))
	if err != nil {
		return ""
	}
	return info.MntID
}
