package policy

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

func (d *decoder) proof(section yamldoc.Node) store.TestPod {
	image, namespace := section.Get("image"), section.Get("namespace")
	if strings.ContainsAny(image.Text, " \t\n") {
		d.Invalid(image, "write one image, such as registry.example.com/pause:3.10", "the test pod's image has a space in it")
	}
	if namespace.Kind == yamldoc.Scalar {
		d.Found.Add(admission.CheckName("namespaces", namespace)...)
	}
	pod := store.TestPod{Image: image.Text, Namespace: namespace.Text, Labels: d.labels(section.Get("labels"))}
	pod.Resources.Requests = d.quantities(section.Get("resources", "requests"))
	pod.Resources.Limits = d.quantities(section.Get("resources", "limits"))
	for name, request := range pod.Resources.Requests {
		if limit, isLimited := pod.Resources.Limits[name]; isLimited && request.Cmp(limit) > 0 {
			d.Invalid(section.Get("resources", "requests", string(name)), "lower the request, or raise the limit", "the request for %s is above its limit", name)
		}
	}
	return pod
}

func (d *decoder) labels(section yamldoc.Node) map[string]string {
	labels := map[string]string{}
	for _, field := range section.Fields {
		if len(content.IsLabelKey(field.Key))+len(content.IsLabelValue(field.Value.Text)) > 0 {
			d.Invalid(yamldoc.Node{Place: field.Place}, "use up to 63 letters, digits, dots, dashes and underscores", "%s is not a valid label", yamldoc.ShowKey(field.Key))
		}
		labels[field.Key] = field.Value.Text
	}
	return labels
}

func (d *decoder) quantities(section yamldoc.Node) corev1.ResourceList {
	quantities := corev1.ResourceList{}
	for _, field := range section.Fields {
		quantity, err := resource.ParseQuantity(field.Value.Text)
		isAmount := err == nil && quantity.Sign() >= 0
		if field.Value.Kind == yamldoc.Scalar && !isAmount {
			d.Invalid(field.Value, "write it as in a pod, such as 100m or 64Mi", "%q is not an amount of %s", field.Value.Text, field.Key)
		}
		quantities[corev1.ResourceName(field.Key)] = quantity
	}
	return quantities
}
