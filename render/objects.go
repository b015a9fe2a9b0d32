package render

import (
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/kube"
)

func (r *renderer) objects() kube.Objects {
	objects := kube.Objects{Namespaces: map[string]kube.Fields{}, Protected: r.policy.SelectorExempt.Texts(), UpdatePSA: r.policy.UpdatePSA.Texts()}
	for name, namespace := range r.policy.Namespaces {
		fields := kube.Fields{}
		if !namespace.NodeSelector.IsZero() {
			fields[kube.SelectorAnnotation] = namespace.NodeSelector.Text
		}
		if level := namespace.PodSecurity; level != nil {
			fields[psa.EnforceLevelLabel], fields[kube.LabelledAnnotation] = level.Name, level.Name
			if level.Version != "" {
				fields[psa.EnforceVersionLabel], fields[kube.LabelledAnnotation] = level.Version, level.Level.String()
			}
		}
		if constrained := namespace.NodeSelector.Text+namespace.AllowedSelectors.Text != "" ||
			namespace.PodSecurity != nil && !namespace.PodSecurity.Privileged(); constrained && name == "kube-system" {
			r.Findings.Add(finding.SystemNotExempt.At(namespace.Place, "the policy constrains the pods of kube-system").
				So("RKE2's CNI and add-ons need privileges, and must run on every node.").Do("take kube-system out of namespaces"))
		}
		if len(fields) > 0 {
			objects.Namespaces[name] = fields
		}
	}
	return objects
}
