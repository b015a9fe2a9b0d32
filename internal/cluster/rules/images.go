package rules

import (
	"fmt"

	registration "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// helmJobLabel is on the pods with which RKE2 installs a chart. A refused upgrade of a chart can uninstall the CNI.
const helmJobLabel = "helmcharts.helm.cattle.io/chart"

// IsOfSystem reports whether a pod is in a system namespace, or looks like one of RKE2's Helm jobs.
func IsOfSystem(namespace string, pod *corev1.PodTemplateSpec) bool {
	chart, isLabelled := pod.Labels[helmJobLabel]
	return deploy.IsSystem(namespace) || isLabelled && pod.Spec.ServiceAccountName == "helm-"+chart
}

// isHelmJob also asks whether the pod's account is an administrator, as RKE2 makes it. Anyone can set a label.
var isHelmJob = fmt.Sprintf(`%s in object.metadata.?labels.orValue({}) && `+
	`authorizer.serviceAccount(request.namespace, object.spec.serviceAccountName).group('*').resource('*').check('*').allowed()`, text(helmJobLabel))

// ImagesOf lists the images that the rule judges in a pod.
func ImagesOf(pod *corev1.PodSpec) (all []string) {
	for _, container := range pod.InitContainers {
		all = append(all, container.Image)
	}
	for _, container := range pod.Containers {
		all = append(all, container.Image)
	}
	for _, volume := range pod.Volumes {
		if volume.Image != nil {
			all = append(all, volume.Image.Reference)
		}
	}
	return all
}

// imagesIn is CEL for those images of a pod, and for its ephemeral containers'. It has no types, since 1.30 knows no image volumes.
func imagesIn(pod string) string {
	spec := "dyn(" + pod + ".spec)"
	containers := fmt.Sprintf(`(%[1]s.containers + %[1]s.?initContainers.orValue([]) + %[1]s.?ephemeralContainers.orValue([]))`, spec)
	volumes := spec + `.?volumes.orValue([]).filter(volume, has(volume.image))`
	return containers + ".map(container, container.image) +\n" + volumes + ".map(volume, volume.image.reference)"
}

// onImages judges only the images that a request brings, so that a pod from before the rule can still be labelled and deleted.
func onImages(allowed images.Rules) deploy.Rule {
	withHost := fmt.Sprintf(`image.startsWith(%s) ? %s + image.substring(%d) : image.matches(%s) ? image : %[2]s + image`,
		text(images.HubAlias), text(images.Hub), len(images.HubAlias), text(images.HasHost))
	inLibrary := fmt.Sprintf(`name.matches(%s) ? %s + name.substring(%d) : name`, text(images.IsInLibrary), text(images.Library), len(images.Hub))
	spec := registration.ValidatingAdmissionPolicySpec{
		MatchConstraints: onCore(writes, "pods", "pods/ephemeralcontainers"),
		MatchConditions: []registration.MatchCondition{
			{Name: "not-of-the-system", Expression: fmt.Sprintf(`!(%s).matches(%s)`, namespaceFor(Images, "request.namespace"), text("^"+anyOf(deploy.SystemNamespaces)+"$"))},
			{Name: "not-a-helm-job", Expression: "!(" + isHelmJob + ")"},
		},
		Variables: []registration.Variable{
			{Name: "before", Expression: "oldObject == null ? [] :\n" + imagesIn("oldObject")},
			{Name: "images", Expression: "(" + imagesIn("object") + ").filter(image, !(image in variables.before))"},
		},
	}
	refuse := func(variable, offenders, why string) {
		spec.Variables = append(spec.Variables, registration.Variable{Name: variable, Expression: offenders})
		spec.Validations = append(spec.Validations, registration.Validation{
			Expression:        "size(variables." + variable + ") == 0",
			MessageExpression: "'the image ' + string(variables." + variable + "[0]) + " + text(" "+why),
			Reason:            new(metav1.StatusReasonForbidden),
		})
	}
	if len(allowed.Allow) > 0 {
		foreign := fmt.Sprintf("variables.images.map(image, %s)\n.map(name, %s)\n.filter(name, !name.matches(%s))", withHost, inLibrary, text(allowed.Allowed()))
		refuse("foreign", foreign, "is not from an allowed place: "+finding.Some(allowed.Allow))
	}
	if allowed.DenyLatest {
		refuse("unpinned", fmt.Sprintf("variables.images.filter(image, image.matches(%s))", text(images.IsLatest)), images.NotPinned+"; name a version or a digest")
	}
	return newRule(Images, registration.Deny, always, spec)
}

// AddsImages reports whether a change brings a rule on images that neither the node nor the cluster has.
func AddsImages(before, after images.Rules, cluster *kube.Cluster) bool {
	wanted := onImages(after).Digest()
	return !after.IsZero() && wanted != onImages(before).Digest() && wanted != cluster.Rules[Images].Is
}
