package store

import (
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

func TestAContestBacksOffAndEndsWithQuiet(t *testing.T) {
	contests, now := Contests{}, time.Unix(1e9, 0)
	var waits []time.Duration
	for range 10 {
		contests.Count("uid", "a", "flux", now)
		began := now
		for contests.Postpones("uid", now) {
			now = now.Add(time.Second)
		}
		waits = append(waits, now.Sub(began))
	}
	if got := fmt.Sprint(waits); got != "[0s 0s 10s 20s 40s 1m20s 2m40s 5m0s 5m0s 5m0s]" {
		t.Errorf("the waits are %s", got)
	}
	contests.Count("uid", "a", "", now)
	if manager := contests["uid"].Manager; manager != "flux" {
		t.Errorf("after a removal, the manager is %q", manager)
	}
	if contests.Postpones("another", now) {
		t.Error("one namespace's contest holds up another")
	}
	if contests.Postpones("uid", now.Add(-24*time.Hour)) {
		t.Error("a clock that was set back holds up a restore")
	}
	if len(contests.Recent(now.Add(14*time.Minute))) != 1 || len(contests.Recent(now.Add(16*time.Minute))) != 0 {
		t.Error("the contest does not end after a quarter of an hour")
	}
}

func TestThousandsOfContestsStaySmallAndBackOff(t *testing.T) {
	contests, now := Contests{}, time.Unix(1e9, 0)
	for round := 1; round <= promptRestores; round++ {
		now = now.Add(time.Second)
		for i := range 5000 {
			contests.Count(types.UID(fmt.Sprint(i)), fmt.Sprint("team-", i), "flux", now)
		}
		if isPostponed := contests.Postpones("4999", now); isPostponed != (round == promptRestores) {
			t.Errorf("after round %d, the last namespace is postponed: %v", round, isPostponed)
		}
	}
	if len(contests) > mostContests+1 {
		t.Errorf("%d contests are kept", len(contests))
	}
}
