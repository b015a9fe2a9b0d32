package kube

import (
	"context"
	"net/http"
	"net/url"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// UnscheduledPods returns the pods of a namespace that no node has taken.
func (c *Client) UnscheduledPods(ctx context.Context, namespace string) ([]corev1.Pod, error) {
	var pods []corev1.Pod
	query := url.Values{"fieldSelector": {"status.phase=Pending,spec.nodeName="}}
	err := list(ctx, c, call{path: "/api/v1/namespaces/" + namespace + "/pods", query: query}, func(pod *corev1.Pod) { pods = append(pods, *pod) })
	return pods, err
}

// DeletePod deletes a pod, provided that it is still as it was read.
func (c *Client) DeletePod(ctx context.Context, pod corev1.Pod) error {
	return c.send(ctx, call{
		verb: http.MethodDelete, path: "/api/v1/namespaces/" + pod.Namespace + "/pods/" + pod.Name,
		body: metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID, ResourceVersion: &pod.ResourceVersion}},
	})
}

// DryRun offers a pod that is never stored. It returns the pod as admitted, and the server's warnings.
func (c *Client) DryRun(ctx context.Context, pod *corev1.Pod) (*corev1.Pod, []string, error) {
	var admitted corev1.Pod
	warnings, err := c.do(ctx, call{
		verb: http.MethodPost, path: "/api/v1/namespaces/" + pod.Namespace + "/pods", query: url.Values{"dryRun": {"All"}}, body: pod,
	}, &admitted)
	return &admitted, warnings, err
}
