package kube

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// A request travels in an annotation on each Node. A kubelet may annotate its own Node, and a CNI's pods may annotate any.
// So it is signed with the key of the cluster's administrator, which only servers have.

// envelope is that annotation.
type envelope struct {
	Request     json.RawMessage `json:"request"`
	Certificate []byte          `json:"certificate"`
	Signature   []byte          `json:"signature"`
}

// signedPrefix keeps a signature that the key has made for anything else from passing for a request's.
const signedPrefix = Manager + " request\n"

const administrators = "system:masters"

func seal(request store.Request, identity tls.Certificate) (*envelope, error) {
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	key, canSign := identity.PrivateKey.(crypto.Signer)
	if !canSign {
		return nil, errors.New("the administrator's key cannot sign")
	}
	signature, err := crypto.SignMessage(key, rand.Reader, []byte(signedPrefix+string(text)), crypto.SHA256)
	return &envelope{Request: text, Certificate: identity.Leaf.Raw, Signature: signature}, err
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
	algorithm := x509.ECDSAWithSHA256
	if signer.PublicKeyAlgorithm == x509.RSA {
		algorithm = x509.SHA256WithRSA
	}
	return signer.CheckSignature(algorithm, []byte(signedPrefix+string(e.Request)), e.Signature)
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

// checkRequest sets Distrust unless the node's request is an administrator's.
func (n *Node) checkRequest(authorities *x509.CertPool) {
	if n.sealed == nil {
		return
	}
	if err := n.sealed.verify(authorities); err != nil {
		n.Distrust = "the request is not signed by an administrator of this cluster: " + err.Error()
	}
}

// Trust names, as PEM, the authorities whose administrators may send this node a request.
func (c *Client) Trust(authorities []byte) {
	c.authorities = x509.NewCertPool()
	c.authorities.AppendCertsFromPEM(authorities)
}

// Ask puts a request on a Node. If the node has a ResourceVersion, it fails if the Node has changed since.
func (c *Client) Ask(ctx context.Context, node Node, request store.Request) error {
	sealed, err := seal(request, c.transport.TLSClientConfig.Certificates[0])
	if err != nil {
		return err
	}
	return c.annotate(ctx, node, requestAnnotation, new(jsonText(sealed)))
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
