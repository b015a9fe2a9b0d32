package cost

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const (
	data     = "/var/lib/rancher/rke2/"
	archive  = data + "agent/images/core.tar.zst"
	cache    = data + "agent/images/.cache.json"
	database = data + "server/db/etcd/member/snap/db"
	manifest = data + "agent/pod-manifests/kube-apiserver.yaml"
	gibibyte = 1 << 30
)

var saved = time.Date(2026, 1, 2, 3, 4, 5, 600, time.UTC)

type situation struct {
	release string
	files   testtree.Files
	sizes   map[string]int64
	peers   []string
	keeps   bool // its API server
}

func (s situation) estimate(t *testing.T) Estimate {
	root := testtree.Dir(t, s.files)
	for path, size := range s.sizes {
		must(t, testtree.Write(root, testtree.Files{path: ""}))
		must(t, os.Truncate(root+path, size))
		must(t, os.Chtimes(root+path, saved, saved))
	}
	version := rke2.Version{Minor: 34, Patch: 3}
	if s.release != "" {
		version, _ = rke2.ParseVersion(s.release)
	}
	tree := hostfs.New(root)
	snapshot := rke2.Read(hostfs.NewView(tree), rke2.Hints{Version: func(string) rke2.Version { return version }})
	node := &observe.Node{Run: observe.Run{Machine: observe.Machine{Snapshot: snapshot, FS: tree}, State: &store.State{Peers: s.peers}}}
	return Of(node, Restart{ReplacesAPIServer: !s.keeps, Webhooks: []string{"guard.example.test"}})
}

func must(t *testing.T, err error) {
	if err != nil {
		t.Fatal(err)
	}
}

func TestEstimates(t *testing.T) {
	large := map[string]int64{archive: 2 * gibibyte}
	noted := func(size int64) testtree.Files {
		return testtree.Files{cache: fmt.Sprintf(`{%q: {"size": %d, "modTime": "2026-01-02T03:04:05Z", "images": ["a:1"]}}`, archive, size)}
	}
	worker := testtree.Files{data + "agent/kubelet.kubeconfig": ""}
	for name, c := range map[string]struct {
		situation
		seconds    int
		forMinutes bool
		causes     string
		words      string
	}{
		"a plain server":    {situation{}, 5, false, "api-server", "the cluster has no API for a few seconds"},
		"one of several":    {situation{sizes: large, peers: []string{"b:6443"}}, 189, false, "api-server image-import", "while the other servers serve"},
		"an archive":        {situation{sizes: large}, 189, true, "api-server image-import", "run `touch " + cache + "`"},
		"in a subfolder":    {situation{sizes: map[string]int64{data + "agent/images/a/b.tar": 2 * gibibyte}}, 36, false, "api-server image-import", "about 50 seconds"},
		"a list of images":  {situation{sizes: map[string]int64{data + "agent/images/a.txt": gibibyte}}, 5, false, "api-server", "a few seconds"},
		"another runtime":   {situation{sizes: large, files: testtree.Files{"config.yaml": "container-runtime-endpoint: /s"}}, 5, false, "api-server", "a few seconds"},
		"the same pod":      {situation{sizes: large, keeps: true}, 0, false, "api-server image-import", "likely to keep running"},
		"an empty cache":    {situation{sizes: large, files: testtree.Files{cache: ""}}, 189, true, "api-server image-import", "later starts skip them"},
		"a cached archive":  {situation{sizes: large, files: noted(2 * gibibyte)}, 5, false, "api-server", "a few seconds"},
		"a changed archive": {situation{sizes: large, files: noted(gibibyte)}, 189, true, "api-server image-import", "2.0 GiB"},
		"before the cache":  {situation{sizes: large, files: noted(2 * gibibyte), release: "v1.32.4"}, 189, true, "api-server image-import", "upgrade to a release"},
		"a worker":          {situation{sizes: large, files: worker}, 0, false, "image-import", "about 3 minutes"},
		"a large database":  {situation{sizes: map[string]int64{database: 8 * gibibyte}}, 37, false, "api-server etcd-defragmentation", "about 30 seconds"},
		"left to etcd":      {situation{sizes: map[string]int64{database: 8 * gibibyte}, release: "v1.36.3"}, 5, false, "api-server", "a few seconds"},
		"a tunnel": {
			situation{files: testtree.Files{manifest: "spec: {containers: [{args: [--egress-selector-config-file=/e]}]}"}},
			5, false, "api-server supervisor", "through RKE2: guard.example.test",
		},
	} {
		got := c.estimate(t)
		var causes []string
		for _, item := range got.Items {
			causes = append(causes, string(item.Cause))
		}
		isRight := got.OutageSeconds == c.seconds && got.StopsClusterForMinutes() == c.forMinutes && strings.Join(causes, " ") == c.causes
		if !isRight || !strings.Contains(fmt.Sprint(got.Items), c.words) {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
