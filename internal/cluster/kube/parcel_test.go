package kube

import (
	"bytes"
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func trustIn(authorities ...tls.Certificate) trust {
	var bundle []byte
	for _, authority := range authorities {
		bundle = append(bundle, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: authority.Leaf.Raw})...)
	}
	var client Client
	client.Trust(bundle)
	return client.trusted
}

func TestOnlyRootOnAServerCanDeliverOrRelease(t *testing.T) {
	rsaKey, _ := rsa.GenerateKey(rand.Reader, 2048)
	for _, caKey := range []crypto.Signer{newKey(), rsaKey} {
		ca, above, otherCA := issue(t, nil, caKey, "ca", ""), issue(t, nil, newKey(), "above", ""), issue(t, nil, newKey(), "ca", "")
		admin, kubelet := issue(t, &ca, newKey(), "system:admin", administrators), issue(t, &ca, newKey(), "system:node:w", "system:nodes")
		approved := issue(t, &ca, newKey(), "ca", administrators)
		const notRoot = "only root on a server"

		for name, c := range map[string]struct {
			signer   tls.Certificate
			root     *tls.Certificate
			edit     func(*envelope)
			distrust string
		}{
			"root on a server":                  {signer: admin, root: &ca},
			"a copy of rke2.yaml":               {signer: admin, distrust: notRoot},
			"a copy of rke2.yaml, used twice":   {signer: admin, root: &admin, distrust: notRoot},
			"an approved CSR in the CA's name":  {signer: approved, root: &approved, distrust: notRoot},
			"a kubelet's credential":            {signer: kubelet, root: &kubelet, distrust: "is not in the group"},
			"root of another cluster":           {signer: admin, root: &otherCA, distrust: notRoot},
			"the CA above the cluster's":        {signer: admin, root: &above, distrust: notRoot},
			"the right to write Nodes, no more": {signer: admin, root: &ca, edit: func(e *envelope) { e.Signature, e.RootSignature = nil, nil }, distrust: "not signed"},
			"root's signature on another file": {signer: admin, root: &ca, distrust: notRoot, edit: func(e *envelope) {
				e.Request = bytes.Replace(e.Request, []byte("digest-1"), []byte("digest-2"), 1)
				e.Signature, _ = e.signWith(admin)
			}},
			"root's request for another node": {signer: admin, root: &ca, distrust: "for another node", edit: func(e *envelope) {
				e.Request = bytes.Replace(e.Request, []byte(`"w"`), []byte(`"v"`), 1)
				e.Signature, _ = e.signWith(admin)
				e.RootSignature, _ = e.signWith(ca)
			}},
		} {
			for _, kind := range []store.Kind{store.Plan, store.Deliver, store.Release} {
				sealed, err := seal(store.Request{ID: "a", Kind: kind, Node: "w", Parcel: &store.ParcelKey{Digest: "digest-1"}}, c.signer, c.root)
				if err != nil {
					t.Fatal(err)
				}
				if c.edit != nil {
					c.edit(sealed)
				}
				node := Node{Name: "w"}
				node.readRequest(jsonText(sealed))
				node.checkRequest(trustIn(ca, above))
				if !strings.Contains(node.Distrust, c.distrust) || (node.Distrust == "") != (c.distrust == "") {
					t.Errorf("%s: a request to %s is distrusted for %q", name, kind, node.Distrust)
				}
			}
		}
	}
}

// servingNode is a Node whose report has a serving certificate for a name, and that certificate's key.
func servingNode(t *testing.T, ca tls.Certificate, node, commonName string) (Node, *ecdsa.PrivateKey) {
	key := newKey().(*ecdsa.PrivateKey)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: commonName}, DNSNames: []string{node}, NotAfter: time.Now().Add(time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, template, ca.Leaf, key.Public(), ca.PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	return Node{Name: node, Report: &Report{Presence: Presence{Certificate: base64.StdEncoding.EncodeToString(der)}}}, key
}

// parcelServer stores objects by their paths, as they were sent.
func parcelServer(t *testing.T) (client *Client, stored map[string][]byte, serverCA tls.Certificate) {
	stored = map[string][]byte{}
	client = clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Method == http.MethodPatch:
			stored[r.URL.Path], _ = io.ReadAll(r.Body)
		case stored[r.URL.Path] == nil:
			http.NotFound(w, r)
		case r.Method == http.MethodDelete:
			delete(stored, r.URL.Path)
		default:
			_, _ = w.Write(stored[r.URL.Path])
		}
	})
	key := newKey()
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "server-ca"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	der, _ := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	leaf, _ := x509.ParseCertificate(der)
	client.transport.TLSClientConfig.RootCAs.AddCert(leaf)
	return client, stored, tls.Certificate{Leaf: leaf, PrivateKey: key}
}

