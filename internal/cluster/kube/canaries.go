package kube

import (
	"context"
	"net/http"
	"net/url"
	"slices"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/user"
)

// Groups are those in which the client acts.
func (c *Client) Groups() []string {
	return slices.Concat(c.transport.TLSClientConfig.Certificates[0].Leaf.Subject.Organization, []string{user.AllAuthenticated})
}

// WithAuditID returns a client whose requests have an id in the audit log.
func (c *Client) WithAuditID(id string) *Client { return c.withHeaders(http.Header{"Audit-ID": {id}}) }

func (c *Client) withHeaders(headers http.Header) *Client {
	marked := *c
	marked.headers = headers
	return &marked
}

// Anonymous returns a client with no credentials. Close it when done.
func (c *Client) Anonymous() *Client {
	transport := c.transport.Clone()
	transport.TLSClientConfig.Certificates = nil
	return &Client{transport: transport, servers: c.servers}
}

// Touch gets a path, and drops the answer.
func (c *Client) Touch(ctx context.Context, path string) error {
	return c.send(ctx, call{verb: http.MethodGet, path: path})
}

func dryRun[T any](path string, object T) call {
	return call{verb: http.MethodPost, path: path, query: url.Values{"dryRun": {"All"}}, body: object}
}

// DryRunSecret offers a Secret that is never stored.
func (c *Client) DryRunSecret(ctx context.Context, namespace, name string, value []byte) error {
	secret := corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string][]byte{"canary": value}}
	return c.send(ctx, dryRun("/api/v1/namespaces/"+namespace+"/secrets", secret))
}

// DryRunClusterRole offers a ClusterRole with no rules that is never stored.
func (c *Client) DryRunClusterRole(ctx context.Context, name string) error {
	return c.send(ctx, dryRun("/apis/rbac.authorization.k8s.io/v1/clusterroles", rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}}))
}

// DryRunNamespace offers a namespace that is never stored.
func (c *Client) DryRunNamespace(ctx context.Context, meta metav1.ObjectMeta) error {
	return c.send(ctx, dryRun("/api/v1/namespaces", corev1.Namespace{ObjectMeta: meta}))
}

// ReviewToken asks whom a token would log in as. Nothing is stored.
func (c *Client) ReviewToken(ctx context.Context, token string) (authenticationv1.TokenReviewStatus, error) {
	var answer authenticationv1.TokenReview
	review := authenticationv1.TokenReview{Spec: authenticationv1.TokenReviewSpec{Token: token}}
	_, err := c.do(ctx, call{verb: http.MethodPost, path: "/apis/authentication.k8s.io/v1/tokenreviews", body: review}, &answer)
	return answer.Status, err
}

// DryRun offers a pod that is never stored. It returns the pod as admitted, and the server's warnings.
func (c *Client) DryRun(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, []string, error) {
	const timeout = 35 * time.Second // a webhook may take 30 s to fail, and only that failure names it
	var admitted corev1.Pod
	offer := dryRun("/api/v1/namespaces/"+pod.Namespace+"/pods", pod)
	offer.timeout = timeout
	warnings, err := c.do(ctx, offer, &admitted)
	return &admitted, warnings, err
}
