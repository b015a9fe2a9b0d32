// Package pki issues the certificates of a lab cluster.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"
)

// Leaf describes a certificate that serves both ends of a connection.
type Leaf struct {
	User, Group string
	Hosts       []string
}

// NewCA writes a self-signed authority to stem.crt and stem.key. It can itself serve the hosts.
func NewCA(stem string, hosts ...string) error {
	template := newTemplate(pkix.Name{CommonName: filepath.Base(stem)})
	template.IsCA, template.BasicConstraintsValid, template.DNSNames = true, true, hosts
	template.KeyUsage |= x509.KeyUsageCertSign
	return write(stem, template, nil)
}

// Issue writes stem.crt and stem.key, signed by the authority at caStem.
// A pair that exists is kept, as RKE2 keeps one that is not about to expire.
func Issue(stem, caStem string, leaf Leaf) error {
	if _, err := tls.LoadX509KeyPair(stem+".crt", stem+".key"); err == nil {
		return nil
	}
	ca, err := tls.LoadX509KeyPair(caStem+".crt", caStem+".key")
	if err != nil {
		return err
	}
	template := newTemplate(pkix.Name{CommonName: leaf.User})
	if leaf.Group != "" {
		template.Subject.Organization = []string{leaf.Group}
	}
	template.ExtKeyUsage = []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth}
	for _, host := range leaf.Hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return write(stem, template, &ca)
}

// ClientConfig trusts the authority at caStem and presents the pair at stem.
func ClientConfig(stem, caStem string) (*tls.Config, error) {
	pair, err := tls.LoadX509KeyPair(stem+".crt", stem+".key")
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(caStem + ".crt")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots}, nil
}

func newTemplate(subject pkix.Name) *x509.Certificate {
	return &x509.Certificate{
		Subject:   subject,
		NotBefore: time.Now().Add(-time.Hour),
		NotAfter:  time.Now().AddDate(1, 0, 0),
		KeyUsage:  x509.KeyUsageDigitalSignature,
	}
}

func write(stem string, template *x509.Certificate, ca *tls.Certificate) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	if ca == nil {
		ca = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	certDER, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, &key.PublicKey, ca.PrivateKey)
	if err != nil {
		return err
	}
	keyDER, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		return err
	}
	return errors.Join(
		os.MkdirAll(filepath.Dir(stem), 0o700),
		os.WriteFile(stem+".key", pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER}), 0o600),
		os.WriteFile(stem+".crt", pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}), 0o644),
	)
}