func TestAParcelOpensOnlyOnItsNodeAndOnlyAsItWasSent(t *testing.T) {
	const password = "planted-password"
	client, stored, ca := parcelServer(t)
	sent := Parcel{Name: strings.Repeat("long/", 800), Replaces: "abc", Data: []byte("\r\n# a remark\n" + password)}
	sent.Data = append(sent.Data, make([]byte, LargestParcel-len(sent.Data))...)
	shipment, err := client.Ship(t.Context(), sent)
	if err != nil {
		t.Fatal(err)
	}
	node, key := servingNode(t, ca, "w", "w")
	named, err := client.KeyFor(shipment, node)
	if err != nil {
		t.Fatal(err)
	}
	if got, err := client.Receive(t.Context(), *named, key); err != nil || got.Name != sent.Name || got.Replaces != sent.Replaces || !bytes.Equal(got.Data, sent.Data) {
		t.Fatalf("the parcel has not arrived whole: %v", err)
	}

	var secret struct{ Data map[string][]byte }
	_ = json.Unmarshal(stored[parcelPath], &secret)
	encrypted := secret.Data[parcelField]
	if size := len(encrypted); size < LargestParcel || size > 1<<20 || bytes.Contains(encrypted, []byte(password)) || bytes.Contains(named.Key, shipment.key) {
		t.Errorf("the Secret has %d bytes, or the file or its key can be read", size)
	}
	_, otherKey := servingNode(t, ca, "v", "v")
	if _, err := client.Receive(t.Context(), *named, otherKey); !errors.Is(err, ErrOtherParcel) {
		t.Errorf("with another node's key: %v", err)
	}

	// Every node knows the parcel's key, so a node that can also write the Secret could encrypt another file with it.
	lock, _ := lockWith(shipment.key)
	secret.Data[parcelField] = lock.Seal(nil, nil, []byte("{}\nversion: 1\n"), nil)
	stored[parcelPath], _ = json.Marshal(secret)
	if _, err := client.Receive(t.Context(), *named, key); !errors.Is(err, ErrOtherParcel) {
		t.Errorf("with another file under the same key: %v", err)
	}
	if err := client.Discard(t.Context()); err != nil || len(stored) > 0 {
		t.Errorf("%d objects are left: %v", len(stored), err)
	}
}

func TestAFileIsEncryptedForNoCertificateThatOthersCanGet(t *testing.T) {
	client, _, ca := parcelServer(t)
	_, _, otherCA := parcelServer(t)
	forged := func(ca tls.Certificate, commonName string) Node {
		node, _ := servingNode(t, ca, "w", commonName)
		return node
	}
	for name, node := range map[string]Node{
		"one of an approved CSR": forged(ca, "system:node:w"),
		"another node's":         forged(ca, "v"),
		"one of another CA":      forged(otherCA, "w"),
		"none":                   {Name: "w", Report: &Report{}},
	} {
		if key, err := client.KeyFor(Shipment{key: make([]byte, 32)}, node); err == nil {
			t.Errorf("%s gets %v", name, key)
		}
	}
}

func TestTheNodesChangesComeFromAWatchThatMayHaveExpired(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Query().Get("resourceVersion") {
		case "":
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "5"}, "items": [{"metadata": {"name": "a"}}]}`)
		case "5":
			fmt.Fprint(w, `{"type": "MODIFIED", "object": {"metadata": {"name": "b", "resourceVersion": "6"}}}
{"type": "DELETED", "object": {"metadata": {"name": "a", "resourceVersion": "7"}}}`)
		default:
			fmt.Fprint(w, `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "code": 410}}`)
		}
	})
	first, _ := client.NodesSince(t.Context(), "")
	second, err := client.NodesSince(t.Context(), first.Version)
	if err != nil || first.Changed[0].Name != "a" || second.Changed[0].Name != "b" || second.Deleted[0] != "a" || second.Version != "7" {
		t.Errorf("%+v, and then %+v, %v", first, second, err)
	}
	if _, err := client.NodesSince(t.Context(), second.Version); err == nil {
		t.Error("a version that has expired passes for no change")
	}
}
