package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

const objectMetadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

// watchLifetime sees to it that a connection that has died in silence is replaced.
const watchLifetime = 30 * time.Minute

// Subject is a collection that can be watched.
type Subject struct {
	path  string
	query url.Values
}

// ServerSubjects are what a server's steward waits on.
func ServerSubjects() []Subject {
	return []Subject{
		{"/api/v1/namespaces", url.Values{}},
		{"/api/v1/nodes", url.Values{"labelSelector": {controlPlaneLabel}}},
		{"/api/v1/nodes", url.Values{"labelSelector": {etcdOnlySelector}}},
		{"/api/v1/nodes", url.Values{"labelSelector": {queuedLabel}}},
		{leasesPath, url.Values{"fieldSelector": {"metadata.name=" + Manager}}},
	}
}

// RuleSubjects are the steward's rules. An API server before 1.30 has no such collections.
func RuleSubjects() []Subject {
	ours := url.Values{"labelSelector": {managedByLabel + "=" + Manager}}
	return []Subject{{policiesPath, ours}, {bindingsPath, ours}}
}

// OwnNode is all that a worker's steward may watch.
func OwnNode(name string) Subject {
	return Subject{"/api/v1/nodes", url.Values{"fieldSelector": {"metadata.name=" + name}}}
}

// Watch calls changed once it is connected, and then at each change, until the connection ends.
func (c *Client) Watch(ctx context.Context, subject Subject, changed func()) error {
	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()

	query := maps.Clone(subject.query)
	query.Set("limit", "1")
	now, err := get[page[struct{}]](ctx, c, call{path: subject.path, query: query, accept: metadataOnly})
	if err != nil {
		return err
	}
	query.Del("limit")
	query.Set("watch", "true")
	query.Set("resourceVersion", now.Metadata.ResourceVersion)
	body, err := c.stream(ctx, call{path: subject.path, query: query, accept: objectMetadataOnly})
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		changed()
		if err := events.Decode(&metav1.WatchEvent{}); err != nil {
			return err
		}
	}
}

// WatchUnready names each namespace that lacks the ReadyLabel, and then each that appears without it, until the connection ends.
func (c *Client) WatchUnready(ctx context.Context, found func(namespace string)) error {
	ctx, cancel := context.WithTimeout(ctx, watchLifetime)
	defer cancel()

	// Asked for the very latest state, an API server waits 3 s for its cache of a quiet collection, and then ends the watch.
	const fromCache = "0"
	query := url.Values{"watch": {"true"}, "resourceVersion": {fromCache}, "labelSelector": {"!" + deploy.ReadyLabel}}
	body, err := c.stream(ctx, call{path: "/api/v1/namespaces", query: query, accept: objectMetadataOnly})
	if err != nil {
		return err
	}
	defer body.Close()
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object struct{ Metadata struct{ Name string } }
		}
		if err := events.Decode(&event); err != nil {
			return err
		}
		if event.Type == watch.Added {
			found(event.Object.Metadata.Name)
		}
	}
}
