package gate

import (
	"context"
	"net"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Only a restart helps a node whose certificates have expired, and those are the very reason why some gates stay closed.
// So a person's restart goes past them. The daemon's never does: a clock that is wrong would look the same.

func always(Situation) bool { return true }

func lacksCluster(s Situation) bool { return s.Cluster == nil }

// lacksEtcd is also true where the API is reached through another server.
func lacksEtcd(s Situation) bool { return lacksCluster(s) || isDownAlready(s) }

// isDownAlready is false for a server whose components can still talk to each other, though the steward cannot talk to them.
func isDownAlready(s Situation) bool {
	isVital := func(one certs.Certificate) bool { return one.Name == certs.APIServer || one.IsOfEtcd() }
	return s.Role == rke2.Worker || slices.ContainsFunc(s.Certificates.Lapsed(s.Now), isVital)
}

// serversAnswer is as near to the lock as a server that still serves can get. While another restarts, its supervisor or its API server is away.
func serversAnswer(ctx context.Context, s Situation) Verdict {
	if isDownAlready(s) {
		return Verdict{}
	}
	for _, peer := range s.State.Peers {
		host, _, _ := net.SplitHostPort(peer)
		for _, address := range []string{net.JoinHostPort(host, rke2.SupervisorPort), peer} {
			if err := s.Probes.Answers(ctx, address); err != nil {
				return closed("the server at %s does not answer, and may be restarting: %v", address, err).polled()
			}
		}
	}
	return Verdict{}
}
