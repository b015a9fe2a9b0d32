package rke2

import "testing"

func TestRancherOwnsFilesOnlyWhereItHasProvisionedTheNode(t *testing.T) {
	const agent, registries = "/etc/rancher/agent/config.yaml", ConfigDir + "/registries.yaml"
	for name, c := range map[string]struct {
		tree     files
		manager  string
		hasAgent bool
	}{
		"no Rancher":  {files{}, "", false},
		"imported":    {files{agent: ""}, "", true},
		"provisioned": {files{agent: "", "config.yaml.d/50-rancher.yaml": "{}"}, "Rancher", true},
	} {
		node := snapshot(t, "", c.tree)
		if got := node.Manager(registries); got != c.manager || node.HasRancherAgent() != c.hasAgent {
			t.Errorf("%s: the manager is %q, and it has the agent: %t", name, got, node.HasRancherAgent())
		}
	}
}
