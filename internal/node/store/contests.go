package store

import (
	"cmp"
	"maps"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

const (
	// promptRestores is how often a namespace is restored at once. A person who tries twice is not yet a controller.
	promptRestores      = 3
	firstContestBackoff = 10 * time.Second
	// contestEndsAfter is longer than any back-off, so that only quiet ends a contest.
	contestEndsAfter = 3 * LongestBackoff
	// mostContests bounds the state. The namespaces beyond it share one contest.
	mostContests = 200
)

// Contest counts how often this server has lately restored one namespace.
type Contest struct {
	// Namespace is empty in the contest that many namespaces share.
	Namespace string `json:"namespace,omitempty"`
	// Manager is the last one that is known to have changed it.
	Manager  string    `json:"manager,omitempty"`
	Restores int       `json:"restores"`
	Last     time.Time `json:"last"`
}

// IsOn reports whether something keeps changing the namespace.
func (c Contest) IsOn(now time.Time) bool { return c.Restores >= promptRestores && !c.isOver(now) }

func (c Contest) isOver(now time.Time) bool {
	return !endsWithin(contestEndsAfter, c.Last.Add(contestEndsAfter), now)
}

// Next is the earliest time for another restore of a contest that is on.
func (c Contest) Next() time.Time {
	return c.Last.Add(Doubling{firstContestBackoff, LongestBackoff}.After(c.Restores - promptRestores))
}

// Contests are by the namespace's UID, since a new namespace of the same name starts afresh.
type Contests map[types.UID]Contest

const sharedContest types.UID = "shared"

// Postpones reports whether it is too early to restore a namespace again.
func (c Contests) Postpones(uid types.UID, now time.Time) bool {
	contest, hasOwn := c[uid]
	if !hasOwn {
		contest = c[sharedContest]
	}
	return contest.IsOn(now) && now.Before(contest.Next())
}

// Count notes a restore. All those of one round have the same time, and count once in the shared contest.
func (c Contests) Count(uid types.UID, namespace, manager string, now time.Time) {
	if _, hasOwn := c[uid]; !hasOwn && len(c) >= mostContests {
		uid, namespace = sharedContest, ""
	}
	contest := c[uid]
	if uid != sharedContest || !contest.Last.Equal(now) {
		contest.Restores++
	}
	contest.Namespace, contest.Manager, contest.Last = namespace, cmp.Or(manager, contest.Manager), now
	c[uid] = contest
}

// Recent returns a copy without the contests that are over.
func (c Contests) Recent(now time.Time) Contests {
	recent := Contests{}
	maps.Copy(recent, c)
	maps.DeleteFunc(recent, func(_ types.UID, contest Contest) bool { return contest.isOver(now) })
	return recent
}
