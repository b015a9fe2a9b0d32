package handover

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/cri"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

type fakeNode struct {
	manifest  rke2.Manifest
	pods      []cri.Pod
	err       error
	hasPort   bool
	hasDelay  bool
	listings  int
	onListing func()
	stopped   chan string
}

func (f *fakeNode) StaticPods(context.Context, string) ([]cri.Pod, error) {
	f.listings++
	if f.onListing != nil {
		f.onListing()
	}
	return f.pods, f.err
}

func (f *fakeNode) Stop(_ context.Context, container string, _ time.Duration) error {
	f.stopped <- container
	return nil
}

func (f *fakeNode) handover() *handover {
	return &handover{
		runtime:  f,
		manifest: func() rke2.Manifest { return f.manifest },
		listens:  func(int) bool { return f.hasPort },
		lingers:  func(int) bool { return f.hasDelay },
	}
}

var (
	old        = cri.Pod{UID: "old", Ready: true, Container: "old-server", PID: 1}
	newSandbox = cri.Pod{UID: "new", Ready: true}
	newServer  = cri.Pod{UID: "new", Ready: true, Container: "new-server", PID: 2}
	plain      = rke2.Manifest{UID: "new"}
	audited    = rke2.Manifest{UID: "new", Flags: rke2.Flags{{Name: "audit-policy-file", Value: "/p"}, {Name: "audit-log-path", Value: "/log"}}}
	gently     = []stop{{"old-server", grace}}
)

func TestWhenTheOldServerIsStopped(t *testing.T) {
	for name, c := range map[string]struct {
		node fakeNode
		want []stop
	}{
		"the manifest is its own":            {fakeNode{manifest: rke2.Manifest{UID: "old"}, pods: []cri.Pod{old}}, nil},
		"RKE2 has deleted the manifest":      {fakeNode{pods: []cri.Pod{old, newSandbox}}, nil},
		"the runtime is down":                {fakeNode{manifest: plain, err: errors.New("down")}, nil},
		"the kubelet has not started":        {fakeNode{manifest: plain, pods: []cri.Pod{old}}, nil},
		"the new sandbox is an earlier one":  {fakeNode{manifest: plain, pods: []cri.Pod{old, {UID: "new"}}}, nil},
		"the new sandbox is up":              {fakeNode{manifest: plain, pods: []cri.Pod{old, newSandbox}}, gently},
		"the new server has its port":        {fakeNode{manifest: plain, pods: []cri.Pod{old, newServer}, hasPort: true}, gently},
		"it is yet to take it, and audits":   {fakeNode{manifest: audited, pods: []cri.Pod{old, newServer}}, gently},
		"it has its port, and is to audit":   {fakeNode{manifest: audited, pods: []cri.Pod{old, newServer}, hasPort: true}, []stop{{"old-server", 0}}},
		"the old server would keep the port": {fakeNode{manifest: plain, pods: []cri.Pod{old, newSandbox}, hasDelay: true}, []stop{{"old-server", 0}}},
		"the old server has ended by itself": {fakeNode{manifest: audited, pods: []cri.Pod{{UID: "old"}, newServer}, hasPort: true}, nil},
	} {
		if got := c.node.handover().look(t.Context()); !slices.Equal(got, c.want) {
			t.Errorf("%s: %v, want %v", name, got, c.want)
		}
	}
}

func TestAManifestThatChangesDuringALookStopsNothing(t *testing.T) {
	node := &fakeNode{manifest: rke2.Manifest{UID: "old"}, pods: []cri.Pod{old, newServer}}
	node.onListing = func() { node.manifest = plain }
	if got := node.handover().look(t.Context()); got != nil {
		t.Errorf("it stops %v", got)
	}
}

func TestTheRuntimeIsLeftAloneUntilARollbackBringsAnotherManifest(t *testing.T) {
	node := &fakeNode{manifest: plain, pods: []cri.Pod{old, newSandbox}}
	h := node.handover()
	if first, second := h.look(t.Context()), h.look(t.Context()); !slices.Equal(first, gently) || second != nil {
		t.Errorf("it stops %v, and then %v", first, second)
	}
	node.pods = []cri.Pod{newServer}
	for range 5 {
		h.look(t.Context())
	}
	if node.listings != 3 {
		t.Errorf("the runtime was asked %d times", node.listings)
	}
	node.manifest, node.pods = rke2.Manifest{UID: "old"}, []cri.Pod{newServer, {UID: "old", Ready: true}}
	if got := h.look(t.Context()); !slices.Equal(got, []stop{{"new-server", grace}}) {
		t.Errorf("in the rollback it stops %v", got)
	}
}

func TestARunningHandoverAsksTheRuntime(t *testing.T) {
	node := &fakeNode{manifest: plain, pods: []cri.Pod{old, newSandbox}, stopped: make(chan string)}
	go node.handover().run(t.Context())
	select {
	case container := <-node.stopped:
		if container != old.Container {
			t.Errorf("%s was stopped", container)
		}
	case <-time.After(30 * time.Second):
		t.Error("nothing was stopped")
	}
}
