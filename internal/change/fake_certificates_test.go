package change

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"maps"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
)

const (
	day = 24 * time.Hour

	kubeletCertificate = "/var/lib/rancher/rke2/agent/client-kubelet.crt"
	adminCertificate   = "/var/lib/rancher/rke2/server/tls/client-admin.crt"
	servingCertificate = "/var/lib/rancher/rke2/server/tls/serving-kube-apiserver.crt"
)

// machineCertificates is how a machine's RKE2 treats its certificates.
type machineCertificates struct {
	ends map[string]time.Time
	// lifetime is that of a new one, if it is not a year.
	lifetime time.Duration
	// keepsCertificates has a start renew none of a server's.
	keepsCertificates bool
}

func (m *machine) issue(path string, left time.Duration) {
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "system:node:" + m.name}, NotAfter: m.Now().Add(left)}
	certificate, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		m.world.t.Error(err)
	}
	if m.ends == nil {
		m.ends = map[string]time.Time{}
	}
	m.ends[path] = template.NotAfter
	m.disk.put(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}))
}

func (m *machine) renewCertificates() {
	lifetime := cmp.Or(m.lifetime, 365*day)
	m.issue(kubeletCertificate, lifetime)
	for _, path := range []string{adminCertificate, servingCertificate} {
		if m.isServer && m.ends[path].Sub(m.Now()) < 120*day && !m.keepsCertificates {
			m.issue(path, lifetime)
		}
	}
}

// age leaves all of a machine's certificates some time.
func (m *machine) age(left time.Duration) {
	for _, path := range slices.Sorted(maps.Keys(m.ends)) {
		m.issue(path, left)
	}
	m.wake()
}

var errExpired = errors.New("the certificate has expired")

func (m *machine) canLogIn() bool {
	credential := kubeletCertificate
	if m.isServer {
		credential = adminCertificate
	}
	end, exists := m.ends[credential]
	return !exists || end.After(m.Now())
}

func (*machine) Served(context.Context, *observe.Node) certs.Served { return nil }

func (m *machine) Answers(_ context.Context, address string) error {
	name, _, _ := strings.Cut(address, ":")
	if !m.world.named(name).hasStarted() {
		return errNoAnswer
	}
	return nil
}
