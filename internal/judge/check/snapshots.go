package check

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/robfig/cron/v3"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const keyRetention = "etcd-snapshot-retention"

// snapshots finds settings under which etcd's snapshots are not taken, not kept or not uploaded. RKE2 starts with all of them.
func (c *checker) snapshots() {
	if !c.Node.Role.HasEtcd() || c.config.On("etcd-disable-snapshots") {
		return
	}
	if value := c.config.Value(rke2.KeySnapshotSchedule); value.Text != "" {
		c.schedule(value)
	}
	if kept, err := strconv.Atoi(c.config.Text(keyRetention)); err == nil && kept < 1 {
		c.found.Add(finding.SnapshotsAtRisk.At(c.config.Value(keyRetention).Place, "%s is below 1", keyRetention).
			So("No snapshot is ever deleted, so they fill the disk.").Do("write how many to keep; etcd-disable-snapshots turns them off"))
	}
	c.snapshotFolder()
	c.s3()
}

func (c *checker) schedule(value rke2.Value) {
	const key, fix = rke2.KeySnapshotSchedule, `write five fields, the minute first, as in "0 */12 * * *"`
	const noSnapshots = "RKE2 drops the error, and takes no snapshots."
	schedule, isValid := c.config.SnapshotSchedule()
	if !isValid {
		c.found.Add(finding.SnapshotsAtRisk.At(value.Place, "%s is not a schedule", key).So(noSnapshots).Do(fix))
		return
	}
	first := schedule.Next(c.Now)
	_, hasFields := schedule.(*cron.SpecSchedule)
	switch {
	case first.IsZero():
		c.found.Add(finding.SnapshotsAtRisk.At(value.Place, "%s names a day that never comes", key).So("RKE2 takes no snapshots.").Do(fix))
	case hasFields && strings.HasPrefix(withoutZone(value.Text), "* "):
		c.found.Add(finding.SnapshotsAtRisk.At(value.Place, "%s takes a snapshot every minute, since its first field is *", key).
			So("Only the last few minutes' snapshots are kept.").Do("write 0 in the first field"))
	}
}

// snapshotFolder is judged once etcd has data, since the folder may be made with the node.
func (c *checker) snapshotFolder() {
	folder := c.config.Value(rke2.KeySnapshotDir)
	if filepath.IsAbs(folder.Text) && c.Node.Files.Exists(c.config.DataPath("server/db/etcd/member")) && !c.Node.Files.Exists(folder.Text) {
		c.found.Add(finding.SnapshotsAtRisk.At(folder.Place, "%s, %s, does not exist", rke2.KeySnapshotDir, folder.Text).
			ForLackOf(folder.Text).So("RKE2 does not make it, and takes no snapshots.").Do("make the folder"))
	}
}

func withoutZone(schedule string) string {
	zone, rest, _ := strings.Cut(schedule, " ")
	if strings.Contains(zone, "TZ=") {
		return strings.TrimSpace(rest)
	}
	return schedule
}

func (c *checker) s3() {
	const keySecret = "etcd-s3-config-secret"
	given := slices.DeleteFunc(c.config.Keys(), func(key string) bool {
		return !strings.HasPrefix(key, "etcd-s3-") || key == "etcd-s3-retention" || !c.isSet(key)
	})
	atRisk := func(key, cause, fix string) {
		c.found.Add(finding.SnapshotsAtRisk.At(c.config.Value(key).Place, "%s %s", key, cause).So("No snapshot is uploaded.").Do("%s", fix))
	}
	switch {
	case c.config.Text("etcd-s3") == "" && len(given) > 0:
		atRisk(given[0], "is set, and etcd-s3 is not", "add etcd-s3: true; or etcd-s3: false, if that is meant")
		return
	case !c.config.On("etcd-s3"):
		return
	case slices.Contains(given, keySecret) && len(given) > 1:
		c.found.Add(finding.SnapshotsAtRisk.At(c.config.Value(keySecret).Place, "%s is set beside other etcd-s3 keys", keySecret).
			So("RKE2 ignores the Secret, unless all of those have their default values.").Do("keep the settings in one of the two places"))
	case !slices.Contains(given, keySecret) && !slices.Contains(given, "etcd-s3-bucket"):
		atRisk("etcd-s3", "is on, and there is no etcd-s3-bucket", "name the bucket, or "+keySecret)
	}
	if ca := c.config.Text("etcd-s3-endpoint-ca"); filepath.IsAbs(ca) && !c.Node.Files.Exists(ca) {
		c.found.Add(finding.SnapshotsAtRisk.At(c.config.Value("etcd-s3-endpoint-ca").Place, "etcd-s3-endpoint-ca names a file that does not exist").
			ForLackOf(ca).So("No snapshot is uploaded.").Do("put the file on this node, or correct the path"))
	}
	if strings.Contains(strings.TrimSuffix(c.config.Text("etcd-s3-endpoint"), "/"), "/") {
		atRisk("etcd-s3-endpoint", "has a scheme or a path", "write HOST or HOST:PORT; etcd-s3-insecure is for plain HTTP, and etcd-s3-folder for a path")
	}
	if strings.Contains(c.config.Text("etcd-s3-bucket"), "/") {
		atRisk("etcd-s3-bucket", "has a scheme or a path", "write the bucket's name alone; etcd-s3-folder is for a path")
	}
}
