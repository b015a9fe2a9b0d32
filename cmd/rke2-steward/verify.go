package main

import (
	"context"
	"fmt"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/show/terminal"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

type verifyReport struct {
	Verified bool                `json:"verified"`
	Time     time.Time           `json:"time"`
	Node     string              `json:"node"`
	Policy   deploy.PolicyDigest `json:"policy"`
	Revision deploy.Revision     `json:"revision"`
	RKE2     string              `json:"rke2Version"`
	Steward  string              `json:"stewardVersion"`
	// Profile is the one that RKE2 has loaded, or "".
	Profile  string   `json:"profile"`
	Evidence []string `json:"evidence"`
	// Probes are the requests that were sent. Their controls are numbered as in the Benchmarks.
	Probes     []prove.Exchange `json:"probes"`
	Benchmarks []string         `json:"benchmarks"`
	CIS        prove.Coverage   `json:"cis"`
	NotTested  []string         `json:"notTested"`
	status.Proof
	// Pending is the digest of a policy in steward.yaml that is not the one in force.
	Pending deploy.PolicyDigest `json:"pending,omitempty"`
}

func (a *app) verify(ctx context.Context) error {
	if err := a.needLive("status --verify"); err != nil {
		return err
	}
	screen.Await("sending the proof's requests", "")
	node, err := a.engine.Observer.Observe(ctx, nil)
	if err != nil {
		return err
	}
	inForce, verdict := pending.InForce(node.Run), a.engine.Verify(ctx, node)
	result := verifyReport{
		Verified: verdict.Result == prove.Passed, Time: node.Now, Node: node.Name, Policy: inForce.Policy, Revision: inForce.Revision,
		Evidence: append([]string{}, verdict.Evidence...), Proof: status.ProofOf(verdict),
		RKE2: node.Version.String(), Steward: buildVersion(), Benchmarks: prove.Benchmarks,
		Probes: append([]prove.Exchange{}, verdict.Exchanges...), NotTested: append([]string{}, verdict.NotTested...),
	}
	result.Profile = pending.Now(node.Run).Loaded.Config.Text(rke2.KeyProfile)
	result.CIS = prove.CoverageOf(verdict.Exchanges)
	if !verdict.Healthy() {
		result.NotTested = append(result.NotTested, "all that comes after the failure")
	}
	if node.PolicyDigest() != inForce.Policy {
		result.Pending = node.PolicyDigest()
	}
	return report(a, result, func() { result.print(node.PolicyFindings.HasErrors()) }, failedIf(!result.Verified))
}

func (r verifyReport) print(policyIsInvalid bool) {
	for _, evidence := range r.Evidence {
		printMarked(terminal.Green, "ok", evidence)
	}
	for _, doubt := range r.Doubts {
		printMarked(terminal.Yellow, "?", doubt.String())
	}
	outcome, but := "is verified", ""
	switch r.Result {
	case status.ProofFailed:
		printMarked(terminal.Red, "FAIL", r.Reason)
		outcome = "could not be verified"
	case status.ProofInconclusive:
		outcome, but = "could not be verified", " The proof is inconclusive: "+finding.Printable(r.Reason)+"."
	}
	for _, what := range r.NotTested {
		printLine("-     not tested: %s", what)
	}
	if r.Profile != "" {
		const line = "-     not tested: %d of the %d controls of the %s; that RKE2 has loaded profile: %s does not show that they are met"
		printLine(line, r.CIS.Untested, r.CIS.Controls, prove.Benchmarks[0], r.Profile)
	}
	if r.Pending != "" || policyIsInvalid {
		but += " It is not what " + policy.Path + " now says; see `rke2-steward status`."
	}
	subject := subjectOf(r.Policy, r.Revision)
	if r.Policy == "" && r.Revision == "" {
		subject = "The node"
	}
	fmt.Fprintf(stdout, "%s %s on %s, %s.%s\n", subject, outcome, r.Node, stamp(r.Time), but)
}

func printMarked(colour terminal.Colour, mark, text string) {
	stdout.Paint(colour, fmt.Sprintf("%-5s", mark))
	printLine(" %s", text)
}
