package prove

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func TestTheTestPodOutlastsAMistakeInThePolicy(t *testing.T) {
	node := &observe.Node{}
	node.State = &store.State{}
	node.State.Current.Source = []byte("proof: {image: registry.example.test/pause}\n")
	if got := (Subject{Node: node}).testPod().Image; got != "registry.example.test/pause" {
		t.Errorf("the image is %q", got)
	}
}
