package scenario_test

import (
	"cmp"
	"context"
	"os"
	"slices"
	"sync"
	"testing"

	"golang.org/x/sync/semaphore"
)

// room is how many servers may be up at once. That many keep two cores busy. More would slow the run down,
// since even an idle server takes a tenth of a core.
var room = semaphore.NewWeighted(5)

// clusterRoom is the part of the room in which the tests of several servers take turns. All servers of a cluster
// rehearse a change at the same moment, and the twins of two clusters would starve each other until they time out.
const clusterRoom = 3

// longestFirst are the tests that take much longer than the rest. They begin first, so that none is left to run alone at the end.
var longestFirst = []string{
	"TestCheckAgreesWithRealAPIServers",
	"TestWholeClusterFromOnePlace", "TestClusterUpgrade", "TestAcceptanceInsideALabNode", "TestNoAuditEventIsLost", "TestPolicyHolds",
	"TestClusterFaults", "TestPackages", "TestOnKubernetes135", "TestOnKubernetes136", "TestOnKubernetes137",
	"TestSplitRoles", "TestServerThatStartsBeforeTheFirst", "TestAuditAndSignOnOnTheOldest", "TestAuditAndSignOn",
	"TestDelaysAreNoEvidence", "TestKilledAtEveryStep", "TestEveryComponentIsProven", "TestEveryComponentIsRehearsed", "TestNoEvidenceNoClaim",
	"TestRegistriesOnWorkers", "TestPolicyHoldsOnOldestReleaseWithOwnDataDir", "TestTheFirstHour", "TestHandEdits",
}

// ticket is a test that waits for room.
type ticket struct {
	rank      int
	isCluster bool
	admitted  chan struct{}
	ended     chan struct{}
}

var (
	queue      []ticket
	queueMutex sync.Mutex
)

func skipOutsideLab(t testing.TB) {
	if os.Getenv("RKE2_STEWARD_LAB") == "" {
		t.Skip("the lab runs under `make test` and `make test-all`, as root")
	}
}

// needLab waits until there is room for a test's servers. What a test does before that, it does with the machine to itself.
func needLab(t testing.TB, servers int) {
	skipOutsideLab(t)
	test, isTest := t.(*testing.T)
	if !isTest {
		return
	}
	own := ticket{rank: len(longestFirst), isCluster: servers > 1, admitted: make(chan struct{}), ended: make(chan struct{})}
	if i := slices.Index(longestFirst, t.Name()); i >= 0 {
		own.rank = i
	}
	queueMutex.Lock()
	queue = append(queue, own)
	queueMutex.Unlock()

	// Parallel returns only once every test has its ticket.
	test.Parallel()
	go admitInOrder()
	<-own.admitted
	t.Cleanup(func() { close(own.ended) })
	t.Log("begins")
}

// admitInOrder serves the whole queue, unless another call has taken it.
func admitInOrder() {
	queueMutex.Lock()
	waiting := queue
	queue = nil
	queueMutex.Unlock()
	slices.SortStableFunc(waiting, func(a, b ticket) int { return cmp.Compare(a.rank, b.rank) })
	if len(waiting) == 0 {
		return
	}
	var clusters, singles []ticket
	for _, next := range waiting {
		if next.isCluster {
			clusters = append(clusters, next)
		} else {
			singles = append(singles, next)
		}
	}
	inRoom(clusterRoom, clusters...)
	for _, next := range singles {
		inRoom(1, next)
	}
}

// inRoom waits until there is room for some servers. The tests then use it one after the other, in the background.
func inRoom(servers int64, tests ...ticket) {
	_ = room.Acquire(context.Background(), servers) // Only a context that ends makes this fail.
	go func() {
		defer room.Release(servers)
		for _, test := range tests {
			close(test.admitted)
			<-test.ended
		}
	}()
}
