// Package metrics exposes the steward's status and totals to Prometheus.
package metrics

import (
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/change/gate"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/show/status"
	"github.com/rke2-steward/rke2-steward/internal/trial/rehearse"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("rke2_steward_"+name, help, labels, nil)
}

var (
	buildInfo      = describe("build_info", "The steward's version.", "version")
	up             = describe("up", "Whether the daemon's last look at the node worked.")
	state          = describe("state", "Whether the node is in a state.", "state")
	revisionInfo   = describe("revision_info", "The policy's digest, the revision in RKE2's config and the one that runs.", "policy", "revision", "running")
	blocked        = describe("blocked", "Whether a gate keeps a change waiting.", "gate")
	paused         = describe("paused", "Whether the node or its cluster is paused.")
	restartPending = describe("restart_pending", "Whether RKE2's config differs from what RKE2 has loaded.")
	handEdits      = describe("hand_edits", "Hand edits of RKE2's generated files that its next start will drop.")
	loosened       = describe("loosened_namespaces", "Namespaces whose own labels are below the cluster's default, or what the policy gives them.")
	breaches       = describe("pods_breaking_level", "Running pods that the Pod Security level of their namespace would refuse.")
	issuerUp       = describe("issuer_up", "Whether the API server can check the tokens of an issuer of the policy.", "issuer")
	auditLogFree   = describe("audit_log_free_bytes", "Free space on the disk of the audit log.")
	nextStart      = describe("next_start", "Whether this is the answer to: would RKE2's next start work?", "result")
	expiry         = describe("certificate_expiry_timestamp_seconds", "When a certificate that the node uses expires.", "name", "kind")
	snapshotTime   = describe("etcd_snapshot_timestamp_seconds", "When the newest snapshot on this member's disk was taken.")
	snapshotLate   = describe("etcd_snapshot_overdue", "Whether the schedule has asked for a newer one.")
	databaseSize   = describe("etcd_database_bytes", "The size of this member's database.")
	databaseQuota  = describe("etcd_quota_bytes", "The size at which etcd refuses writes.")
	findings       = describe("findings", "Findings on the node and the policy.", "severity")
	findingInfo    = describe("finding_info", "The codes of the errors and warnings among them.", "severity", "code")
	rehearsalOut   = describe("rehearsal_unavailable", "Whether the last rehearsal could not run.")
	rehearsalWhy   = describe("rehearsal_unavailable_info", "Why the last rehearsal could not run.", "cause")
	lastProof      = describe("last_proof_timestamp_seconds", "When the revision in force was last proven.")
	proof          = describe("proof", "Whether the proof of the revision in force has a result.", "result")
	lockAge        = describe("lock_age_seconds", "How long the cluster's lock has been held; 0 if it is free.")
	restarts       = describe("restarts_total", "Changes that restarted RKE2, by the daemon or by a command.", "outcome")
	rollbacks      = describe("rollbacks_total", "Rollbacks, automatic or asked for.", "outcome")
	repairs        = describe("repairs_total", "Times that the block or a revision's files were put back.")
	stepDuration   = describe("step_duration_seconds", "Time spent in each step of a change.", "step")
)

// Collector serves the last status that it was given. The journal and the totals are read at each
// scrape, since they move while the daemon is busy, or while a command has the node.
type Collector struct {
	Version string
	Store   store.Store

	status  atomic.Pointer[status.Status]
	failing atomic.Bool
}

// Set records the result of a pass. A pass that failed has no status.
func (c *Collector) Set(now *status.Status) {
	if c.failing.Store(now == nil); now != nil {
		c.status.Store(now)
	}
}

// Describe implements prometheus.Collector.
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		buildInfo, up, state, revisionInfo, blocked, paused, restartPending, handEdits, loosened, breaches, findings, findingInfo,
		issuerUp, auditLogFree, rehearsalOut, rehearsalWhy, lastProof, proof, lockAge, restarts, rollbacks, repairs, stepDuration,
		nextStart, expiry, snapshotTime, snapshotLate, databaseSize, databaseQuota,
	} {
		descs <- desc
	}
}

type sink chan<- prometheus.Metric

func (s sink) gauge(desc *prometheus.Desc, value float64, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}

func (s sink) flag(desc *prometheus.Desc, set bool, labels ...string) {
	if set {
		s.gauge(desc, 1, labels...)
	} else {
		s.gauge(desc, 0, labels...)
	}
}

func (s sink) counter(desc *prometheus.Desc, count int, labels ...string) {
	s <- prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(count), labels...)
}

