package rke2

import (
	"path/filepath"
	"regexp"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

const rancherDropIn = "50-rancher.yaml"

// RancherAgentConfig is on each node that has Rancher's agent.
const RancherAgentConfig = "/etc/rancher/agent/config.yaml"

// RancherDropIn is the file in which Rancher keeps its settings.
func (c Config) RancherDropIn() string { return filepath.Join(c.DropInDir(), rancherDropIn) }

// ProvisionedByRancher reports whether Rancher's agent writes this node's config. The agent's presence does not tell, since
// Rancher also installs it on clusters that it has only imported. Every plan that has RKE2's config has this drop-in.
func (s *Snapshot) ProvisionedByRancher() bool {
	return s.Files.Exists(s.Config.RancherDropIn())
}

// HasRancherAgent reports whether Rancher runs its Jobs on this node, whether it has provisioned or imported the cluster.
func (s *Snapshot) HasRancherAgent() bool {
	return s.ProvisionedByRancher() || s.Files.Exists(RancherAgentConfig)
}

var managerHeaders = []struct {
	name    string
	comment *regexp.Regexp
}{
	{"Ansible", regexp.MustCompile(`(?im)^#.*(ansible[ _]managed|managed by ansible)`)},
	{"Puppet", regexp.MustCompile(`(?im)^#.*managed by puppet`)},
	{"Salt", regexp.MustCompile(`(?im)^#.*managed by salt`)},
	{"Chef", regexp.MustCompile(`(?im)^#.*(managed|generated) by chef`)},
}

// Manager names the program that owns a file and will write it again, or is "".
func (s *Snapshot) Manager(path string) string {
	provisioned := path == ConfigDir+"/registries.yaml"
	if s.ProvisionedByRancher() && (provisioned || filepath.Base(path) == rancherDropIn || hostfs.Within(path, ConfigDir+"/config") ||
		hostfs.Within(path, s.Config.DataPath("etc")) || hostfs.Within(path, s.Config.DataPath("system-agent-installer"))) {
		return "Rancher"
	}
	const bootstrapped = "/cluster-api/bootstrap-success.complete"
	if (provisioned || path == DefaultConfigFile) && (s.Files.Exists("/run"+bootstrapped) || s.Files.Exists("/etc"+bootstrapped)) {
		return "Cluster API"
	}
	for _, manager := range managerHeaders {
		if manager.comment.Match(s.Files.Read(path).Data) {
			return manager.name
		}
	}
	return ""
}
