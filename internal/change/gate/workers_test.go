package gate

import (
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

func TestAWorkerCannotBlockTheServersForGood(t *testing.T) {
	now := time.Unix(1e9, 0)
	cluster := &kube.Cluster{Lock: kube.Lock{Rollout: kube.Rollout{Workers: []kube.Grant{{Node: "a", Until: now}}}}}
	before := workersBusy(Situation{Node: &observe.Node{
		Run:  observe.Run{Machine: observe.Machine{Now: now.Add(-time.Second)}},
		Link: observe.Link{Cluster: cluster},
	}})
	if after := workersBusy(Situation{Node: &observe.Node{
		Run:  observe.Run{Machine: observe.Machine{Now: now}},
		Link: observe.Link{Cluster: cluster},
	}}); before.Opens != now || after.Reason != "" {
		t.Error(before, after)
	}
}
