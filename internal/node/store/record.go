package store

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Kind is what was asked for.
type Kind string

// The kinds of change.
const (
	Apply    Kind = "apply"
	Restart  Kind = "restart"
	Rollback Kind = "rollback"
	Release  Kind = "release"
	Repair   Kind = "repair"
	// Plan and Deliver are only of requests, and have no journal.
	Plan    Kind = "plan"
	Deliver Kind = "deliver"
	// Uninstall is of RKE2, by someone else.
	Uninstall Kind = "uninstall"
)

// Actor is who asked for a change: a person, by name, or the steward itself.
type Actor string

// IsPerson reports whether someone typed the request.
func (a Actor) IsPerson() bool { return a != Daemon && a != FirstStart }

// The actors that are no person.
const (
	Daemon Actor = "daemon"
	// FirstStart is for a revision that was in place before RKE2 ever ran.
	FirstStart Actor = "first start"
)

// Phase is the step of a change that comes next.
type Phase string

// The phases. Package change documents the transitions.
const (
	Preparing  Phase = "preparing"
	Committing Phase = "committing"
	Restarting Phase = "restarting"
	Proving    Phase = "proving"
	Reverting  Phase = "reverting"
	Stuck      Phase = "stuck"
)

// Record is the journal of a change under way. It is written before each step acts.
type Record struct {
	Kind   Kind                `json:"kind"`
	By     Actor               `json:"by"`
	From   deploy.Deployment   `json:"from"`
	To     deploy.Deployment   `json:"to"`
	Inputs deploy.InputsDigest `json:"inputs,omitempty"` // of the files that were checked and rehearsed
	Asked  deploy.PolicyDigest `json:"asked,omitempty"`  // of the policy in steward.yaml
	Accept bool                `json:"accept,omitempty"` // a person lets the rollback restore keys of identity
	Turn   string              `json:"turn,omitempty"`   // the name under which it asked for its turn
	Force  bool                `json:"force,omitempty"`
	Notes  []string            `json:"notes,omitempty"`
	// Restore has the files that a rollback puts back as they were before the last proven state.
	Restore map[string]Input `json:"restore,omitempty"`

	// Renews has the certificates that the restart is to renew, with the dates that they had.
	Renews certs.Dates `json:"renews,omitempty"`

	// NoRestart says that the change skips the phase Restarting, and keeps no lock.
	NoRestart bool `json:"noRestart,omitempty"`
	// Staged says that it skips the proof too, since its files are for RKE2's first start.
	Staged bool `json:"staged,omitempty"`
	// KeepsEdits says that going back leaves the operator's files alone, since the change loads none of them.
	KeepsEdits bool `json:"keepsEdits,omitempty"`
	// WritesObjects says that the cluster lacked some of its objects. If not, going back leaves the objects alone too.
	WritesObjects bool `json:"writesObjects,omitempty"`

	Phase Phase `json:"phase"`
	// Failure is why the change is being undone. While it is set, Restarting and Proving are about From.
	Failure string `json:"failure,omitempty"`
	// Suspect is the cause of the refusal that it failed on, if it failed on one. Cleared says that the old revision meets that too.
	Suspect string `json:"suspect,omitempty"`
	Cleared bool   `json:"cleared,omitempty"`
	// Aborted says that a person asked for that.
	Aborted bool `json:"aborted,omitempty"`
	// UndoSeen is when the last request for that was made, so that none counts twice.
	UndoSeen time.Time `json:"undoSeen,omitzero"`
	// RollbackError is why undoing it failed too.
	RollbackError string `json:"alarm,omitempty"`

	Began      time.Time     `json:"began"`
	Timeout    time.Duration `json:"timeout"`
	Deadline   time.Time     `json:"deadline,omitzero"`
	Boot       string        `json:"boot,omitempty"`       // the boot in which the deadline was set
	Epoch      time.Time     `json:"epoch,omitzero"`       // when that boot was by the clock, which differs once someone has set the clock
	Writes     int           `json:"writes,omitempty"`     // how often the goal has been written in this phase
	Invocation string        `json:"invocation,omitempty"` // of RKE2, when the files went in place
	Requested  bool          `json:"requested,omitempty"`  // systemd has the restart
	Passing    time.Time     `json:"passing,omitzero"`     // since when the proof has held
	Wrong      time.Time     `json:"wrong,omitzero"`       // since when pods have been treated wrongly

	// Delay is what holds the start up through no fault of the change. The deadline stands still from Delayed on.
	Delay   string    `json:"delay,omitempty"`
	Delayed time.Time `json:"delayed,omitzero"`

	// IsNarrow says that the restart loads no edit of the operator's, nothing that can harm etcd or the kubelet, and undoes nothing.
	IsNarrow bool `json:"onlyPolicy,omitempty"`

	Expect Expectation `json:"expect,omitzero"`
	Before Baseline    `json:"before,omitzero"`
}

