package nodeconfig_test

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

func TestAnEntryForNoNodeIsNamed(t *testing.T) {
	decoded, _ := policy.Decode("p.yaml", []byte("rke2:\n  nodes:\n    gpu-*: {debug: true}\n    wroker-1: {debug: true}\n"))
	found := policy.Settings[nodeconfig.Settings](decoded).Unmatched([]string{"gpu-1", "worker-1"})
	if len(found) != 1 || found[0].Line != 4 || found[0].Fix != "did you mean worker-1?" {
		t.Errorf("got %+v", found)
	}
}
