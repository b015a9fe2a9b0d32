package observe

import (
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/systemd"
)

// Node is one observation. It holds no connection, and cannot write. A function takes the part of it that it needs.
type Node struct {
	Run
	Asked
	Link

	Paused string // who did, or ""
	// While Installation is Gone, State is not what is stored, but what is to be left of that.
	Installation Installation
	// HasPrevious says that State is made up from an earlier policy.
	HasPrevious bool
}

// Machine is RKE2's files and its unit, as a steward with no memory would see them.
type Machine struct {
	*rke2.Snapshot
	FS  hostfs.Reader
	Now time.Time
	// Secrets are those of all files that have been read.
	Secrets *secret.Filter
	// Certificates are those on the disk, until WithServed adds what the components serve.
	Certificates certs.Set

	// Live is false for a tree of files, which has none of the rest.
	Live       bool
	Boot       string
	Service    systemd.Unit
	ServiceErr error
}

// Up reports whether RKE2 is running or on its way there.
func (m Machine) Up() bool { return m.Live && m.ServiceErr == nil && !m.Service.Stopped() }

// BeforeFirstStart reports whether files can go in place with no restart: in a tree, and before RKE2's first start.
func (m Machine) BeforeFirstStart() bool {
	return !m.Live || m.ServiceErr == nil && !m.HasStarted() && m.Service.PID == 0
}

// UntouchedSinceStart reports whether a file is as it was when RKE2 started.
func (m Machine) UntouchedSinceStart(path string) bool {
	return !m.Files.Stat(path).Changed.After(m.Service.Started)
}

// Asked is the policy in the node's file, or the draft that stands in for it.
type Asked struct {
	Policy         *policy.Policy // nil if it is missing, empty or invalid
	PolicyFindings finding.List
	IsDraft        bool
}

// HasPolicyFile reports whether there is a policy, valid or not.
func (a Asked) HasPolicyFile() bool { return a.Policy != nil || a.PolicyFindings != nil }

// PolicyDigest is the digest of the policy, or "" if there is no valid one.
func (a Asked) PolicyDigest() deploy.PolicyDigest {
	if a.Policy == nil {
		return ""
	}
	return a.Policy.Digest()
}

// Waived returns the policy's reason for waiving a code, or "".
func (a Asked) Waived(code finding.Code) string {
	if a.Policy == nil {
		return ""
	}
	return a.Policy.Waive[code]
}

// AcceptedInFile returns the policy's reason for accepting a loss, or "".
func (a Asked) AcceptedInFile(loss deploy.LossID) string {
	if a.Policy == nil {
		return ""
	}
	return a.Policy.Accept[loss]
}

// Link is the cluster as a live node sees it.
type Link struct {
	Name       string        // of the Node, once RKE2 has made the kubelet's certificate
	Cluster    *kube.Cluster // nil if no API server answers
	ClusterErr error
}

// PeerWithPolicy names another server that reports a policy, or is "".
func (l Link) PeerWithPolicy() string {
	if l.Cluster == nil {
		return ""
	}
	for _, peer := range l.Cluster.Peers() {
		if peer.HasSteward() && peer.Wants() != "" {
			return peer.Name
		}
	}
	return ""
}
