package kube

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A request travels in an annotation on each Node. A kubelet may annotate its own Node, and a CNI's pods may annotate any.
// So it is signed with the key of the cluster's administrator, which servers have, and every copy of rke2.yaml.
// What only root on a server may ask is also signed with the key of the client CA itself, which is in no kubeconfig.

// envelope is that annotation.
type envelope struct {
	Request     json.RawMessage `json:"request"`
	Certificate []byte          `json:"certificate"`
	Signature   []byte          `json:"signature"`
	// RootSignature is by the CA's key.
	RootSignature []byte `json:"rootSignature,omitempty"`
}

// signedPrefix keeps a signature that the key has made for anything else from passing for a request's.
const signedPrefix = Manager + " request\n"

const administrators = "system:masters"

// seal takes a nil authority where that cannot be read.
func seal(request store.Request, identity tls.Certificate, authority *tls.Certificate) (*envelope, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	sealed := &envelope{Request: text, Certificate: identity.Leaf.Raw}
	if sealed.Signature, err = sealed.signWith(identity); err == nil && authority != nil {
		sealed.RootSignature, err = sealed.signWith(*authority)
	}
	return sealed, err
}

func (e *envelope) signWith(pair tls.Certificate) ([]byte, error) {
	key, canSign := pair.PrivateKey.(crypto.Signer)
	if !canSign {
		return nil, errors.New("the key of " + pair.Leaf.Subject.CommonName + " cannot sign")
	}
	return crypto.SignMessage(key, rand.Reader, []byte(signedPrefix+string(e.Request)), crypto.SHA256)
}

func (e *envelope) checkSignature(signer *x509.Certificate, signature []byte) error {
	algorithm := x509.ECDSAWithSHA256
	if signer.PublicKeyAlgorithm == x509.RSA {
		algorithm = x509.SHA256WithRSA
	}
	return signer.CheckSignature(algorithm, []byte(signedPrefix+string(e.Request)), signature)
}

// verify fails unless the request was signed by an administrator whose certificate is from one of the authorities.
func (e *envelope) verify(authorities *x509.CertPool) error {
	if authorities == nil {
		return errors.New("this node has no client CA to check it with")
	}
	signer, err := x509.ParseCertificate(e.Certificate)
	if err != nil {
		return errors.New("it has no certificate")
	}
	options := x509.VerifyOptions{Roots: authorities, KeyUsages: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}}
	if _, err := signer.Verify(options); err != nil {
		return err
	}
	if !slices.Contains(signer.Subject.Organization, administrators) {
		return fmt.Errorf("%s is not in the group %s", signer.Subject.CommonName, administrators)
	}
	return e.checkSignature(signer, e.Signature)
}

// readRequest sets the node's Request, if the annotation has one. It does not check the signature.
func (n *Node) readRequest(annotation string) {
	var sealed envelope
	var request store.Request
	if json.Unmarshal([]byte(annotation), &sealed) != nil || json.Unmarshal(sealed.Request, &request) != nil {
		return
	}
	const longestID = 32
	if request.ID != "" && len(request.ID) <= longestID {
		n.Request, n.sealed = &request, &sealed
	}
}

// trust is whose requests a node acts on.
type trust struct {
	authorities *x509.CertPool
	// issuer is the first of the authorities. Any others are above it, or are from before a rotation.
	issuer *x509.Certificate
}

// checkRequest sets Distrust unless the node may act on its request, and IsAskedByRoot.
func (n *Node) checkRequest(trusted trust) {
	if n.sealed == nil {
		return
	}
	err := n.sealed.verify(trusted.authorities)
	n.IsAskedByRoot = err == nil && trusted.issuer != nil && n.sealed.checkSignature(trusted.issuer, n.sealed.RootSignature) == nil
	switch {
	case err != nil:
		n.Distrust = "the request is not signed by an administrator of this cluster: " + err.Error()
	case n.Request.Node != "" && n.Request.Node != n.Name:
		n.Distrust = "the request is for another node"
	case n.Request.NeedsRoot() && !n.IsAskedByRoot:
		n.Distrust = "the request is not signed with the key of this node's client CA, which only root on a server has"
	}
}

// Trust names, as PEM, the authorities whose administrators may send this node a request.
func (c *Client) Trust(authorities []byte) {
	c.trusted = trust{authorities: x509.NewCertPool()}
	c.trusted.authorities.AppendCertsFromPEM(authorities)
	if block, _ := pem.Decode(authorities); block != nil {
		c.trusted.issuer, _ = x509.ParseCertificate(block.Bytes) // Without it, no request is root's.
	}
}

// SignAsRoot has the client sign its requests with the client CA's key too.
func (c *Client) SignAsRoot(authority tls.Certificate) { c.authority = &authority }

// Ask puts a request on a Node, for that node alone. If the node has a ResourceVersion, it fails if the Node has changed since.
func (c *Client) Ask(ctx context.Context, node Node, request store.Request) error {
	request.Node = node.Name
	sealed, err := seal(request, c.transport.TLSClientConfig.Certificates[0], c.authority)
	if err != nil {
		return err
	}
	return c.annotate(ctx, node, requestAnnotation, new(jsonText(sealed)))
}

// IsSigned reports whether the request on a Node is one that the node may act on.
func (c *Client) IsSigned(node Node) bool {
	node.checkRequest(c.trusted)
	return node.sealed != nil && node.Distrust == ""
}

// Withdraw takes the request off a Node. It fails if the Node has changed since it was read, as it has if another request is on it.
func (c *Client) Withdraw(ctx context.Context, node Node) error {
	return c.annotate(ctx, node, requestAnnotation, nil)
}

// TakesRequests reports whether the node's daemon has said that it runs, and would act on a request.
func (n Node) TakesRequests() bool {
	said := n.Said()
	return said != nil && said.Daemon == DaemonRunning && !said.OptedOut
}

// ReplyTo returns the node's reply to a request. It has no ID if the node has not taken that.
func (n Node) ReplyTo(id store.RequestID) store.Reply {
	if said := n.Said(); said != nil && said.Reply.ID == id {
		return said.Reply
	}
	return store.Reply{}
}

// HasOpenRequest reports whether there is a request on the node that it is still expected to act on.
func (n Node) HasOpenRequest(now time.Time) bool {
	return n.Request != nil && n.Request.Lasts(now) && n.TakesRequests() && n.ReplyTo(n.Request.ID).Result == ""
}

// HasRequest reports whether a request is on the Node.
func (n Node) HasRequest(id store.RequestID) bool { return n.Request != nil && n.Request.ID == id }
