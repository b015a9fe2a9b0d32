package admission

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

var tolerationsSchema = yamldoc.SchemaOf[[]corev1.Toleration]()

var tolerationsFormat = format{
	types:  []typeMeta{{"podtolerationrestriction.admission.k8s.io/v1alpha1", "Configuration"}},
	fields: yamldoc.Fields{"default": tolerationsSchema, "whitelist": tolerationsSchema},
	judge:  judgeTolerations,
}

type toleration struct {
	key, operator, value, effect string
	seconds                      *int
}

func tolerationOf(n yamldoc.Node) toleration {
	t := toleration{key: n.Get("key").Text, operator: n.Get("operator").Text, value: n.Get("value").Text, effect: n.Get("effect").Text}
	if seconds := n.Get("tolerationSeconds"); seconds.Kind != yamldoc.Null {
		t.seconds = new(number(seconds))
	}
	return t
}

// flaw says why Kubernetes refuses the toleration, or "".
func (t toleration) flaw() string {
	switch {
	case t.key != "" && len(validation.IsQualifiedName(t.key)) > 0:
		return "its key is not a label name"
	case !slices.Contains([]string{"", "Equal", "Exists"}, t.operator):
		return "its operator must be Equal or Exists"
	case t.key == "" && t.operator != "Exists":
		return "with no key, its operator must be Exists"
	case t.operator == "Exists" && t.value != "":
		return "with operator Exists, it must have no value"
	case len(validation.IsValidLabelValue(t.value)) > 0:
		return "its value is not a label value"
	case !slices.Contains([]string{"", "NoSchedule", "PreferNoSchedule", "NoExecute"}, t.effect):
		return "its effect must be NoSchedule, PreferNoSchedule or NoExecute"
	case t.seconds != nil && t.effect != "NoExecute":
		return "with tolerationSeconds, its effect must be NoExecute"
	}
	return ""
}

// covers reports whether whitelisting t lets a pod have other.
func (t toleration) covers(other toleration) bool {
	return (t.key == other.key || t.key == "") &&
		(t.effect == other.effect || t.effect == "") &&
		(t.seconds == nil || other.seconds != nil && *other.seconds <= *t.seconds) &&
		(t.operator == "Exists" || other.operator != "Exists" && t.value == other.value)
}

func judgeTolerations(settings yamldoc.Node, server Server) (found finding.List) {
	defaults, whitelist := settings.Get("default"), settings.Get("whitelist")
	for _, item := range slices.Concat(defaults.Items, whitelist.Items) {
		if flaw := tolerationOf(item).flaw(); flaw != "" {
			found.Add(Fatal(item, "a toleration of PodTolerationRestriction is not valid").Do("%s", flaw))
		}
	}
	require := func(needed toleration, severity finding.Severity, effect string) {
		covered := slices.ContainsFunc(whitelist.Items, func(item yamldoc.Node) bool { return tolerationOf(item).covers(needed) })
		if len(whitelist.Items) > 0 && !covered {
			found.Add(finding.PluginRefusesPods.At(whitelist.Place, "PodTolerationRestriction's whitelist leaves out %s", needed.key).
				As(severity).So("%s", effect).Do("add {key: %s, operator: Exists} to the whitelist", needed.key))
		}
	}
	if server.On(DefaultTolerationSeconds) {
		const defaultSeconds = 300
		for _, key := range []string{"node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"} {
			require(toleration{key, "Exists", "", "NoExecute", new(defaultSeconds)}, finding.Error,
				"Every pod is given that toleration, so the API server would start and then refuse them all.")
		}
	}
	for _, item := range defaults.Items {
		require(tolerationOf(item), finding.Error, "It is one of the plugin's own defaults, so every pod would be refused.")
	}
	require(toleration{"node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule", nil}, finding.Info,
		"Pods that request resources are given that toleration, and may be refused.")
	return found
}
