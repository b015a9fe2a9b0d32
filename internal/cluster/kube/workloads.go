package kube

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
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

// Shown is the Name, with the pod's own if the Workload was read from a pod that has a controller.
func (w Workload) Shown() string {
	isPod := strings.HasSuffix(w.Source.collection, "/"+Pods.Resource())
	if isPod && !strings.HasPrefix(w.Name, Pods.Name+"/") {
		return Pods.Name + "/" + w.Source.name + " of " + w.Name
	}
	return w.Name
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

// WorkloadKind is a kind of object that is a pod, or makes pods.
type WorkloadKind struct{ Name, API string }

// The kinds.
var (
	Pods        = WorkloadKind{"Pod", "/api/v1"}
	Controllers = []WorkloadKind{
		{"Deployment", "/apis/apps/v1"}, {"DaemonSet", "/apis/apps/v1"}, {"StatefulSet", "/apis/apps/v1"},
		{"CronJob", "/apis/batch/v1"}, {"Job", "/apis/batch/v1"}, {"ReplicaSet", "/apis/apps/v1"}, {"ReplicationController", "/api/v1"},
	}
)

// Resource is the kind's name in a path.
func (k WorkloadKind) Resource() string { return strings.ToLower(k.Name) + "s" }

// isEarlierTemplate is for the ReplicaSets in which a Deployment, or its like, keeps its templates. Those are no workloads of their own.
func (k WorkloadKind) isEarlierTemplate(meta *metav1.ObjectMeta) bool {
	return k.Name == "ReplicaSet" && metav1.GetControllerOfNoCopy(meta) != nil
}

// Workloads visits every controller's template and then every pod, a page at a time. visit must not keep the Pod.
func (c *Client) Workloads(ctx context.Context, visit func(Workload)) error {
	for _, kind := range Controllers {
		err := list(ctx, c, call{path: kind.API + "/" + kind.Resource()}, func(item *Templated) {
			if name, owned := workloadName(kind.Name, &item.Metadata); item.Pod() != nil && !kind.isEarlierTemplate(&item.Metadata) {
				visit(Workload{item.Metadata.Namespace, name, owned, item.Pod(), sourceOf(kind, &item.Metadata)})
			}
		})
		// An API that is turned off has no workloads, and must not hold up the policy that turns it on again.
		if err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return c.pods(ctx, call{path: "/api/v1/pods"}, visit)
}

// Pods visits the pods that have not ended, in one namespace or, for "", in all. visit must not keep the Pod.
func (c *Client) Pods(ctx context.Context, namespace string, visit func(Workload)) error {
	path := "/api/v1/pods"
	if namespace != "" {
		path = "/api/v1/namespaces/" + namespace + "/pods"
	}
	return c.pods(ctx, call{path: path, query: url.Values{"fieldSelector": {"status.phase!=Succeeded,status.phase!=Failed"}}}, visit)
}

func (c *Client) pods(ctx context.Context, listing call, visit func(Workload)) error {
	// A pod has a template's shape, less the status that we have no use for.
	return list(ctx, c, listing, func(pod *corev1.PodTemplateSpec) {
		name, owned := workloadName(Pods.Name, &pod.ObjectMeta)
		visit(Workload{pod.Namespace, name, owned, pod, sourceOf(Pods, &pod.ObjectMeta)})
	})
}

// Source is the object that a Workload was read from, with the spec that it had then. The zero Source is none.
type Source struct {
	collection, name string
	uid              types.UID
	generation       int64
}

func sourceOf(kind WorkloadKind, meta *metav1.ObjectMeta) Source {
	return Source{collection: kind.API + "/namespaces/" + meta.Namespace + "/" + kind.Resource(), name: meta.Name, uid: meta.UID, generation: meta.Generation}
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
