package twin

import (
	"encoding/json"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// workload is an object of the live cluster, as it would be if it were created again.
type workload struct {
	kind kube.WorkloadKind
	// name is the one that people know it by, and objectName the one in its manifest.
	namespace, name, objectName string
	manifest                    json.RawMessage
	creator                     string
	isOfSystem                  bool
	// pod is the pod itself, or the template of its pods.
	pod *corev1.PodTemplateSpec
}

// someone creates what no controller does.
const someone = "rke2-steward:someone"

// podMakers has the controller that creates the pods, by the kind of their owner or of the workload.
var podMakers = map[string]string{
	"Deployment": "replicaset-controller", "ReplicaSet": "replicaset-controller", "DaemonSet": "daemon-set-controller",
	"StatefulSet": "statefulset-controller", "CronJob": "job-controller", "Job": "job-controller", "ReplicationController": "replication-controller",
}

const nodePrefix = "system:node:"

func workloadOf(kind kube.WorkloadKind, name string, manifest json.RawMessage) workload {
	// The API server has sent the manifest, so all three read it.
	var object unstructured.Unstructured
	var templated kube.Templated
	_ = json.Unmarshal(manifest, &object.Object)
	_ = json.Unmarshal(manifest, &templated)
	one := workload{kind: kind, namespace: object.GetNamespace(), name: name, objectName: object.GetName(), creator: someone, pod: templated.Pod()}
	if kind == kube.Pods {
		_ = json.Unmarshal(manifest, &one.pod)
	}
	one.isOfSystem = deploy.IsSystem(one.namespace) || one.pod != nil && rules.IsOfSystem(one.namespace, one.pod)

	object.SetResourceVersion("")
	object.SetManagedFields(nil)
	if kind.Name == "Job" {
		_ = unstructured.SetNestedField(object.Object, true, "spec", "manualSelector") // Its selector has the uid of the live Job.
	}
	one.manifest, _ = json.Marshal(object.Object)
	return one
}

// asPod returns a new pod of the workload. It has no node yet, unless it is a static pod.
func (w workload) asPod() workload {
	pod := corev1.Pod{ObjectMeta: w.pod.ObjectMeta, Spec: w.pod.Spec}
	pod.ResourceVersion, pod.ManagedFields, pod.Spec.EphemeralContainers = "", nil, nil
	maker := w.kind.Name
	if w.kind != kube.Pods {
		pod.Namespace, pod.Name = w.namespace, strings.ToLower(w.kind.Name)+"."+w.objectName
		pod.Spec.Volumes = append(claimsOf(w.manifest), pod.Spec.Volumes...)
	} else if owner := metav1.GetControllerOf(&pod); owner != nil {
		maker = owner.Kind
	}

	_, isStatic := pod.Annotations[corev1.MirrorPodAnnotationKey]
	switch {
	case isStatic:
		w.creator = nodePrefix + pod.Spec.NodeName
	case podMakers[maker] != "":
		w.creator = serviceaccount.MakeUsername(metav1.NamespaceSystem, podMakers[maker])
	}
	if !isStatic && w.kind == kube.Pods {
		pod.Spec.NodeName = ""
	}
	w.kind, w.objectName = kube.Pods, pod.Name
	w.manifest, _ = json.Marshal(pod) // Upstream's types always marshal.
	return w
}

// claimsOf returns the volumes that a StatefulSet adds to its pods, which are not valid without them.
func claimsOf(manifest json.RawMessage) (volumes []corev1.Volume) {
	var set struct {
		Spec struct {
			VolumeClaimTemplates []metav1.PartialObjectMetadata
		}
	}
	_ = json.Unmarshal(manifest, &set) // Any other kind has none.
	for _, claim := range set.Spec.VolumeClaimTemplates {
		source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
		volumes = append(volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
	}
	return volumes
}

// groups are those that the creator has in the cluster.
func (w workload) groups() []string {
	switch {
	case strings.HasPrefix(w.creator, nodePrefix):
		return []string{user.NodesGroup}
	case w.creator != someone:
		return serviceaccount.MakeGroupNames(metav1.NamespaceSystem)
	}
	return nil
}
