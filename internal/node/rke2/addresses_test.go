package rke2

import (
	"os"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

const (
	dataDir    = "/var/lib/rancher/rke2/"
	workerMark = "/etc/systemd/system/multi-user.target.wants/" + AgentUnit
)

func TestLocalAPI(t *testing.T) {
	const kubeconfig = dataDir + "agent/kubelet.kubeconfig"
	for want, tree := range map[string]files{
		"127.0.0.1:6443": {},
		"[::1]:6443":     {workerMark: "", kubeconfig: "clusters: [{cluster: {server: 'https://[::1]:6443'}}]"},
		"127.0.0.1:7443": {workerMark: "", "config.yaml": "lb-server-port: 7444"},
	} {
		if got := snapshot(t, "", tree).LocalAPI(); got != want {
			t.Errorf("%q: %s, want %s", tree, got, want)
		}
	}
}

func TestWhichStartsNeedTheServerURL(t *testing.T) {
	const server, wal = "server: https://lb:9345\n", dataDir + "server/db/etcd/member/wal/0.wal"
	const saved = dataDir + "agent/etc/rke2-agent-load-balancer.json"
	for name, c := range map[string]struct {
		needs bool
		tree  files
	}{
		"the first server":             {false, files{}},
		"a server that has not joined": {true, files{"config.yaml": server}},
		"a member of etcd":             {false, files{"config.yaml": server, wal: ""}},
		"a server with no etcd":        {true, files{"config.yaml": server + "disable-etcd: true"}},
		"an external datastore":        {false, files{"config.yaml": server + "datastore-endpoint: postgres://db"}},
		"a new worker":                 {true, files{"config.yaml": server, workerMark: ""}},
		"a worker that knows others":   {false, files{"config.yaml": server, workerMark: "", saved: `{"ServerURL": "https://lb:9345", "ServerAddresses": ["a:9345"]}`}},
		"behind another URL":           {true, files{"config.yaml": server, workerMark: "", saved: `{"ServerURL": "https://old:9345", "ServerAddresses": ["a:9345"]}`}},
	} {
		if got := snapshot(t, "", c.tree).ServerNeededAtStart(); (got == "https://lb:9345") != c.needs {
			t.Errorf("%s: %q", name, got)
		}
	}
}

func TestAnImportIsSeenWhileItsArchiveIsOpen(t *testing.T) {
	root := testtree.Dir(t, files{"/data/agent/images/a.tar": "", "/data/agent/images/b.tar": "-> ../../../b.tar", "/b.tar": ""})
	config := []byte("data-dir: " + root + "/data")
	node := Read(hostfs.NewView(hostfs.New("/")).With(hostfs.Edit{Path: DefaultConfigFile, After: config}), Hints{Machine: NewMachine(nil, os.Getpid())})
	archive, err := os.Open(root + "/b.tar")
	if err != nil {
		t.Fatal(err)
	}
	during := node.Importing()
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	if after := node.Importing(); during != root+"/data/agent/images/b.tar" || after != "" {
		t.Errorf("while it is open: %q; after: %q", during, after)
	}
}
