package kube

import (
	"cmp"
	"context"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Announce records an Event on a Node.
func (c *Client) Announce(ctx context.Context, node Node, reason, message string, warning bool) error {
	event := corev1.Event{
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID},
		Type:           corev1.EventTypeNormal, Reason: reason, Message: message,
	}
	if warning {
		event.Type = corev1.EventTypeWarning
	}
	return c.record(ctx, node.Name, event)
}

// AnnounceRestore records that a server has put a namespace's fields back. The Event is in that namespace, where its team can read it.
func (c *Client) AnnounceRestore(ctx context.Context, server string, namespace Namespace, message string) error {
	about := corev1.ObjectReference{APIVersion: "v1", Kind: "Namespace", Namespace: namespace.Name, Name: namespace.Name, UID: namespace.UID}
	return c.record(ctx, server, corev1.Event{InvolvedObject: about, Type: corev1.EventTypeWarning, Reason: "NamespaceRestored", Message: message})
}

func (c *Client) record(ctx context.Context, host string, event corev1.Event) error {
	now := metav1.Now()
	event.GenerateName = event.InvolvedObject.Name + "."
	event.Source = corev1.EventSource{Component: Manager, Host: host}
	event.Count, event.FirstTimestamp, event.LastTimestamp = 1, now, now
	namespace := cmp.Or(event.InvolvedObject.Namespace, metav1.NamespaceDefault)
	return c.send(ctx, call{verb: http.MethodPost, path: "/api/v1/namespaces/" + namespace + "/events", body: event})
}
