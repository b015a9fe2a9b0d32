package prove

import (
	"strconv"

	"github.com/rke2-steward/rke2-steward/internal/format/audit"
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

// IsFull reports whether events are likely to be lost already. It is false for a disk of which nothing is known.
func (l *LogSpace) IsFull() bool { return l != nil && l.Free < mebibyte }

// StopsRequests reports whether the API server refuses requests, since it cannot log them.
func (l LogSpace) StopsRequests() bool { return l.Strict && l.IsFull() }

// spaceOf is nil if there is no log, or its disk cannot be asked.
func (s Subject) spaceOf(log string) *LogSpace {
	if log == "" {
		return nil
	}
	free, used, err := s.target.DiskOf(log)
	if err != nil {
		return nil
	}
	const withNoBound = 1024 * mebibyte
	flags := s.Manifest.Flags
	space := LogSpace{Path: log, Free: free, Needed: withNoBound, Strict: flags.Last(audit.FlagMode).Value == audit.Strict}
	size, _ := strconv.ParseInt(flags.Last(audit.FlagMaxSize).Value, 10, 32)
	backups, _ := strconv.ParseInt(flags.Last(audit.FlagMaxBackup).Value, 10, 32)
	if size != 0 && backups != 0 {
		space.Needed = max((backups+1)*size*mebibyte-used, 0) + size*mebibyte
	}
	return &space
}
