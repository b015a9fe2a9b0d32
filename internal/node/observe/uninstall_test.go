package observe

import (
	"maps"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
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

	masked := files{"/etc/systemd/system/rke2-server.service": "-> /dev/null", "/dev/null": ""}
	newData := files{"/var/lib/rancher/rke2/agent/kubelet.kubeconfig": ""}
	another := systemd.Unit{State: "active", Invocation: "another"}
	before, after := time.Now().Add(-time.Hour), time.Now().Add(time.Hour) // the tree is made

	for name, c := range map[string]struct {
		parts   []files
		service systemd.Unit
		proven  time.Time
		want    Installation
	}{
		"stopped":                                 {[]files{unit, data, config, policy}, stopped, after, Intact},
		"masked":                                  {[]files{masked, data, config, policy}, stopped, after, Intact},
		"its data disk is not mounted yet":        {[]files{unit, config, policy}, stopped, after, Intact},
		"nor is its config":                       {[]files{unit}, stopped, after, Missing},
		"its config folder is moved away":         {[]files{unit, data}, stopped, after, Intact},
		"the same while it runs":                  {[]files{unit, data}, running, after, Intact},
		"the same, and it was restarted":          {[]files{unit, newData}, another, after, Intact},
		"the script has removed the unit":         {[]files{data, config, policy}, stopped, after, Missing},
		"and half of the config folder":           {[]files{data, policy}, stopped, after, Missing},
		"and the config folder, but not the data": {[]files{data}, stopped, after, Gone},
		"and all": {nil, stopped, after, Gone},
		"it is installed anew, with a new policy": {[]files{unit, policy}, stopped, after, Gone},
		"and has started":                         {[]files{unit, policy, newData}, another, before, Gone},
	} {
		content := files{}
		for _, part := range c.parts {
			maps.Copy(content, part)
		}
		tree := testtree.New(t, content)
		proven := map[string]store.Input{rke2.DefaultConfigFile: {Data: []byte(config["config.yaml"])}}
		node := &Node{Run: Run{Machine: Machine{FS: tree, Live: true, Service: c.service, Snapshot: rke2.Read(hostfs.NewView(tree), rke2.Hints{})}, State: &store.State{
			Current: deploy.Deployment{Revision: revision},
			Inputs:  store.Inputs{Invocation: "proven", Revision: revision, Taken: c.proven, Files: proven},
		}}}
		node.Policy, node.PolicyFindings = (&Observer{}).readPolicy(node.Machine)
		if got := node.installation(); got != c.want {
			t.Errorf("%s: %d, want %d", name, got, c.want)
		}
	}
}