// Collect implements prometheus.Collector.
func (c *Collector) Collect(metrics chan<- prometheus.Metric) {
	out := sink(metrics)
	stored, err := c.Store.Outline()
	out.gauge(buildInfo, 1, c.Version)
	out.flag(up, err == nil && !c.failing.Load())
	if err != nil {
		return
	}
	out.totals(stored.Totals)
	var now status.Status
	if last := c.status.Load(); last != nil {
		now = *last
	}
	if c.failing.Load() {
		now.LockHolder = "" // its age would go on growing, long after it was freed
	}
	if journal := stored.Journal; journal != nil && journal.Phase == store.Stuck {
		now.State, now.Proof = status.Stuck, nil
	} else if journal != nil {
		now.State, now.Waits, now.Proof = status.Changing, nil, nil
	}
	out.status(now)
	out.nextStart(now)
	out.age(now.Report)
	out.findings(now.Findings)
}

func (s sink) totals(totals store.Totals) {
	for _, outcome := range []store.Outcome{store.Live, store.RolledBack, store.Failed} {
		s.counter(restarts, totals.Restarts[outcome], string(outcome))
	}
	for _, outcome := range []store.Outcome{store.Live, store.Failed} {
		s.counter(rollbacks, totals.Rollbacks[outcome], string(outcome))
	}
	s.counter(repairs, totals.Repairs)
	for step, total := range totals.Steps {
		s <- prometheus.MustNewConstSummary(stepDuration, total.Count, total.Seconds, nil, step)
	}
}

func (s sink) status(now status.Status) {
	for _, each := range status.States() {
		s.flag(state, each == now.State, string(each))
	}
	for _, name := range gate.Names() {
		s.flag(blocked, gate.Among(now.Waits, name), string(name))
	}
	s.gauge(revisionInfo, 1, string(now.Policy), string(now.Revision), string(now.Running))
	s.gauge(handEdits, float64(now.HandEdits))
	if now.Loosened != nil {
		s.gauge(loosened, float64(*now.Loosened))
	}
	if now.Breaches != nil {
		s.gauge(breaches, float64(*now.Breaches))
	}
	for _, issuer := range now.Issuers {
		s.flag(issuerUp, issuer.Refusal == nil, issuer.URL)
	}
	if now.AuditLog != nil {
		s.gauge(auditLogFree, float64(now.AuditLog.Free))
	}
	s.flag(paused, now.Paused)
	s.flag(restartPending, now.RestartPending)
	s.flag(rehearsalOut, now.Rehearsal != nil && now.Rehearsal.Result == rehearse.Unavailable)
	if now.Rehearsal != nil && now.Rehearsal.Cause != "" {
		s.gauge(rehearsalWhy, 1, string(now.Rehearsal.Cause))
	}
	for _, result := range status.ProofResults() {
		s.flag(proof, now.Proof != nil && now.Proof.Result == result, string(result))
	}
	if !now.Proven.IsZero() {
		s.gauge(lastProof, float64(now.Proven.Unix()))
	}
	if now.LockHolder == "" {
		s.gauge(lockAge, 0)
	} else {
		s.gauge(lockAge, time.Since(now.LockSince).Seconds())
	}
}

func (s sink) nextStart(now status.Status) {
	if now.NextStart == nil {
		return
	}
	answer := now.NextStart.Result
	if now.State == status.Changing {
		answer = kube.StartUnknown
	}
	for _, result := range kube.StartResults() {
		s.flag(nextStart, result == answer, string(result))
	}
}

func (s sink) age(report aging.Report) {
	if certificates := report.Certificates; certificates != nil {
		for _, one := range certificates.All {
			kind := "leaf"
			if one.IsCA {
				kind = "ca"
			}
			s.gauge(expiry, float64(one.Expires.Unix()), string(one.Name), kind)
		}
	}
	if snapshots := report.Snapshots; snapshots != nil {
		s.flag(snapshotLate, snapshots.IsOverdue)
		if !snapshots.Newest.IsZero() {
			s.gauge(snapshotTime, float64(snapshots.Newest.Unix()))
		}
	}
	if database := report.Database; database != nil {
		s.gauge(databaseSize, float64(database.Bytes))
		s.gauge(databaseQuota, float64(database.Quota))
	}
}

func (s sink) findings(all finding.List) {
	for _, severity := range []finding.Severity{finding.Error, finding.Warning, finding.Info} {
		some := all.With(severity)
		s.gauge(findings, float64(len(some)), string(severity))
		seen := map[finding.Code]bool{}
		for _, found := range some {
			if severity != finding.Info && !seen[found.Code] {
				seen[found.Code] = true
				s.gauge(findingInfo, 1, string(severity), string(found.Code))
			}
		}
	}
}
