package kube

import (
	"context"
	"net/http"
	"net/url"
	"time"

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
	const timeout = 35 * time.Second // a webhook may take 30 s to fail, and only that failure names it
	var admitted corev1.Pod
	offer := dryRun("/api/v1/namespaces/"+pod.Namespace+"/pods", pod)
	offer.timeout = timeout
	warnings, err := c.do(ctx, offer, &admitted)
	return &admitted, warnings, err
}

// StoppedComponents names, by node, RKE2's static pods that the kubelet there reports as not running.
func (c *Client) StoppedComponents(ctx context.Context) (map[string][]string, error) {
	stopped := map[string][]string{}
	query := url.Values{"labelSelector": {"tier=control-plane"}}
	err := list(ctx, c, call{path: "/api/v1/namespaces/kube-system/pods", query: query}, func(pod *corev1.Pod) {
		_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
		for _, container := range pod.Status.ContainerStatuses {
			if isStatic && container.State.Running == nil {
				stopped[pod.Spec.NodeName] = append(stopped[pod.Spec.NodeName], container.Name)
			}
		}
	})
	return stopped, err
}
