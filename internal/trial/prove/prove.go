// Package prove shows that a node runs what it should. It trusts no model of
// RKE2: not READY, which the old API server can cause, and not /readyz, which
// is 200 while every pod is refused.
package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Subject is a node, and what is expected of it.
type Subject struct {
	*observe.Node
	Expect store.Expectation
	Before store.Baseline
	// OnlyPolicy says that a change under way loads nothing but a policy, which cannot harm etcd or the other servers.
	OnlyPolicy bool
	// Undoing says that this is the old revision, after a change has failed.
	Undoing bool
	// Objects, if set, are what the namespaces must have. They lag behind during a change, so its proof has none.
	Objects *deploy.Objects
	// Coming, if set, are what the namespaces are to have once the change under way has ended.
	Coming *deploy.Objects
	// OnDemand says that a person has asked for the evidence. Nothing is rolled back on it, so any fault counts.
	OnDemand bool

	client *kube.Client // nil until RKE2 has made its certificates
	user   string       // as whom the client acts
}

// Live proves things of the machine that the steward runs on.
type Live struct{}

// Health shows that RKE2 has started, that its components are well, and that a harmless pod is admitted.
func (Live) Health(ctx context.Context, subject Subject) Verdict {
	return run(ctx, append(health(subject.Role), admitsPods), subject)
}

// Prove adds to Health that the right process answers, and that it behaves as expected.
func (Live) Prove(ctx context.Context, subject Subject) Verdict {
	return run(ctx, full(subject.Role), subject)
}

// CanJoin fails if RKE2's next start needs the `server` URL, and that does not answer.
func (Live) CanJoin(ctx context.Context, node *observe.Node) error { return observe.CanJoin(ctx, node) }

// Proof is one thing that must hold.
type Proof func(context.Context, Subject) Verdict

// health has the proofs in an order in which the first that fails names the cause, and not an effect of it.
func health(role rke2.Role) []Proof {
	proofs := []Proof{unitSurvives, kubeletAccepts}
	if role.HasEtcd() {
		proofs = append(proofs, etcdSurvives)
	}
	if role.HasAPIServer() {
		proofs = append(proofs, manifestRewritten, processRuns, apiServerReady)
	}
	proofs = append(proofs, kubeletHealthy, etcdHealthy, unitActive, sameCluster, auxiliariesHealthy, kubeProxyIsBack)
	if role == rke2.Worker {
		proofs = append(proofs, nodeReady)
	}
	return proofs
}

func full(role rke2.Role) []Proof {
	if role.HasAPIServer() {
		return append(health(role), registriesWritten, oldProcessGone, processAnswers, processHasFlags, namespacesMatch, behaves,
			refusesAnonymous, issuersWork, audits)
	}
	return append(health(role), registriesWritten)
}

// run goes through the proofs as far as the first that speaks against the node.
func run(ctx context.Context, proofs []Proof, subject Subject) Verdict {
	if client, err := observe.Dial(subject.Node); err == nil {
		defer client.Close()
		subject.client, subject.user = client, client.User()
	}
	all := passed()
	for _, proof := range proofs {
		one := proof(ctx, subject)
		if one.Healthy() {
			all.add(one)
			continue
		}
		if one.Result == Pending || one.About == rke2.Supervisor {
			if cause := delay(ctx, subject); cause != "" {
				one = verdict(Delayed, "%s", cause)
			}
		}
		all = one.after(all)
		break
	}
	all.Reason = subject.Redact(all.Reason)
	for i, doubt := range all.Doubts {
		all.Doubts[i].Cause, all.Doubts[i].Detail = subject.Redact(doubt.Cause), subject.Redact(doubt.Detail)
	}
	for i, exchange := range all.Exchanges {
		all.Exchanges[i].Received, all.Exchanges[i].Shows = subject.Redact(exchange.Received), subject.Redact(exchange.Shows)
	}
	all.Suspect = subject.Redact(all.Suspect)
	return all
}
