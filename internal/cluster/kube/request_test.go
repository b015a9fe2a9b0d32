package kube

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// issue makes a CA if there is no issuer, and otherwise a client's certificate.
func issue(t *testing.T, issuer *tls.Certificate, key crypto.Signer, user, group string) tls.Certificate {
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: user, Organization: []string{group}}, NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}
	if issuer == nil {
		issuer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, issuer.Leaf, key.Public(), issuer.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	leaf, _ := x509.ParseCertificate(der)
	return tls.Certificate{Leaf: leaf, PrivateKey: key}
}

func newKey() crypto.Signer {
	key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	return key
}

func TestOnlyAnAdministratorOfThisClusterCanMakeARequest(t *testing.T) {
	ca, otherCA := issue(t, nil, newKey(), "ca", ""), issue(t, nil, newKey(), "ca", "")
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	admin, worker := issue(t, &ca, newKey(), "system:admin", administrators), issue(t, &ca, newKey(), "system:node:w", "system:nodes")

	for name, c := range map[string]struct {
		signer   tls.Certificate
		isEdited bool
		distrust string
	}{
		"an administrator":           {signer: admin},
		"one with an RSA key":        {signer: issue(t, &ca, rsaKey, "system:admin", administrators)},
		"a worker":                   {signer: worker, distrust: "system:node:w is not in the group"},
		"one of another cluster":     {signer: issue(t, &otherCA, newKey(), "system:admin", administrators), distrust: "unknown authority"},
		"a borrowed certificate":     {signer: tls.Certificate{Leaf: admin.Leaf, PrivateKey: worker.PrivateKey}, distrust: "verification failure"},
		"a request that was changed": {signer: admin, isEdited: true, distrust: "verification failure"},
	} {
		sealed, err := seal(store.Request{ID: "a", Kind: store.Restart, By: "user <é>"}, c.signer, nil)
		if err != nil {
			t.Fatal(err)
		}
		if c.isEdited {
			sealed.Request = bytes.Replace(sealed.Request, []byte("restart"), []byte("rollback"), 1)
		}
		var node Node
		node.readRequest(jsonText(sealed))
		node.checkRequest(trustIn(ca))
		if node.Request == nil || !strings.Contains(node.Distrust, c.distrust) || (node.Distrust == "") != (c.distrust == "") {
			t.Errorf("%s: %+v is distrusted for %q", name, node.Request, node.Distrust)
		}
		if node.checkRequest(trustIn()); node.Distrust == "" {
			t.Errorf("%s is trusted with no CA", name)
		}
	}
}
