package admission

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	psa "k8s.io/pod-security-admission/api"
	"k8s.io/pod-security-admission/policy"
)

var evaluator = sync.OnceValue(func() policy.Evaluator {
	evaluator, err := policy.NewEvaluator(policy.DefaultChecks(), nil)
	if err != nil {
		panic("admission: upstream's own checks are valid: " + err.Error())
	}
	return evaluator
})

// Breach is how a pod fails a level. It has no Checks if the pod meets it.
type Breach struct {
	Checks []string
	// Fields says, for each check, what to change in the pod.
	Fields []string
}

// breachOf judges a pod as the API server of a minor does. Minor 0 is the newest.
func breachOf(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) Breach {
	if server := psa.MajorMinorVersion(1, minor); minor != 0 && server.Older(level.Version) {
		level.Version = server // it has no checks newer than itself
	}
	result := policy.AggregateCheckResults(evaluator().EvaluatePod(level, &pod.ObjectMeta, &pod.Spec))
	return Breach{Checks: result.ForbiddenReasons, Fields: result.ForbiddenDetails}
}

// Violations names the checks of a level that a pod fails.
func Violations(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) []string {
	return breachOf(level, minor, pod).Checks
}

// Strictest is the strictest level that a pod meets.
func Strictest(minor int, pod *corev1.PodTemplateSpec) psa.Level {
	for _, level := range []psa.Level{psa.LevelRestricted, psa.LevelBaseline} {
		if len(Violations(psa.LevelVersion{Level: level, Version: psa.LatestVersion()}, minor, pod)) == 0 {
			return level
		}
	}
	return psa.LevelPrivileged
}

// Judge says how a pod fails a level, unless its runtime class is exempt.
func (s Security) Judge(level psa.LevelVersion, minor int, pod *corev1.PodTemplateSpec) Breach {
	if class := pod.Spec.RuntimeClassName; class != nil && slices.Contains(s.Exempt["runtimeClasses"], *class) {
		return Breach{}
	}
	return breachOf(level, minor, pod)
}

// Refusals names the checks for which a pod is refused in a namespace with these labels.
func (s Security) Refusals(namespace string, labels map[string]string, minor int, pod *corev1.PodTemplateSpec) []string {
	return s.Judge(s.In(namespace, labels).Enforce, minor, pod).Checks
}
