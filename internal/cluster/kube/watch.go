package kube

import (
	"context"
	"encoding/json"
	"maps"
	"net/url"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const objectMetadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"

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

// OwnNode is all that a worker's steward may watch.
func OwnNode(name string) Subject {
	return Subject{"/api/v1/nodes", url.Values{"fieldSelector": {"metadata.name=" + name}}}
}

// Watch calls changed once it is connected, and then at each change, until the connection ends.
func (c *Client) Watch(ctx context.Context, subject Subject, changed func()) error {
	const lifetime = 30 * time.Minute // so that a connection that died in silence is replaced
	ctx, cancel := context.WithTimeout(ctx, lifetime)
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
