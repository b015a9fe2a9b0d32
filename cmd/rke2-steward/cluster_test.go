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

func TestAServerIsGivenThisServersDoubtOnlyIfItReportsNone(t *testing.T) {
	doubt := &status.Proof{Result: status.ProofInconclusive, Reason: "a webhook is down"}
	own := &status.Status{State: status.Live, Policy: "a", Proof: doubt}
	for proof, want := range map[*status.Proof]string{
		{Result: status.ProofPassed}: ", but not proven: a webhook is down",
		doubt:                        "",
	} {
		other := status.Status{State: status.Live, Proof: proof}
		report := &kube.Report{Live: "a", Reason: "any words, but these", Qualified: other.Condition("", false).Qualified}
		if added := qualification(kube.Node{APIServer: true, Report: report}, nil, own); added != want {
			t.Errorf("a proof that is %s gets %q, want %q", proof.Result, added, want)
		}
	}
}
