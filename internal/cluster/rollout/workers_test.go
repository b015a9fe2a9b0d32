package rollout

import (
	"fmt"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
)

func TestAssignTurns(t *testing.T) {
	now := time.Unix(1e9, 0)
	out := func(q *Queue, until time.Duration) {
		q.Cluster.Lock.Workers = []kube.Grant{{Node: "b", Turn: "t", Until: now.Add(until)}}
	}
	for name, c := range map[string]struct {
		arrange func(*Queue)
		want    string
	}{
		"one at a time":                {func(*Queue) {}, "[a]"},
		"or as many as allowed":        {func(q *Queue) { q.Limit = 2 }, "[a b]"},
		"a turn that is out stays":     {func(q *Queue) { out(q, time.Minute) }, "[b]"},
		"until it is given back":       {func(q *Queue) { out(q, time.Minute); q.Workers[1].Report.Turn = "" }, "[a]"},
		"a worker that died in it":     {func(q *Queue) { out(q, -time.Hour); q.Workers[1].Report.State = "changing" }, "[b]"},
		"none under a server":          {func(q *Queue) { q.Cluster.Lock.Holder = "s" }, "[]"},
		"or ahead of one":              {func(q *Queue) { q.Cluster.Servers = []kube.Node{{Report: &kube.Report{Turn: "t"}}} }, "[]"},
		"or after a failure":           {func(q *Queue) { q.Workers[2].Report = &kube.Report{Policy: "p", Failed: "p"} }, "[]"},
		"of this policy":               {func(q *Queue) { q.Workers[2].Report = &kube.Report{Policy: "other", Failed: "other"} }, "[a]"},
		"also once its file is mended": {func(q *Queue) { q.Cluster.Lock.WorkerHalts = []kube.Halt{{Policy: "p", Node: "d"}} }, "[]"},
		"until it tries again":         {func(q *Queue) { q.Cluster.Lock.WorkerHalts = []kube.Halt{{Policy: "p", Node: "c"}} }, "[a]"},
	} {
		queue := Queue{Cluster: &kube.Cluster{}, Limit: 1, Now: now}
		for _, name := range []string{"a", "b", "c"} {
			queue.Workers = append(queue.Workers, kube.Node{Name: name, Ready: true, Report: &kube.Report{Policy: "p", Turn: "t", State: "waiting"}})
		}
		c.arrange(&queue)
		grants, _ := queue.AssignTurns()
		var got []string
		for _, grant := range grants {
			got = append(got, grant.Node)
		}
		if fmt.Sprint(got) != c.want {
			t.Errorf("%s: %v, want %s", name, got, c.want)
		}
	}
}
