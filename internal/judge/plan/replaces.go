package plan

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// ReplacesAPIServer reports whether the plan's restart is likely to give the node a new API server. RKE2 keeps
// a pod whose manifest stays the same. An edit counts unless it is known to be about something else.
func (p *Plan) ReplacesAPIServer(node *rke2.Snapshot) bool {
	loaded := p.Pending.Loaded
	before := loaded.APIServer(loaded.Config).Flags.Args()
	after := p.After.APIServer(p.After.Config).Flags.Args()
	if !slices.Equal(before, after) || len(p.HandEdits.Present) > 0 {
		return true
	}
	for _, key := range p.Pending.Keys {
		if !leavesAPIServerAlone(key) {
			return true
		}
	}
	named := node.NamedFiles()
	for _, path := range slices.Concat(p.Pending.Others, p.Pending.Credentials) {
		if named.At(path).Pod == rke2.KubeAPIServer || slices.Contains(node.Unit.EnvFiles, path) {
			return true
		}
	}
	return false
}

func leavesAPIServerAlone(key string) bool {
	prefixes := []string{
		"kubelet-", "kube-proxy-", "kube-scheduler-", "kube-controller-manager-",
		"node-label", "node-taint", "private-registry", "etcd-snapshot-", "etcd-s3", "write-kubeconfig",
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
