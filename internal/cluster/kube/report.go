package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Report is what a steward publishes on its Node. Stewards of other releases read it, so fields are only ever added.
type Report struct {
	Policy   deploy.PolicyDigest `json:"policy,omitempty"` // the digest of its steward.yaml
	Live     deploy.PolicyDigest `json:"live,omitempty"`   // the digest of the policy that runs there
	Revision deploy.Revision     `json:"revision,omitempty"`
	State    string              `json:"state"`
	Reason   string              `json:"reason,omitempty"`
	Turn     string              `json:"turn,omitempty"`   // set while it waits only for its turn, and while it has it
	Failed   deploy.PolicyDigest `json:"failed,omitempty"` // the digest of a policy that failed there
	// FailedWhy is the reason for that.
	FailedWhy string `json:"failedWhy,omitempty"`
	// TakesBack is a policy whose objects it takes back or has taken back. No server writes those again until a retry.
	TakesBack deploy.PolicyDigest `json:"takesBack,omitempty"`
	// Selectors is what its API server does now, which the namespaces' annotations must suit.
	Selectors admission.Selectors `json:"selectors,omitzero"`
	// Settings has a digest for each of RKE2's settings that must be the same on all servers.
	Settings map[string]string `json:"settings,omitempty"`
	// Flags has a digest for each flag that the node's own config gives a component.
	Flags map[string]string `json:"flags,omitempty"`
	// Enforce, Audit and Warn are the Pod Security levels that its API server applies to a namespace with no label.
	Enforce admission.Level `json:"enforce,omitzero"`
	Audit   admission.Level `json:"audit,omitzero"`
	Warn    admission.Level `json:"warn,omitzero"`
	// Guards says that the deployment in force there has the guards of the namespaces.
	Guards bool `json:"guards,omitempty"`
	// Untried says that the rules of the policy that runs there are yet to come.
	Untried bool `json:"untried,omitempty"`
	// NeedsPerson says that it waits for something that will not happen by itself.
	NeedsPerson bool `json:"needsPerson,omitempty"`
	// Disputes says that it refuses its policy, which would loosen the cluster's objects.
	Disputes bool `json:"disputes,omitempty"`
	// GoesBack says that its turn is for a rollback.
	GoesBack bool `json:"goesBack,omitempty"`
	// Qualified says that it is live, and that its Reason names what is not proven or not in force.
	Qualified bool `json:"qualified,omitempty"`
	// Lapsed says that the reason for that is a proof that has failed.
	Lapsed bool `json:"lapsed,omitempty"`
	// Renews says that it waits to renew its certificates.
	Renews bool `json:"renews,omitempty"`
	// NextStart is nil in the report of an earlier release.
	NextStart *NextStart `json:"nextStart,omitempty"`
	// CertificatesEnd is when the first of its certificates expires.
	CertificatesEnd time.Time `json:"certificatesEnd,omitzero"`
	// Entries is a digest of the entries under rke2.nodes that apply there, which may give it another revision than others of its role.
	Entries string `json:"entries,omitempty"`
	// SameFilesAs is the policy before the live one, if that gave this worker the same files. It points to "" for no policy.
	SameFilesAs *deploy.PolicyDigest `json:"sameFilesAs,omitempty"`
	// Delivered is set while its file is one that was delivered.
	Delivered Delivered `json:"delivered,omitzero"`
	// Reply is to the last request of the cluster's that the node has seen.
	Reply store.Reply `json:"reply,omitzero"`
	Presence

	// Unmanaged says that the steward there has no policy, and has never had one. Such a report has an annotation of its own,
	// since a server with the usual annotation counts as one whose agreement the others must wait for.
	Unmanaged bool `json:"-"`
}

// Delivered says when a policy's file was delivered, by the clock of the server that sent it.
type Delivered struct {
	Policy deploy.PolicyDigest `json:"policy"`
	Made   time.Time           `json:"made"`
	// IsRewording says that the node ran the policy before.
	IsRewording bool `json:"isRewording,omitempty"`
}

// NextStart is a node's answer to "would RKE2's next start work?". Its JSON form is promised to users.
type NextStart struct {
	Result StartResult `json:"result"`
	Cause  string      `json:"cause"`
}

// StartResult is that answer in a word.
type StartResult string

// The answers.
const (
	StartWorks StartResult = "works"
	// StartHarms means that RKE2 would come up, and that something which works now would not.
	StartHarms   StartResult = "harms"
	StartFails   StartResult = "fails"
	StartUnknown StartResult = "unknown"
)

// StartResults lists them all.
func StartResults() []StartResult {
	return []StartResult{StartWorks, StartHarms, StartFails, StartUnknown}
}

// Levels returns the report's three levels, by mode.
func (r *Report) Levels() map[string]admission.Level {
	return map[string]admission.Level{admission.Enforce: r.Enforce, admission.Audit: r.Audit, admission.Warn: r.Warn}
}

// SetLevels is the reverse of Levels.
func (r *Report) SetLevels(levels map[string]admission.Level) {
	r.Enforce, r.Audit, r.Warn = levels[admission.Enforce], levels[admission.Audit], levels[admission.Warn]
}

