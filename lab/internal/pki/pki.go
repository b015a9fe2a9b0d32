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
	"slices"
	"time"
)

// Leaf describes a certificate that serves both ends of a connection.
type Leaf struct {
	User, Group string
	Hosts       []string
	// RenewWithin is how near its end a pair that exists has to be, to be issued anew.
	RenewWithin time.Duration
}

// Lifetime is that of a leaf. A CA lasts ten times as long.
const Lifetime = 365 * 24 * time.Hour

// NewCA writes a self-signed authority to stem.crt and stem.key. It can itself serve the hosts.
func NewCA(stem string, hosts ...string) error {
	template := newTemplate(pkix.Name{CommonName: filepath.Base(stem)})
	template.IsCA, template.BasicConstraintsValid, template.DNSNames = true, true, hosts
	template.NotAfter = time.Now().Add(10 * Lifetime)
	template.KeyUsage |= x509.KeyUsageCertSign
	return write(stem, template, nil)
}

// Issue writes stem.crt and stem.key, signed by the authority at caStem.
// Like RKE2, it keeps a pair that has its hosts and is not about to expire, and gives any other a new key too.
func Issue(stem, caStem string, leaf Leaf) error {
	pair, err := tls.LoadX509KeyPair(stem+".crt", stem+".key")
	isMissing := func(host string) bool { return pair.Leaf.VerifyHostname(host) != nil }
	if err == nil && time.Until(pair.Leaf.NotAfter) > leaf.RenewWithin && !slices.ContainsFunc(leaf.Hosts, isMissing) {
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

// Redate returns a leaf as it would be had it been issued for the same key, a Lifetime before its end. It fails unless the authority at caStem has signed it.
func Redate(certPEM []byte, caStem string, end time.Time) ([]byte, error) {
	ca, err := tls.LoadX509KeyPair(caStem+".crt", caStem+".key")
	block, _ := pem.Decode(certPEM)
	if err != nil || block == nil {
		return nil, errors.Join(err, errors.New("there is no certificate to give a new date"))
	}
	leaf, err := x509.ParseCertificate(block.Bytes)
	if err == nil {
		err = leaf.CheckSignatureFrom(ca.Leaf)
	}
	if err != nil {
		return nil, err
	}
	leaf.NotBefore, leaf.NotAfter = end.Add(-Lifetime), end
	block.Bytes, err = x509.CreateCertificate(rand.Reader, leaf, ca.Leaf, leaf.PublicKey, ca.PrivateKey)
	return pem.EncodeToMemory(block), err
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
		NotAfter:  time.Now().Add(Lifetime),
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
