// Package aging finds what goes wrong on a node with time alone: certificates run out, snapshots stop, and etcd's database fills.
package aging

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const day = 24 * time.Hour

// Report is how a node has aged. Its JSON form is promised to users.
type Report struct {
	// Certificates is nil until RKE2 has made some.
	Certificates *Certificates `json:"certificates,omitempty"`
	// Snapshots and Database are nil but on a running member of etcd.
	Snapshots *Snapshots `json:"etcdSnapshots,omitempty"`
	Database  *Database  `json:"etcdDatabase,omitempty"`
}

// Of judges a node. loaded is the config that RKE2 runs with.
func Of(node *observe.Node, loaded rke2.Config) (Report, finding.List) {
	report := Report{Certificates: certificatesOf(node.Machine)}
	found := append(troubles(node, node.Certificates.All), damage(node.Machine)...)
	if !node.Up() || !node.Role.HasEtcd() {
		return report, found
	}
	report.Snapshots, report.Database = snapshotsOf(node.Machine, loaded), databaseOf(node.Machine, loaded)
	found.Add(report.Snapshots.findings(node.Machine)...)
	found.Add(report.Database.findings()...)
	return report, found
}