// Presence is the part of a report that only the daemon can speak for. Commands leave it as they find it.
type Presence struct {
	// Daemon is empty if the report does not say. Such a node gets no request, and no wait takes its word.
	Daemon DaemonState `json:"daemon,omitempty"`
	// OptedOut says that it takes no request.
	OptedOut bool `json:"optedOut,omitempty"`
	// KnowsDeliveries says that it knows requests with a file, for a release, and for a restart only of what is pending.
	KnowsDeliveries bool `json:"knowsDeliveries,omitempty"`
	// RefusesFiles says that it takes no request with a file. Otherwise a file is encrypted for its Certificate, which is DER in base64.
	RefusesFiles bool   `json:"refusesFiles,omitempty"`
	Certificate  string `json:"certificate,omitempty"`
	// RollCall is the last one after which the daemon has read its files.
	RollCall RollCall `json:"rollCall,omitempty"`
}

// DaemonState is what the daemon, or its package, last said of it.
type DaemonState string

// The states of a daemon.
const (
	DaemonRunning DaemonState = "running"
	DaemonStopped DaemonState = "stopped"
	DaemonRemoved DaemonState = "removed"
)

// RollCall names one call for fresh reports. It has an annotation of its own, apart from a request's: it must not
// displace an open request, it needs no signature since it changes nothing, and a node that has opted out answers it too.
type RollCall string

// Answer is what the servers say to a worker, on its Node.
type Answer struct {
	Turn  string              `json:"turn,omitempty"`
	Wait  string              `json:"wait,omitempty"`  // why it does not have that turn
	Until time.Time           `json:"until,omitzero"`  // when the turn that it has runs out
	Retry deploy.PolicyDigest `json:"retry,omitempty"` // the digest of a policy to try again
}

// Said is the node's report of either kind, or nil.
func (n Node) Said() *Report { return cmp.Or(n.Report, n.Unmanaged) }

// TakesPart reports whether the node has a steward that could be waited for, with or without a policy.
func (n Node) TakesPart() bool { return n.Said() != nil && n.Said().Daemon != DaemonRemoved }

// HasSteward reports whether a steward there has had a policy, and has not been removed since.
func (n Node) HasSteward() bool { return n.Report != nil && n.Report.Daemon != DaemonRemoved }

// Asks is the turn that the node waits for or has, or "".
func (n Node) Asks() string {
	if n.Report == nil {
		return ""
	}
	return n.Report.Turn
}

// Wants is the digest of the node's policy, or "".
func (n Node) Wants() deploy.PolicyDigest {
	if n.Report == nil {
		return ""
	}
	return n.Report.Policy
}

// annotate sets an annotation of a Node, or removes it if the value is nil.
// If the node has a ResourceVersion, it fails if the Node has changed since.
func (c *Client) annotate(ctx context.Context, node Node, key string, value *string) error {
	patch := metadataPatch{Version: node.ResourceVersion, Annotations: map[string]*string{key: value}}
	return c.send(ctx, mergePatch("/api/v1/nodes/"+node.Name, patch))
}

// Publication is one update of what a steward keeps on its own Node.
type Publication struct {
	Report     *Report // nil takes it off
	Queued     bool    // the servers must look at this worker
	DropAnswer bool
}

// PublicationOf is the update that puts a report on a Node, or takes it off if it is nil.
func PublicationOf(node Node, report *Report) Publication {
	if report == nil {
		return Publication{DropAnswer: true}
	}
	asksSomethingElse := report.Turn != node.Asks() || node.Report != nil && report.Failed != node.Report.Failed
	needsServers := report.Turn != "" || report.Failed != "" || report.Reply.Result == store.RequestFailed
	return Publication{Report: report, Queued: needsServers && !node.IsServer(), DropAnswer: asksSomethingElse}
}

// Shows reports whether the Node has this very report, or has none if it is nil.
func (n Node) Shows(report *Report) bool {
	said := n.Said()
	return jsonText(report) == jsonText(said) && (report == nil || report.Unmanaged == said.Unmanaged)
}

// Knows reports whether the worker has this very answer.
func (n Node) Knows(answer *Answer) bool { return jsonText(answer) == jsonText(n.Answer) }

// Publish updates a Node.
func (c *Client) Publish(ctx context.Context, node string, update Publication) error {
	patch := metadataPatch{
		Labels:      map[string]*string{queuedLabel: nil},
		Annotations: map[string]*string{reportAnnotation: nil, unmanagedAnnotation: nil},
	}
	switch {
	case update.Report == nil:
		patch.Annotations[rollCallAnnotation], patch.Annotations[requestAnnotation] = nil, nil
	case update.Report.Unmanaged:
		patch.Annotations[unmanagedAnnotation] = new(jsonText(update.Report))
	default:
		patch.Annotations[reportAnnotation] = new(jsonText(update.Report))
	}
	if update.Queued {
		patch.Labels[queuedLabel] = new("")
	}
	if update.DropAnswer {
		patch.Annotations[answerAnnotation] = nil
	}
	return c.send(ctx, mergePatch("/api/v1/nodes/"+node, patch))
}

// Reply answers a worker. It fails if the Node changed after it was read.
func (c *Client) Reply(ctx context.Context, worker Node, answer *Answer) error {
	return c.annotate(ctx, worker, answerAnnotation, new(jsonText(answer)))
}

// CallRoll asks a node's daemon to read its files, and to say in its report that it has.
func (c *Client) CallRoll(ctx context.Context, node string, call RollCall) error {
	return c.annotate(ctx, Node{Name: node}, rollCallAnnotation, new(string(call)))
}

// jsonText is a value as JSON, or "" for none.
func jsonText[T any](value *T) string {
	data, err := json.Marshal(value)
	if value == nil || err != nil {
		return ""
	}
	return string(data)
}
