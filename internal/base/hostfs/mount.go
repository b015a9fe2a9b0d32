package hostfs

import (
	"errors"
	"path/filepath"
	"strconv"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// ErrMountPoint is the error for a file that is mounted by itself, such as by a bind mount.
var ErrMountPoint = errors.New("it is a mount point, and so cannot be replaced; mount its folder instead")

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
