package observe

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Served asks the node's components for their certificates. One that does not answer is left out.
// etcd is not asked: it reads its file at each connection, and would log ours as an intruder's.
func Served(ctx context.Context, n *Node) certs.Served {
	addresses := map[certs.Name]string{certs.Kubelet: net.JoinHostPort("localhost", "10250")}
	if n.Role.HasAPIServer() {
		addresses[certs.APIServer] = n.LocalAPI()
	}
	if n.Role != rke2.Worker {
		addresses[certs.Supervisor] = n.LocalSupervisor()
	}
	served := certs.Served{}
	for name, address := range addresses {
		if certificate, err := CertificateAt(ctx, address); err == nil {
			served[name] = certificate
		}
	}
	return served
}

// CertificateAt makes a TLS connection and sends nothing over it, so it needs no credentials, and trusts whoever answers.
func CertificateAt(ctx context.Context, address string) (*x509.Certificate, error) {
	const patience = 2 * time.Second
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	dialer := tls.Dialer{Config: &tls.Config{ServerName: "localhost", InsecureSkipVerify: true}} //nolint:gosec // see above
	connection, err := dialer.DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer connection.Close()
	return connection.(*tls.Conn).ConnectionState().PeerCertificates[0], nil
}

// WithServed returns the observation with the certificates as clients see them.
func (n *Node) WithServed(served certs.Served) *Node {
	node := *n
	node.Certificates = n.Certificates.With(served)
	return &node
}

// RenewsUnattended reports whether the daemon is to restart RKE2 when the certificates are due.
func (n *Node) RenewsUnattended() bool {
	rules := n.Restart()
	return n.Live && rules.RenewCertificates && !rules.Manual && !n.State.Released()
}

// WantsRenewal reports whether it is to do so now.
func (n *Node) WantsRenewal() bool {
	isWanted := func(one certs.Certificate) bool { return n.State.Renewal.Wants(one, n.Now) }
	return n.RenewsUnattended() && n.Up() && len(n.Certificates.Those(isWanted)) > 0
}
