package prove

import (
	"context"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Exercise asks the target one thing, and says what happened.
type Exercise struct {
	Name  string
	IsFor func(rke2.Role) bool
	Scope Scope
	Run   func(context.Context, Subject) Verdict
}

// Scope says when an exercise runs.
type Scope int

// The scopes.
const (
	HealthCheck Scope = 1 << iota // at every look at the node
	FullProof                     // after a start, and on demand
	TwinProof                     // on a twin, before the change
	Always      = HealthCheck | FullProof
)

func everyRole(rke2.Role) bool           { return true }
func isWorker(role rke2.Role) bool       { return role == rke2.Worker }
func lacksAPIServer(role rke2.Role) bool { return !role.HasAPIServer() }

// exercises are in an order in which the first that fails names the cause, and not an effect of the cause.
// An exercise may rely on the earlier ones: a client follows from api-server-ready, and a Cluster from same-cluster.
var exercises = []Exercise{
	{"unit-survives", everyRole, Always, unitSurvives},
	{"kubelet-accepts", everyRole, Always, kubeletAccepts},
	{"etcd-survives", rke2.Role.HasEtcd, Always, etcdSurvives},
	{"manifest-rewritten", rke2.Role.HasAPIServer, Always, manifestRewritten},
	{"api-server-runs", rke2.Role.HasAPIServer, Always, apiServerRuns},
	{"api-server-ready", rke2.Role.HasAPIServer, Always, apiServerReady},
	{"kubelet-healthy", everyRole, Always, kubeletHealthy},
	{"etcd-healthy", rke2.Role.HasEtcd, Always, etcdHealthy},
	{"unit-active", everyRole, Always, unitActive},
	{"same-cluster", everyRole, Always, sameCluster},
	{"rules-spare-cluster", rke2.Role.HasAPIServer, FullProof, rulesSpareCluster},
	{"auxiliaries-healthy", everyRole, Always, auxiliariesHealthy},
	{"kube-proxy-is-back", lacksAPIServer, Always, kubeProxyIsBack},
	{"node-ready", isWorker, Always, nodeReady},
	{"has-no-rival", rke2.Role.HasAPIServer, HealthCheck, hasNoRival}, // the full proof has new-api-server-answers instead
	{"admits-pods", rke2.Role.HasAPIServer, HealthCheck, admitsPods},  // the full proof has admission-behaves instead
	{"registries-written", everyRole, FullProof, registriesWritten},
	{"new-api-server-answers", rke2.Role.HasAPIServer, FullProof, newAPIServerAnswers},
	{"api-server-has-flags", rke2.Role.HasAPIServer, FullProof, apiServerHasFlags},
	{"auxiliaries-have-flags", everyRole, FullProof, auxiliariesHaveFlags},
	{"kubelet-has-flags", everyRole, FullProof, kubeletHasFlags},
	{"etcd-has-settings", rke2.Role.HasEtcd, FullProof, etcdHasSettings},
	{"certificate-has-names", rke2.Role.HasAPIServer, FullProof, certificateHasNames},
	{"namespaces-match", rke2.Role.HasAPIServer, FullProof, namespacesMatch},
	{"admission-behaves", rke2.Role.HasAPIServer, FullProof | TwinProof, behaves},
	{"rules-refuse", rke2.Role.HasAPIServer, FullProof, rulesRefuse},
	{"refuses-anonymous", rke2.Role.HasAPIServer, FullProof | TwinProof, refusesAnonymous},
	{"issuers-work", rke2.Role.HasAPIServer, FullProof, issuersWork},
	{"audits", rke2.Role.HasAPIServer, FullProof | TwinProof, audits},
	{"leases-renewed", rke2.Role.HasAPIServer, FullProof, leasesAreRenewed},
	{"serves-logs", rke2.Role.HasAPIServer, FullProof, servesLogs},
}
