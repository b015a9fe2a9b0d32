// Package prove shows that a node runs what it should. It trusts no model of
// RKE2: not READY, which the old API server can cause, and not /readyz, which
// is 200 while every pod is refused.
package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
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
	// IsNarrow says that a change under way loads only such parts of a policy as cannot harm etcd, the kubelet or the other servers.
	IsNarrow bool
	// Undoing says that this is the old revision, after a change has failed.
	Undoing bool
	// Objects, if set, are what the namespaces must have. They lag behind during a change, so its proof has none.
	Objects *deploy.Objects
	// Coming, if set, are what the namespaces are to have once the change under way has ended.
	Coming *deploy.Objects
	// OnDemand says that a person has asked for the evidence. Nothing is rolled back on it, so any fault counts.
	OnDemand bool

	target  Target
	client  *kube.Client // nil until RKE2 has made its certificates
	dialErr error        // why there is no client
}

// Live proves things of the machine that the steward runs on.
type Live struct{}

// Health shows that RKE2 has started, that its components are well, and that a harmless pod is admitted.
func (Live) Health(ctx context.Context, subject Subject) Verdict {
	return run(ctx, onLiveNode(subject), HealthCheck)
}

// Prove adds to Health that the right process answers, and that it behaves as expected.
func (Live) Prove(ctx context.Context, subject Subject) Verdict {
	return run(ctx, onLiveNode(subject), FullProof)
}

// Baseline notes how the node behaves before the restart, so that what was wrong already is not blamed on the change.
func (Live) Baseline(ctx context.Context, node *observe.Node, expect store.Expectation) store.Baseline {
	return baseline(ctx, onLiveNode(Subject{Node: node, Expect: expect}))
}

// Watch looks at the issuers and the audit log of a node that has an API server. Only a healthy one is sent any request.
func (Live) Watch(ctx context.Context, node *observe.Node, isHealthy bool) Watched {
	return watch(ctx, onLiveNode(Subject{Node: node}), isHealthy)
}

// InUse returns the paths of those files that their pods run with as they are now. A pod has either started since, or has reloaded the file.
func (Live) InUse(ctx context.Context, node *observe.Node, files rke2.NamedFiles) []string {
	return inUse(ctx, onLiveNode(Subject{Node: node}), files)
}

// CanJoin fails if RKE2's next start needs the `server` URL, and that does not answer.
func (Live) CanJoin(ctx context.Context, node *observe.Node) error { return observe.CanJoin(ctx, node) }

// Served asks the node's components for their certificates.
func (Live) Served(ctx context.Context, node *observe.Node) certs.Served {
	return observe.Served(ctx, node)
}

// Answers fails if nothing at an address speaks TLS.
func (Live) Answers(ctx context.Context, address string) error {
	_, err := observe.CertificateAt(ctx, address)
	return err
}

// connect gives the subject a client, if RKE2 has made its certificates. The caller then closes the client.
func (s *Subject) connect() (isConnected bool) {
	s.client, s.dialErr = s.target.Dial(s.Node)
	return s.client != nil
}

// runningFile returns the content of a file of the revision that the API server runs, or nil if that has none of the name.
func (s Subject) runningFile(name string) []byte { return s.FilesOf(s.Manifest.Revision())(name) }

// run gives the verdict on the live node, with its secrets taken out.
func run(ctx context.Context, s Subject, scope Scope) Verdict {
	if s.connect() {
		defer s.client.Close()
	}
	all := runExercises(ctx, s, scope)
	if cause := delay(ctx, s, all); cause != "" {
		all.Result, all.Reason, all.About = Delayed, cause, ""
	}
	all.Reason = s.Redact(all.Reason)
	for i, doubt := range all.Doubts {
		all.Doubts[i].Cause, all.Doubts[i].Detail = s.Redact(doubt.Cause), s.Redact(doubt.Detail)
	}
	for i, exchange := range all.Exchanges {
		all.Exchanges[i].Received, all.Exchanges[i].Shows = s.Redact(exchange.Received), s.Redact(exchange.Shows)
	}
	all.Suspect = s.Redact(all.Suspect)
	return all
}

// runExercises goes through the exercises of a scope, as far as the first that speaks against the subject.
func runExercises(ctx context.Context, s Subject, scope Scope) Verdict {
	all := passed()
	for _, exercise := range exercises {
		isDue := exercise.Scope&scope != 0 && exercise.IsFor(s.Role)
		if isDue && all.Healthy() {
			all.add(exercise.Run(ctx, s))
		}
	}
	return all
}
