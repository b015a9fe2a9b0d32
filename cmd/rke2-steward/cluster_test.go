package main

import (
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
)

// A server with a block and neither a state nor a policy is live, and reports as one that the steward does not manage.
func TestAServerWithOnlyABlockIsShownAsItReports(t *testing.T) {
	node := kube.Node{APIServer: true, Unmanaged: &kube.Report{State: string(status.Live), Unmanaged: true}}
	if added := qualification(node, nil, &status.Status{State: status.Live, Policy: "a"}); added != "" {
		t.Errorf("%q is added to its report", added)
	}
}
