package kube

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
)

// NodeChanges is what has happened to the Nodes up to a Version.
type NodeChanges struct {
	Version string
	Changed []Node
	Deleted []string
}

// NodesSince returns every Node if the version is "". Otherwise it waits a second, and returns only what has changed after that version.
// It fails once the API server no longer remembers the version.
func (c *Client) NodesSince(ctx context.Context, version string) (changes NodeChanges, err error) {
	if version == "" {
		changes.Version, err = listAsOf(ctx, c, call{path: "/api/v1/nodes"}, func(object *corev1.Node) {
			changes.Changed = append(changes.Changed, nodeOf(object))
		})
		return changes, err
	}

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	query := url.Values{"watch": {"true"}, "resourceVersion": {version}, "timeoutSeconds": {"1"}}
	body, err := c.stream(ctx, call{path: "/api/v1/nodes", query: query})
	if err != nil {
		return changes, err
	}
	defer body.Close()

	changes.Version = version
	for events := json.NewDecoder(body); ; {
		var event struct {
			Type   watch.EventType
			Object corev1.Node
		}
		switch err := events.Decode(&event); {
		case errors.Is(err, io.EOF):
			return changes, nil
		case err != nil || event.Type == watch.Error:
			return NodeChanges{}, errors.Join(errors.New("the watch of the Nodes has ended"), err)
		case event.Type == watch.Deleted:
			changes.Deleted = append(changes.Deleted, event.Object.Name)
		default:
			changes.Changed = append(changes.Changed, nodeOf(&event.Object))
		}
		changes.Version = event.Object.ResourceVersion
	}
}
