package rollout

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

func TestNodesDifferInAFlagOnlyIfItMeansSomethingElse(t *testing.T) {
	server := func(items string) kube.Node {
		tree := testtree.New(t, map[string]string{"config.yaml": "kube-apiserver-arg: [" + items + "]"})
		node, err := (&observe.Observer{Clock: clock.System{}, FS: tree}).Observe(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		report := &kube.Report{Flags: ownFlags(node.Machine), Presence: kube.Presence{Daemon: kube.DaemonRunning}}
		return kube.Node{Name: items, APIServer: true, Etcd: true, Report: report}
	}
	for _, c := range []struct {
		one, other string
		agree      bool
	}{
		{"profiling=false", "profiling=False", true},
		{"profiling=TRUE", "profiling", true},
		{"profiling=false", "profiling=True", false},
		{"profiling=false", "", false},
		{"oidc-client-id=a", "oidc-client-id=A", false},
		{"v=1", "v=true", false},
		{"advertise-address=192.0.2.1", "advertise-address=192.0.2.2", true},
	} {
		found := Differences([]kube.Node{server(c.one), server(c.other)})
		if agree := len(found) == 0; agree != c.agree {
			t.Errorf("%s and %s: %v", c.one, c.other, found)
		}
	}
}
