package hostfs

import (
	"bytes"
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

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
