package kube

import (
	"context"
	"net/url"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Source is the object that a Workload was read from, with the spec that it had then. The zero Source is none.
type Source struct {
	collection, name string
	uid              types.UID
	generation       int64
}

func sourceOf(api, resource string, meta *metav1.ObjectMeta) Source {
	return Source{collection: api + "/namespaces/" + meta.Namespace + "/" + resource, name: meta.Name, uid: meta.UID, generation: meta.Generation}
}

// Subject is the object, to be watched.
func (s Source) Subject() Subject {
	return Subject{s.collection, url.Values{"fieldSelector": {"metadata.name=" + s.name}}}
}

// IsUnchanged reports whether an object is known to be there still, with the same spec.
func (c *Client) IsUnchanged(ctx context.Context, source Source) bool {
	now, err := get[metav1.PartialObjectMetadata](ctx, c, call{path: source.collection + "/" + source.name, accept: objectMetadataOnly})
	return err == nil && now.UID == source.uid && now.Generation == source.generation
}
