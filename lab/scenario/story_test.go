package scenario_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// A cluster is what the stories of one test share.
type cluster struct {
	// owner is the test, which outlasts its stories.
	owner    testing.TB
	options  rig.Options
	machines []rig.Node
	lookout  lookout
	setUp    func(l lab)
	// isSpoiled says that the last story has failed.
	isSpoiled    bool
	hasShownLogs bool
}

// setUp brings the cluster to where each story may begin. It runs now, and again on a cluster that replaces this one.
func (l lab) setUp(do func(l lab)) {
	l.t.Helper()
	l.cluster.setUp = do
	l.step("set up", func() { do(l) })
}

// story runs a subtest that needs no other story. Stories share a cluster for as long as they pass, and after a failure
// the next story gets a new cluster. So a story must hold both right after setUp and after the stories before it.
// It takes its nodes from the lab that it is given.
func (l lab) story(name string, tell func(l lab)) {
	l.t.Helper()
	l.t.(*testing.T).Run(name, func(t *testing.T) {
		own := l
		own.t = t
		t.Cleanup(func() {
			l.cluster.isSpoiled = t.Failed()
			if t.Failed() {
				own.showLogs()
			}
		})
		if l.cluster.isSpoiled {
			own.replaceCluster()
		}
		tell(own)
	})
}

func (l lab) replaceCluster() {
	l.t.Log("the story before this one failed, so this one gets a new cluster")
	must(l.t, l.Down())
	l.boot()
	if l.cluster.setUp != nil {
		l.cluster.setUp(l)
	}
}

// showLogs follows a failure with the steward's log and status on each node.
func (l lab) showLogs() {
	l.cluster.hasShownLogs = true
	// The verdict of `go test` comes only after this, and for a story only when its whole test has ended.
	fmt.Fprintln(os.Stderr, "FAILED:", l.t.Name())
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	for _, machine := range l.cluster.machines {
		log, _ := machine.Sh(ctx, "journalctl -u rke2-steward -o short-precise --no-hostname | grep -v step=prove | tail -60; rke2-steward status")
		l.t.Logf("%s:\n%s", machine.Name, log)
	}
}

// needPolicy makes a policy live on a new cluster. Nodes that an earlier story has given a policy keep theirs.
func (s servers) needPolicy(policy string) {
	s[0].t.Helper()
	if s[0].sh("test -e "+policyPath+" || echo missing") != "" {
		s.save(policy)
		s.awaitLive()
	}
}

func (n node) needsPolicy(policy string) { servers{n}.needPolicy(policy) }

// starts counts how often rke2-server has come up.
func (n node) starts() int {
	return strings.Count(n.sh("journalctl -u rke2-server"), "up and running")
}
