package kube

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// These are for a twin, whose exercises write objects of many kinds and act as several users.

// Dialer opens a connection to one API server.
type Dialer func(ctx context.Context) (net.Conn, error)

// NewClientThrough makes a client that reaches no other server than the one behind dial. Close it when done.
func NewClientThrough(dial Dialer, config *tls.Config) *Client {
	client := NewClient(config.Clone(), "twin")
	client.transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) { return dial(ctx) }
	client.transport.ForceAttemptHTTP2 = true // The exercises run side by side, and would each need a handshake.
	return client
}

// ActingAs returns a client that impersonates a user.
func (c *Client) ActingAs(user string, groups ...string) *Client {
	return c.withHeaders(http.Header{"Impersonate-User": {user}, "Impersonate-Group": groups})
}

// WithToken returns a client that has a bearer token, and no other credentials. Close it when done.
func (c *Client) WithToken(token string) *Client {
	return c.Anonymous().withHeaders(http.Header{"Authorization": {"Bearer " + token}})
}

// Trusting returns a client that asks for the server by a name, and trusts only some authorities. Close it when done.
func (c *Client) Trusting(name string, authorities []byte) *Client {
	client := c.Anonymous()
	config := client.transport.TLSClientConfig
	config.Certificates = c.transport.TLSClientConfig.Certificates
	config.ServerName = name
	if authorities != nil {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM(authorities)
	}
	return client
}

// Send makes one request, and returns the answer. The path may have a query. The object is YAML, or "" for none.
func (c *Client) Send(ctx context.Context, verb, path, object string) (yamldoc.Node, error) {
	address, err := url.Parse(path)
	if err != nil {
		return yamldoc.Node{}, err
	}
	request := call{verb: verb, path: address.Path, query: address.Query()}
	if verb == http.MethodPatch {
		request.contentType = string(types.MergePatchType)
	}
	if object != "" {
		doc, problems := yamldoc.Parse(path, []byte(object))
		if problems != nil {
			return yamldoc.Node{}, errors.New(problems[0].Summary())
		}
		request.body = doc.Value()
	}
	var body json.RawMessage
	if _, err := c.do(ctx, request, &body); err != nil {
		return yamldoc.Node{}, err
	}
	answer, _ := yamldoc.Parse(path, body) // JSON is YAML.
	return answer.Node, nil
}

// Keeping says whether the API server stores what it is sent.
type Keeping bool

// The ways of keeping.
const (
	ForReal Keeping = true
	DryRun  Keeping = false
)

// Write sends an object in JSON, or none, and returns the API server's warnings.
func (c *Client) Write(ctx context.Context, verb, path string, object json.RawMessage, keeping Keeping) ([]string, error) {
	request := call{verb: verb, path: path}
	if keeping == DryRun {
		request.query = url.Values{"dryRun": {metav1.DryRunAll}}
	}
	if verb == http.MethodPatch {
		request.contentType = string(types.MergePatchType)
	}
	if len(object) > 0 {
		request.body = object
	}
	return c.do(ctx, request, nil)
}

// Manifests visits the objects of a kind of workload whole, a page at a time, each with its name as Workloads gives it.
func (c *Client) Manifests(ctx context.Context, kind WorkloadKind, visit func(name string, manifest json.RawMessage)) error {
	err := list(ctx, c, call{path: kind.API + "/" + kind.Resource()}, func(manifest *json.RawMessage) {
		var item metav1.PartialObjectMetadata
		if json.Unmarshal(*manifest, &item) == nil && !kind.isEarlierTemplate(&item.ObjectMeta) {
			name, _ := workloadName(kind.Name, &item.ObjectMeta)
			visit(name, *manifest)
		}
	})
	return unlessMissing(err)
}

// NamespaceMetadata returns the names, labels and annotations of all namespaces.
func (c *Client) NamespaceMetadata(ctx context.Context) (map[string]metav1.ObjectMeta, error) {
	all := map[string]metav1.ObjectMeta{}
	err := list(ctx, c, call{path: "/api/v1/namespaces", accept: metadataOnly}, func(item *metav1.PartialObjectMetadata) {
		all[item.Name] = metav1.ObjectMeta{Name: item.Name, Labels: item.Labels, Annotations: item.Annotations}
	})
	return all, err
}
