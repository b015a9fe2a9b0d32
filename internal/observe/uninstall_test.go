package observe

import (
	"maps"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/rke2"
	"github.com/rke2-steward/rke2-steward/internal/store"
	"github.com/rke2-steward/rke2-steward/internal/testtree"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func TestOnlyAnUninstalledRKE2IsForgotten(t *testing.T) {
	type files = testtree.Files
	const revision = "0123456789ab"
	unit := files{"/usr/lib/systemd/system/rke2-server.service": "[Service]\nExecStart=/usr/bin/rke2 server"}
	data := files{"/srv/data/agent/kubelet.kubeconfig": ""}
	config := files{"config.yaml": "data-dir: /srv/data", "steward/" + revision + "/admission.yaml": ""}
	policy := files{"steward.yaml": "version: 1"}
	stopped, running := systemd.Unit{State: "inactive"}, systemd.Unit{State: "active", Invocation: "proven"}

	for name, c := range map[string]struct {
		parts               []files
		service             systemd.Unit
		uninstalling, wiped bool
	}{
		"stopped":                                 {[]files{unit, data, config, policy}, stopped, false, false},
		"its data disk is not mounted yet":        {[]files{unit, config, policy}, stopped, false, false},
		"its config folder is moved away":         {[]files{unit, data}, stopped, false, false},
		"the same while it runs":                  {[]files{unit, data}, running, false, false},
		"the script has removed the unit":         {[]files{data, config, policy}, stopped, true, false},
		"and half of the config folder":           {[]files{data, policy}, stopped, true, false},
		"and the config folder, but not the data": {[]files{data}, stopped, true, true},
		"and all": {nil, stopped, true, true},
		"it is installed anew, with a new policy": {[]files{unit, policy}, stopped, false, true},
	} {
		tree := files{}
		for _, part := range c.parts {
			maps.Copy(tree, part)
		}
		node := &Node{Live: true, Service: c.service, Snapshot: rke2.Read(testtree.New(t, tree).View(), rke2.Hints{}), State: &store.State{
			Current: store.Deployment{Revision: revision},
			Inputs:  store.Inputs{Invocation: "proven", Revision: revision, Files: map[string]store.Input{rke2.DefaultConfigFile: {Data: []byte(config["config.yaml"])}}},
		}}
		if _, saved := tree["steward.yaml"]; saved {
			node.Policy, node.PolicyFindings = node.readPolicy(&Draft{Data: []byte(policy["steward.yaml"])})
		}
		if node.Uninstalling() != c.uninstalling || node.wiped() != c.wiped {
			t.Errorf("%s: uninstalling %t, wiped %t", name, node.Uninstalling(), node.wiped())
		}
	}
}
