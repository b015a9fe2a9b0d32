package impact

import (
	"hash/maphash"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// These bound the workloads that are named, and so the memory that a preview takes.
const (
	mostRefusalsNamed = 10  // in one namespace
	mostFlagsNamed    = 100 // in one namespace; this list is there to be worked through
	mostNamedInAll    = 2000
)

// tally has the findings of one kind, one for each workload. It names at least one workload in each namespace.
type tally struct {
	mostNamed int
	seed      maphash.Seed
	seen      map[uint64]bool
	list      finding.List
	// named and unnamed count the workloads by namespace.
	named, unnamed map[string]int
}

func newTally(mostNamed int) *tally {
	return &tally{mostNamed: mostNamed, seed: maphash.MakeSeed(), seen: map[uint64]bool{}, named: map[string]int{}, unnamed: map[string]int{}}
}

func (t *tally) key(workload kube.Workload) uint64 {
	return maphash.Comparable(t.seed, [2]string{workload.Namespace, workload.Name})
}

func (t *tally) has(workload kube.Workload) bool { return t.seen[t.key(workload)] }

// add does nothing if there is no finding.
func (t *tally) add(workload kube.Workload, found *finding.Finding) {
	if found == nil {
		return
	}
	t.seen[t.key(workload)] = true
	named := t.named[workload.Namespace]
	hasRoom := named < t.mostNamed && len(t.list) < mostNamedInAll
	if named > 0 && !hasRoom {
		t.unnamed[workload.Namespace]++
		return
	}
	t.named[workload.Namespace]++
	t.list.Add(*found)
}

// findings adds one for each namespace that has more workloads than were named. more is a format for their number.
func (t *tally) findings(code finding.Code, more, fix string) finding.List {
	all := t.list
	for namespace, count := range t.unnamed {
		all.Add(code.At(finding.In(policy.Path), "namespace %s: "+more, namespace, count).About(finding.OfNamespace.Named(namespace)).Do("%s", fix))
	}
	return all
}
