package store

import "slices"

// RuleVerdict is what a twin has made of the operator's new rules.
type RuleVerdict struct {
	// Faults keep a rule from going live.
	Faults []RuleEffect `json:"faults,omitempty"`
	// Refusals are of the cluster's workloads. Unnamed counts those beyond the first few.
	Refusals []RuleEffect `json:"refusals,omitempty"`
	Unnamed  int          `json:"unnamed,omitempty"`
	// Tried counts the workloads that the rules have judged, and Skipped those that the twin has not taken as valid.
	Tried   int `json:"tried,omitempty"`
	Skipped int `json:"skipped,omitempty"`
	// Untried is why the trial is not complete, and Cause the kind of that reason.
	Untried string   `json:"untried,omitempty"`
	Cause   Obstacle `json:"cause,omitempty"`
}

// RuleEffect is one thing that a rule does.
type RuleEffect struct {
	Rule string `json:"rule"`
	// What follows the rule's name in a fault. In a refusal it is the rule's own message.
	What      string `json:"what"`
	Namespace string `json:"namespace,omitempty"`
	Workload  string `json:"workload,omitempty"`
	// Denies is false for a rule that only warns or audits.
	Denies bool `json:"denies,omitempty"`
}

// Denies reports whether some workload would be refused.
func (v *RuleVerdict) Denies() bool {
	return slices.ContainsFunc(v.Refusals, func(refusal RuleEffect) bool { return refusal.Denies })
}

// MayPassLater reports whether the verdict holds a change for what may end with no edit of the policy.
func (v *RuleVerdict) MayPassLater() bool { return v != nil && (v.Untried != "" || v.Denies()) }
