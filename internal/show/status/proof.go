package status

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// Proof says how far the node is shown to do what the revision in force says.
type Proof struct {
	Result ProofResult   `json:"verdict"`
	Reason string        `json:"reason,omitempty"`
	Doubts []prove.Doubt `json:"doubts,omitempty"`
	// IsOfNode says that the Reason need not hold on the other servers, as one of webhooks or namespaces does.
	IsOfNode bool `json:"-"`
}

// ProofResult is a proof's result in a word.
type ProofResult string

// The results.
const (
	ProofPassed       ProofResult = "passed"
	ProofInconclusive ProofResult = "inconclusive"
	ProofFailed       ProofResult = "failed"
)

// ProofResults lists them all.
func ProofResults() []ProofResult { return []ProofResult{ProofPassed, ProofInconclusive, ProofFailed} }

// ProofOf sums a verdict up.
func ProofOf(verdict prove.Verdict) Proof {
	proof := Proof{Result: ProofFailed, Reason: verdict.Reason, Doubts: verdict.DistinctDoubts()}
	switch verdict.Result {
	case prove.Passed:
		proof.Result = ProofPassed
	case prove.Inconclusive:
		proof.Result = ProofInconclusive
		proof.IsOfNode = len(proof.Doubts) > 0 && proof.Doubts[0].Topic != ""
	}
	return proof
}

// proof is nil while RKE2 is stopped, starting or being changed, and so there is nothing to say.
func (a *Assessment) proof() *Proof {
	if !a.Health.Healthy() && !a.broken() {
		return nil
	}
	proof := ProofOf(a.Health)
	switch differences := a.namespaceDifferences(); {
	case proof.Result == ProofFailed:
	case a.Node.Running() != a.Plan.From.Revision && !a.Node.State.Released():
		proof.Result, proof.Reason = ProofFailed, "RKE2 runs revision "+a.Node.Running().Name()
	case len(differences) > 0:
		proof.Result, proof.Reason, proof.IsOfNode = ProofFailed, finding.Some(differences), false
	}
	return &proof
}

func (a *Assessment) namespaceDifferences() []string {
	node, inForce := a.Node, a.Plan.From
	if node.Cluster == nil || !node.Role.HasAPIServer() || inForce.Policy == "" {
		return nil
	}
	return objects.Differences(inForce.Objects, node.Cluster, node.RunningSecurity(), node.Version.Minor)
}

// Qualification is what must be said wherever the revision is called live, or "".
func (p *Proof) Qualification() string {
	switch {
	case p == nil || p.Result == ProofPassed:
		return ""
	case p.Result == ProofInconclusive:
		return ", but not proven: " + p.Reason
	}
	return ", but not all of the policy is in force: " + p.Reason
}

// SharedQualification is the Qualification if that holds on the other servers too, or else "".
func (p *Proof) SharedQualification() string {
	if p == nil || p.IsOfNode {
		return ""
	}
	return p.Qualification()
}

// doubtFindings leaves out what the watch has found too, which has findings of its own.
func (a *Assessment) doubtFindings() (found finding.List) {
	for _, doubt := range a.Health.DistinctDoubts() {
		if doubt.Effect != "" {
			found.Add(finding.ProofInconclusive.At(finding.Place{}, "%s", doubt).So("%s", doubt.Effect).Do("%s", doubt.Fix))
			continue
		}
		if doubt.Topic != "" {
			if !a.isWatched(doubt) {
				found.Add(finding.ProofInconclusive.At(finding.Place{}, "%s", doubt).
					So("The steward cannot tell whether %s is as the policy says.", doubt.Topic).Do("%s", doubt.Fix))
			}
			continue
		}
		found.Add(finding.ProofInconclusive.At(finding.Place{}, "%s", doubt).
			So("The steward cannot tell whether pods are treated as the policy says. Real pods may be refused too.").
			Do("fix what is named, or give the test pod what it lacks under proof in the policy; then run `rke2-steward status --verify`"))
	}
	return found
}
