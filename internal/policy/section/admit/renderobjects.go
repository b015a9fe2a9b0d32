package admit

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func (r *renderer) namespaceObjects() deploy.Objects {
	objects := deploy.Objects{
		Namespaces: map[string]deploy.Fields{},
		Protected:  r.settings.SelectorExempt.Texts(),
		Restore:    r.settings.RestoresDrift,
	}
	for _, pattern := range r.settings.Patterns {
		key := string(pattern)
		objects.Patterns = append(objects.Patterns, deploy.Entry{Key: key, Fields: r.settings.Namespaces[key].Fields()})
	}
	for name, namespace := range r.settings.Namespaces {
		fields := namespace.Fields()
		optsOut := namespace.IsEmpty() && len(objects.Patterns) > 0
		if !deploy.IsPattern(name) && (len(fields) > 0 || optsOut) {
			objects.Namespaces[name] = fields
		}
	}
	r.guardKubeSystem(r.settings.Namespaces["kube-system"])
	return objects
}

func (r *renderer) guardKubeSystem(entry Namespace) {
	selects := entry.NodeSelector.Text != "" || entry.AllowedSelectors.Text != ""
	enforces := entry.PodSecurity != nil && !entry.PodSecurity.Privileged()
	if selects || enforces {
		r.Findings.Add(finding.SystemNotExempt.At(entry.Place, "the policy constrains the pods of kube-system").
			So("RKE2's CNI and add-ons need privileges, and must run on every node.").Do("take kube-system out of namespaces"))
	}
}
