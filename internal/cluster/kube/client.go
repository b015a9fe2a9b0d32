// Package kube is the steward's small client for the Kubernetes API, and the
// cluster as one value.
package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
)

// Manager is the steward's name as an owner of fields and a source of events.
const Manager = "rke2-steward"

const (
	dialTimeout    = 2 * time.Second
	requestTimeout = 10 * time.Second
	pageSize       = "500"
)

// TLSConfig makes a client's TLS settings of PEM data.
func TLSConfig(ca, cert, key []byte) (*tls.Config, error) {
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(ca) {
		return nil, errors.New("the CA file contains no certificate")
	}
	// Every server's certificate names localhost, whichever of its addresses we dial.
	return &tls.Config{Certificates: []tls.Certificate{pair}, RootCAs: roots, ServerName: "localhost", MinVersion: tls.VersionTLS12}, nil
}

// Client talks to the first of its servers that answers.
type Client struct {
	transport *http.Transport
	servers   []string // host:port
	trusted   trust
	// authority, if set, signs requests too.
	authority *tls.Certificate
	// headers go with every request.
	headers http.Header
}

// NewClient makes a client that uses no proxy. Close it when done.
func NewClient(config *tls.Config, servers ...string) *Client {
	dialer := &net.Dialer{Timeout: dialTimeout, KeepAlive: 30 * time.Second}
	transport := &http.Transport{TLSClientConfig: config, DialContext: dialer.DialContext, TLSHandshakeTimeout: requestTimeout}
	return &Client{transport: transport, servers: servers}
}

// Close drops the client's connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// User is the name under which the client acts.
func (c *Client) User() string {
	return c.transport.TLSClientConfig.Certificates[0].Leaf.Subject.CommonName
}

// at returns a client for one server alone.
func (c *Client) at(server string) *Client {
	one := *c
	one.servers = []string{server}
	return &one
}

// Local returns a client for the first server alone, which is this node's.
func (c *Client) Local() *Client { return c.at(c.servers[0]) }

// statusCodecs decode only Status, so that no API group's scheme is linked in.
var statusCodecs = func() runtime.NegotiatedSerializer {
	scheme := runtime.NewScheme()
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	return serializer.NewCodecFactory(scheme).WithoutConversion()
}()

type call struct {
	verb, path  string
	query       url.Values
	body        any
	contentType string
	accept      string
	timeout     time.Duration // requestTimeout, if it is not set
}

func (c *Client) request(server string, call call) (*rest.Request, error) {
	client, err := rest.UnversionedRESTClientFor(&rest.Config{
		Host: "https://" + server, Transport: c.transport, UserAgent: Manager, QPS: -1,
		ContentConfig: rest.ContentConfig{NegotiatedSerializer: statusCodecs}, WarningHandler: rest.NoWarnings{},
	})
	if err != nil {
		return nil, err
	}
	request := client.Verb(call.verb).AbsPath(call.path).MaxRetries(0)
	for name := range call.query {
		request.Param(name, call.query.Get(name))
	}
	if call.accept != "" {
		request.SetHeader("Accept", call.accept)
	}
	for name, values := range c.headers {
		request.SetHeader(name, values...)
	}
	if call.body == nil {
		return request, nil
	}
	body, err := json.Marshal(call.body)
	contentType := cmp.Or(call.contentType, "application/json")
	return request.SetHeader("Content-Type", contentType).Body(body), err
}

// each tries the servers in turn. An answer, even a refusal, ends the search; a server that cannot serve does not.
func (c *Client) each(call call, try func(*rest.Request) error) error {
	var first error
	for _, server := range c.servers {
		request, err := c.request(server, call)
		if err != nil {
			return err
		}
		if err = try(request); err == nil || Answered(err) {
			return err
		}
		if failed, ok := errors.AsType[*url.Error](err); ok {
			err = fmt.Errorf("the API server at %s does not answer: %w", server, failed.Err)
		}
		first = cmp.Or(first, err)
	}
	return first
}

// unlogged keeps client-go from writing to standard error. The errors that it would log there, it also returns.
func unlogged(ctx context.Context) context.Context {
	var discard klog.Logger
	return klog.NewContext(ctx, discard)
}

// Answered reports whether an error is a working server's answer.
func Answered(err error) bool {
	_, isStatus := errors.AsType[*apierrors.StatusError](err)
	return isStatus && !apierrors.IsServiceUnavailable(err) && !apierrors.IsTimeout(err) && !apierrors.IsTooManyRequests(err)
}

// do makes a call and decodes the answer into result, unless that is nil. It returns the server's warnings.
func (c *Client) do(ctx context.Context, call call, result any) (warnings []string, err error) {
	err = c.each(call, func(request *rest.Request) error {
		ctx, cancel := context.WithTimeout(ctx, cmp.Or(call.timeout, requestTimeout))
		defer cancel()
		answer := request.Do(unlogged(ctx))
		for _, warning := range answer.Warnings() {
			warnings = append(warnings, warning.Text)
		}
		if err := answer.Error(); err != nil || result == nil {
			return err
		}
		body, _ := answer.Raw()
		return json.Unmarshal(body, result)
	})
	return warnings, err
}

func (c *Client) send(ctx context.Context, call call) error {
	_, err := c.do(ctx, call, nil)
	return err
}

func get[T any](ctx context.Context, c *Client, call call) (T, error) {
	var result T
	call.verb = http.MethodGet
	_, err := c.do(ctx, call, &result)
	return result, err
}

func (c *Client) stream(ctx context.Context, call call) (body io.ReadCloser, err error) {
	call.verb = http.MethodGet
	err = c.each(call, func(request *rest.Request) error {
		body, err = request.Stream(unlogged(ctx))
		return err
	})
	return body, err
}

const metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"

type page[T any] struct {
	Metadata metav1.ListMeta
	Items    []T
}

// list visits a collection a page at a time, so that memory does not grow with the cluster.
func list[T any](ctx context.Context, c *Client, call call, visit func(*T)) error {
	_, err := listAsOf(ctx, c, call, visit)
	return err
}

// listAsOf also returns the version of the collection that it has visited.
func listAsOf[T any](ctx context.Context, c *Client, call call, visit func(*T)) (version string, err error) {
	if call.query == nil {
		call.query = url.Values{}
	}
	call.query.Set("limit", pageSize)
	for {
		page, err := get[page[T]](ctx, c, call)
		if err != nil {
			return "", err
		}
		for i := range page.Items {
			visit(&page.Items[i])
		}
		if page.Metadata.Continue == "" {
			return page.Metadata.ResourceVersion, nil
		}
		call.query.Set("continue", page.Metadata.Continue)
	}
}

// metadataPatch is a merge patch, in which a nil value removes its key.
type metadataPatch struct {
	UID         types.UID          `json:"uid,omitempty"`
	Version     string             `json:"resourceVersion,omitempty"`
	Labels      map[string]*string `json:"labels,omitempty"`
	Annotations map[string]*string `json:"annotations,omitempty"`
}

func mergePatch[Metadata metadataPatch | metav1.ObjectMeta](path string, metadata Metadata) call {
	return call{verb: http.MethodPatch, path: path, contentType: string(types.MergePatchType), body: map[string]Metadata{"metadata": metadata}}
}