// Note adds texts that the record does not have yet, up to a limit.
func (r *Record) Note(texts ...string) {
	const mostNotes = 20
	for _, text := range texts {
		text = finding.Clip(text, LongestText)
		if text != "" && len(r.Notes) < mostNotes && !slices.Contains(r.Notes, text) {
			r.Notes = append(r.Notes, text)
		}
	}
}

// GoingBack reports whether the goal is an earlier state, on request or after a failure.
func (r Record) GoingBack() bool { return r.Undoing() || r.Kind == Rollback }

// Undoing reports whether the change is on its way back.
func (r Record) Undoing() bool { return r.Failure != "" }

// TakesObjectsBack reports whether a change with no restart has failed on the objects that it wrote.
func (r Record) TakesObjectsBack() bool { return r.Undoing() && r.WritesObjects && !r.Aborted }

// OlderFiles are those of the goal that are from before the last proven state. A rollback that has failed returns to that state.
func (r Record) OlderFiles() map[string]Input {
	if r.Kind == Rollback && r.Undoing() {
		return nil
	}
	return r.Restore
}

// Goal is the deployment that is being put in place.
func (r Record) Goal() deploy.Deployment {
	if r.Undoing() {
		return r.From
	}
	return r.To
}

// Expectation is what must be true of the node once RKE2 has loaded the files that were committed.
type Expectation struct {
	Args          []string              `json:"args,omitempty"` // among the API server's
	AdmissionFile string                `json:"admissionFile,omitempty"`
	Security      admission.Security    `json:"security,omitzero"`
	Selectors     admission.Selectors   `json:"selectors,omitzero"`
	Selects       bool                  `json:"selects,omitempty"` // PodNodeSelector is on
	Registries    []registries.Endpoint `json:"registries,omitempty"`
	PullsAlways   bool                  `json:"pullsAlways,omitempty"`
	// Names are those that the policy adds to the API server's certificate.
	Names []string `json:"names,omitempty"`
	// ComponentArgs are the flags that the config gives each component but the API server.
	ComponentArgs map[rke2.Program][]string `json:"auxiliaryArgs,omitempty"`
}

// Baseline is what was so before the restart.
type Baseline struct {
	Cluster string `json:"cluster,omitempty"`
	// Pod is what the dry-run pods were made of. Admitted names those that got through, and Refused has the cause for the others.
	Pod      *TestPod          `json:"pod,omitempty"`
	Admitted []string          `json:"admitted,omitempty"`
	Refused  map[string]string `json:"refused,omitempty"`
	// Webhooks is a digest of the settings by which the API server calls them.
	Webhooks string `json:"webhooks,omitempty"`
	// ServesLogs says that the API server could read a pod's log from the kubelet.
	ServesLogs bool `json:"servesLogs,omitempty"`
	// Down has the uid of the manifest, for each auxiliary component that was not healthy.
	Down map[rke2.Program]string `json:"down,omitempty"`
}

// TestPod is what the proof's dry-run pods need in order to get past the cluster's own rules.
type TestPod struct {
	Image     string                      `json:"image,omitempty"`
	Labels    map[string]string           `json:"labels,omitempty"`
	Resources corev1.ResourceRequirements `json:"resources,omitzero"`
	// Namespace is where the cluster's defaults are tried.
	Namespace string `json:"namespace,omitempty"`
}
