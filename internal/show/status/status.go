// Package status sums up what was found on a node as its state, and the reason for that.
package status

import (
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/prove"
)

// State is a node's condition in a word.
type State string

// The states. docs/reference/states.md says what each means.
const (
	NoPolicy State = "no-policy"
	Live     State = "live"
	Staged   State = "staged"
	Starting State = "starting"
	Stopped  State = "stopped"
	Waiting  State = "waiting"
	Changing State = "changing"
	Refused  State = "refused"
	Held     State = "held"
	Released State = "released"
	Broken   State = "broken"
	Stuck    State = "stuck"
)

// States lists them all.
func States() []State {
	return []State{NoPolicy, Live, Staged, Starting, Stopped, Waiting, Changing, Refused, Held, Released, Broken, Stuck}
}

// Status is what is true of a node now. Its JSON form is promised to users.
type Status struct {
	State  State     `json:"state"`
	Reason string    `json:"reason"`
	Role   rke2.Role `json:"role"`
	RKE2   string    `json:"rke2Version"`

	Policy    deploy.PolicyDigest `json:"policy"`   // the digest of steward.yaml
	Live      deploy.PolicyDigest `json:"live"`     // the policy in force, which is not that of the file after a rollback
	Revision  deploy.Revision     `json:"revision"` // the one that RKE2's config names
	Running   deploy.Revision     `json:"running"`  // the one that RKE2 has loaded
	Wanted    deploy.Revision     `json:"wanted"`   // the one that the policy gives
	BlockFile string              `json:"blockFile"`

	RestartPending bool           `json:"restartPending"`
	HandEdits      int            `json:"handEdits"`
	Paused         bool           `json:"paused"`
	Waits          []gate.Verdict `json:"waits"`
	Rehearsal      *Rehearsal     `json:"rehearsal,omitempty"`
	Began          time.Time      `json:"began,omitzero"` // the change that is under way, or stuck
	Proven         time.Time      `json:"proven,omitzero"`
	ProbationEnds  time.Time      `json:"probationEnds,omitzero"`
	Proof          *Proof         `json:"proof,omitempty"`
	Last           *store.Event   `json:"last,omitempty"`
	Findings       finding.List   `json:"findings"`
	// Loosened counts the namespaces that someone has taken below their level. It is nil where that cannot be seen.
	Loosened *int `json:"loosenedNamespaces,omitempty"`
	// Breaches counts the running pods that their namespace's level would refuse. It is nil where that is not known.
	Breaches *int `json:"podsBreakingLevel,omitempty"`
	// Issuers are those of the policy in force. AuditLog is there for any audit log, the operator's own too.
	Issuers  []prove.IssuerState `json:"issuers,omitempty"`
	AuditLog *prove.LogSpace     `json:"auditLog,omitempty"`

	// NextStart is nil for a tree of files.
	NextStart *kube.NextStart `json:"nextStart,omitempty"`
	aging.Report

	LockHolder string    `json:"lockHolder,omitempty"`
	LockSince  time.Time `json:"lockSince,omitzero"`

	// Deadlines are when to look again although nothing has happened, and Poll says to do so now and then.
	Deadlines []time.Time `json:"-"`
	Poll      bool        `json:"-"`
	// Blocker is a workload that keeps the change refused. To look again is worthwhile as soon as that changes.
	Blocker *kube.Source `json:"-"`
	// Disputes and Renews are for the report, which documents them.
	Disputes bool `json:"-"`
	Renews   bool `json:"-"`
}

// Rehearsal is how it went with the files as they are now, or else why none could run.
type Rehearsal struct {
	Result store.RehearsalResult `json:"result"`
	Detail string                `json:"detail"`
	Cause  store.Obstacle        `json:"cause,omitempty"` // of one that was unavailable
}

// Line is the status in one line.
func (s *Status) Line() string {
	if s.Reason == "" {
		return string(s.State)
	}
	return finding.Printable(string(s.State) + ": " + s.Reason)
}

// Condition is the part of the status that the other nodes see, with the turn that the node has or asks for.
func (s *Status) Condition(turn string, goesBack bool) kube.Report {
	report := kube.Report{
		State:       string(s.State),
		Reason:      s.Reason,
		Turn:        turn,
		NeedsPerson: s.State == Waiting && slices.ContainsFunc(s.Waits, func(wait gate.Verdict) bool { return wait.Person }),
		GoesBack:    goesBack,
		Disputes:    s.Disputes,
		Renews:      s.Renews && s.State == Waiting,
		NextStart:   s.nextStartInBrief(),
		Qualified:   s.State == Live && s.Proof != nil && s.Proof.Result != ProofPassed,
		Lapsed:      s.State == Live && s.Proof != nil && s.Proof.Result == ProofFailed,
	}
	if s.Certificates != nil {
		report.CertificatesEnd = s.Certificates.First.Expires
	}
	return report
}

// Describe says how a change ended.
func Describe(event store.Event) string {
	what, name := string(event.Kind), deploy.NameOf(event.Policy, event.Revision)
	switch event.Kind {
	case store.Rollback:
		what += " to " + name
	case store.Apply:
		what += " of " + name
	default:
	}
	text := what + ": " + event.OutcomeInWords()
	if event.Detail != "" {
		text += ": " + event.Detail
	}
	return text
}

// DescribeStep names the step of a change in progress, in a few words.
func DescribeStep(node observe.Machine, record store.Record) string {
	phase := record.Phase
	if phase == store.Proving && node.Up() && !node.Service.Running() {
		phase = store.Restarting // The journal moves on as soon as systemd has begun.
	}
	return fmt.Sprintf("%s %s", phase, record.Goal().Name())
}

// DescribeChange says where a change in progress stands.
func DescribeChange(node observe.Machine, record store.Record) string {
	text := DescribeStep(node, record)
	switch {
	case record.Phase == store.Stuck:
		text = fmt.Sprintf("the change failed (%s), and so did its rollback (%s)", record.Failure, record.RollbackError)
		for _, note := range record.Notes {
			text += "; " + note
		}
		return text
	case record.Undoing():
		text = fmt.Sprintf("rolling back, since %s; %s", record.Failure, text)
	}
	if record.Delay != "" {
		text += "; waiting, since " + record.Delay
	}
	if node.ServiceErr == nil && node.Service.Stopped() && !node.Service.GaveUp {
		text += "; RKE2 is stopped, and the steward never starts it"
	}
	return text
}
