package rke2

import (
	"cmp"
	"strings"

	"github.com/robfig/cron/v3"
)

// SnapshotSchedule is when RKE2 takes etcd's snapshots. With one that is not valid, it takes none.
func (c Config) SnapshotSchedule() (schedule cron.Schedule, isValid bool) {
	text := cmp.Or(c.Text(KeySnapshotSchedule), "0 */12 * * *")
	// The parser panics on a time zone with nothing after it.
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return nil, false
	}
	schedule, err := cron.ParseStandard(text)
	return schedule, err == nil
}
