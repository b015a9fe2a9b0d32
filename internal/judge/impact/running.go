package impact

import (
	"context"
	"maps"
	"slices"
	"strings"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// PodLister visits the pods that have not ended, in one namespace or, for "", in all.
type PodLister interface {
	Pods(ctx context.Context, namespace string, visit func(kube.Workload)) error
}

// Breaches are the running pods that their namespace's level would refuse.
type Breaches struct {
	Pods int
	// Findings name the first few workloads in each namespace.
	Findings finding.List
}

// Enforced has the level of each namespace that enforces one.
func Enforced(security admission.Security, namespaces map[string]kube.Namespace) map[string]psa.LevelVersion {
	levels := map[string]psa.LevelVersion{}
	for name, namespace := range namespaces {
		if level := security.In(name, namespace.Fields).Enforce; level.Level != psa.LevelPrivileged && !namespace.Terminating {
			levels[name] = level
		}
	}
	return levels
}

// Running finds the breaches. Pod Security judges a pod only as it is created, so it never does.
func Running(ctx context.Context, cluster PodLister, security admission.Security, levels map[string]psa.LevelVersion, minor int) (Breaches, error) {
	const mostListings = 10
	scopes := slices.Sorted(maps.Keys(levels))
	if len(scopes) > mostListings {
		scopes = []string{""}
	}
	var breaches Breaches
	named := newTally(mostRefusalsNamed)
	judge := func(pod kube.Workload) {
		level, enforces := levels[pod.Namespace]
		if !enforces {
			return
		}
		breach := security.Judge(level, minor, pod.Pod)
		if len(breach.Checks) == 0 {
			return
		}
		breaches.Pods++
		if !named.has(pod) {
			named.add(pod, new(breachFinding(pod, level, breach)))
		}
	}
	for _, scope := range scopes {
		if err := cluster.Pods(ctx, scope, judge); err != nil {
			return Breaches{}, err
		}
	}
	breaches.Findings = named.list.Sorted()
	return breaches, nil
}

func breachFinding(pod kube.Workload, level psa.LevelVersion, breach admission.Breach) finding.Finding {
	return finding.PodBreaksLevel.At(finding.Place{}, "namespace %s: %s runs with what %s forbids: %s", pod.Namespace, pod.Name, level, strings.Join(breach.Checks, ", ")).
		About(finding.OfNamespace.Named(pod.Namespace)).
		So("It came in before that level, or past it, and stays until it is deleted.").
		Do("%s; or look into it, and run `kubectl delete pod -n %s %s`", whatToChange(breach), pod.Namespace, pod.Pod.Name)
}
