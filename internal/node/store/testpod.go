package store

import corev1 "k8s.io/api/core/v1"

// TestPod is what the proof's dry-run pods need in order to get past the cluster's own rules.
type TestPod struct {
	Image     string                      `json:"image,omitempty"`
	Labels    map[string]string           `json:"labels,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// Namespace is where the cluster's defaults are tried.
	Namespace string `json:"namespace,omitempty"`
}
