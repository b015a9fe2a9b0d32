package impact

import (
	"context"

	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// Suggestion is the strictest level that all of a namespace's workloads meet.
type Suggestion struct {
	Level psa.Level `json:"level"`
	// Because is a workload that meets no stricter one.
	Because string `json:"because,omitempty"`
}

// Suggest returns a suggestion for each of some namespaces.
func Suggest(ctx context.Context, cluster Cluster, namespaces []string, minor int) (map[string]Suggestion, error) {
	suggestions := map[string]Suggestion{}
	for _, namespace := range namespaces {
		suggestions[namespace] = Suggestion{Level: psa.LevelRestricted}
	}
	err := cluster.Workloads(ctx, func(workload kube.Workload) {
		if so, asked := suggestions[workload.Namespace]; asked && so.Level != psa.LevelPrivileged {
			if level := admission.Strictest(minor, workload.Pod); psa.CompareLevels(level, so.Level) < 0 {
				suggestions[workload.Namespace] = Suggestion{level, workload.Name}
			}
		}
	})
	return suggestions, err
}
