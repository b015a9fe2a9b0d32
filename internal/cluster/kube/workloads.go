package kube

import (
	"cmp"
	"context"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Workload is a pod, or the template of something that makes pods.
type Workload struct {
	Namespace string
	// Name is Kind/name. A pod that has a controller goes by that controller's, and is Owned.
	Name   string
	Owned  bool
	Pod    *corev1.PodTemplateSpec
	Source Source
}

// Templated has the template of any kind of controller, which spares us their API groups' types.
type Templated struct {
	Metadata metav1.ObjectMeta
	Spec     struct {
		Template    *corev1.PodTemplateSpec
		JobTemplate struct {
			Spec struct{ Template *corev1.PodTemplateSpec }
		}
	}
}

// Pod is the template, or nil.
func (t *Templated) Pod() *corev1.PodTemplateSpec {
	return cmp.Or(t.Spec.Template, t.Spec.JobTemplate.Spec.Template)
}

// workloadName gives a pod the name that people know it by.
func workloadName(kind string, meta *metav1.ObjectMeta) (name string, owned bool) {
	owner := metav1.GetControllerOfNoCopy(meta)
	if owner == nil {
		return kind + "/" + meta.Name, false
	}
	if owner.Kind == "Node" { // a static pod
		return kind + "/" + meta.Name, true
	}
	if deployment, cut := strings.CutSuffix(owner.Name, "-"+meta.Labels["pod-template-hash"]); cut && owner.Kind == "ReplicaSet" {
		return "Deployment/" + deployment, true
	}
	if kind != "Pod" && owner.Kind != "CronJob" { // made by an operator, and a workload all the same
		return kind + "/" + meta.Name, false
	}
	return owner.Kind + "/" + owner.Name, true
}

// Workloads visits every controller's template and then every pod, a page at a time. visit must not keep the Pod.
func (c *Client) Workloads(ctx context.Context, visit func(Workload)) error {
	const apps, batch, core = "/apis/apps/v1", "/apis/batch/v1", "/api/v1"
	for _, kind := range []struct{ name, api string }{
		{"Deployment", apps}, {"DaemonSet", apps}, {"StatefulSet", apps}, {"CronJob", batch}, {"Job", batch},
		{"ReplicaSet", apps}, {"ReplicationController", core},
	} {
		resource := strings.ToLower(kind.name) + "s"
		err := list(ctx, c, call{path: kind.api + "/" + resource}, func(item *Templated) {
			// A Deployment, or its like, keeps its earlier templates as ReplicaSets, and those make no pods.
			isOwnedReplicaSet := kind.name == "ReplicaSet" && metav1.GetControllerOfNoCopy(&item.Metadata) != nil
			if name, owned := workloadName(kind.name, &item.Metadata); item.Pod() != nil && !isOwnedReplicaSet {
				visit(Workload{item.Metadata.Namespace, name, owned, item.Pod(), sourceOf(kind.api, resource, &item.Metadata)})
			}
		})
		// An API that is turned off has no workloads, and must not hold up the policy that turns it on again.
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	// A pod has a template's shape, less the status that we have no use for.
	return list(ctx, c, call{path: "/api/v1/pods"}, func(pod *corev1.PodTemplateSpec) {
		name, owned := workloadName("Pod", &pod.ObjectMeta)
		visit(Workload{pod.Namespace, name, owned, pod, sourceOf(core, "pods", &pod.ObjectMeta)})
	})
}

// AnyNode reports whether some node has these labels.
func (c *Client) AnyNode(ctx context.Context, selector string) (bool, error) {
	query := url.Values{"labelSelector": {selector}, "limit": {"1"}}
	nodes, err := get[page[struct{}]](ctx, c, call{path: "/api/v1/nodes", query: query, accept: metadataOnly})
	return len(nodes.Items) > 0, err
}
