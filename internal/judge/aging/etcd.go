package aging

import (
	"cmp"
	"regexp"
	"strconv"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Snapshots are the member's own, on its disk. RKE2 keeps those beside any in S3.
type Snapshots struct {
	Folder string    `json:"folder"`
	Newest time.Time `json:"newest,omitzero"`
	// IsOverdue says that the schedule has asked for a newer one.
	IsOverdue bool `json:"overdue"`

	missed time.Time
}

// snapshotName ends in the time at which it was taken, which a copy keeps. One that is being written ends in .part.
var snapshotName = regexp.MustCompile(`-(\d{10})(\.zip)?$`)

// snapshotsOf is nil where none are scheduled.
func snapshotsOf(node observe.Machine, loaded rke2.Config) *Snapshots {
	// This is for a large database on a slow disk.
	const grace = 30 * time.Minute
	schedule, isValid := loaded.SnapshotSchedule()
	if !isValid || loaded.On("etcd-disable-snapshots") {
		return nil
	}
	snapshots := &Snapshots{Folder: cmp.Or(loaded.Text(rke2.KeySnapshotDir), loaded.DataPath("server/db/snapshots"))}
	entries, _ := node.FS.List(snapshots.Folder)
	for _, entry := range entries {
		if match := snapshotName.FindStringSubmatch(entry.Name); match != nil && !entry.Dir {
			seconds, _ := strconv.ParseInt(match[1], 10, 64)
			// One from a clock that was ahead would hide the lack of later ones.
			if taken := time.Unix(seconds, 0); taken.After(snapshots.Newest) && taken.Before(node.Now.Add(grace)) {
				snapshots.Newest = taken
			}
		}
	}
	// RKE2 names a member as it joins. No snapshot is due from before that.
	since := node.FS.Stat(loaded.DataPath("server/db/etcd/name")).Modified
	if snapshots.Newest.After(since) {
		since = snapshots.Newest
	}
	snapshots.missed = schedule.Next(since.Local())
	snapshots.IsOverdue = !since.IsZero() && !snapshots.missed.IsZero() && node.Now.Sub(snapshots.missed) > grace
	return snapshots
}

func (s *Snapshots) findings(node observe.Machine) finding.List {
	if s == nil || !s.IsOverdue {
		return nil
	}
	const minute = "2006-01-02 15:04 MST"
	newest := "this member has no etcd snapshot"
	if !s.Newest.IsZero() {
		newest = "the newest etcd snapshot is from " + s.Newest.Format(minute)
	}
	return finding.List{finding.SnapshotOverdue.At(finding.In(s.Folder), "%s, and one was due on %s", newest, s.missed.Format(minute)).
		So("A restore would lose all that has happened since.").
		Do("look for the error with `journalctl -u %s -g snapshot`; `rke2 etcd-snapshot save` takes one now", node.Unit.Name)}
}

// Database is the member's file, whose size etcd holds against its quota.
type Database struct {
	Bytes int64 `json:"bytes"`
	Quota int64 `json:"quotaBytes"`

	file string
}

// databaseOf is nil where there is no file, or no quota.
func databaseOf(node observe.Machine, loaded rke2.Config) *Database {
	const usualQuota = 2 << 30
	file := node.FS.Stat(loaded.DataPath("server/db/etcd/member/snap/db"))
	quota, _ := loaded.EtcdSettings().Get("quota-backend-bytes").Value().(int)
	if file.Err != nil || quota < 0 {
		return nil
	}
	return &Database{Bytes: file.Size, Quota: cmp.Or(int64(quota), usualQuota), file: file.Path}
}

func (d *Database) findings() finding.List {
	const mebibyte, warningPercent = 1 << 20, 80
	if d == nil || d.Bytes < d.Quota/100*warningPercent {
		return nil
	}
	return finding.List{finding.DatabaseNearQuota.At(finding.In(d.file), "etcd's database is past %d%% of its quota of %d MiB", warningPercent, d.Quota/mebibyte).
		So("At the quota, etcd refuses every write in the whole cluster.").
		Do("delete objects that are not needed and run `etcdctl defrag`, or raise quota-backend-bytes in etcd-arg")}
}
