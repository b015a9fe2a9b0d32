package prove

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// LogSpace is the room that the audit log has. Its JSON form is promised to users.
type LogSpace struct {
	Path string `json:"path"`
	Free int64  `json:"freeBytes"`
	// Needed is what its rotation may still take and one more file, or a gibibyte if the rotation has no bound.
	Needed int64 `json:"neededBytes"`
	// Strict says that requests fail when the disk is full.
	Strict bool `json:"strict"`
}

const mebibyte = 1 << 20

// IsLow reports whether the disk could fill by the log alone.
func (l LogSpace) IsLow() bool { return l.Free < l.Needed }

// IsFull reports whether events are likely to be lost already.
func (l LogSpace) IsFull() bool { return l.Free < mebibyte }

// StopsRequests reports whether the API server refuses requests, since it cannot log them.
func (l LogSpace) StopsRequests() bool { return l.Strict && l.IsFull() }

// logSpace is nil if the API server writes no audit log to a file.
func logSpace(node *observe.Node) *LogSpace {
	flags := node.Manifest.Flags
	path := flags.AuditLogFile()
	if path == "" {
		return nil
	}
	space, err := spaceOf(path, flags)
	if err != nil {
		return nil
	}
	return &space
}

func spaceOf(path string, flags rke2.Flags) (LogSpace, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(filepath.Dir(path), &disk); err != nil {
		return LogSpace{}, err
	}
	// The API server runs as root, which may also use the blocks that are reserved.
	space := LogSpace{Path: path, Free: int64(disk.Bfree) * disk.Bsize, Strict: flags.Last(audit.FlagMode).Value == audit.Strict}
	size, _ := strconv.ParseInt(flags.Last(audit.FlagMaxSize).Value, 10, 32)
	backups, _ := strconv.ParseInt(flags.Last(audit.FlagMaxBackup).Value, 10, 32)
	if size == 0 || backups == 0 {
		const withNoBound = 1024 * mebibyte
		space.Needed = withNoBound
		return space, nil
	}
	space.Needed = max((backups+1)*size*mebibyte-usedBy(path), 0) + size*mebibyte
	return space, nil
}

// usedBy adds up a log and its rotated files, which have a time before the extension.
func usedBy(path string) (used int64) {
	stem := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	entries, _ := os.ReadDir(filepath.Dir(path))
	for _, entry := range entries {
		isOfLog := entry.Name() == filepath.Base(path) || strings.HasPrefix(entry.Name(), stem+"-")
		if info, err := entry.Info(); err == nil && isOfLog {
			used += info.Size()
		}
	}
	return used
}
