package prove

import (
	"cmp"
	"errors"
	"fmt"
	"k8s.io/apimachinery/pkg/util/sets"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// Topic is the part of the policy that a probe is about. Its values are promised to users.
type Topic string

// The topics.
const (
	OfAdmission      Topic = "admission"
	OfAudit          Topic = "audit"
	OfAuthentication Topic = "authentication"
)

// Outcome says whether a probe's answer was as the node's settings say. That is not the same as meeting a control.
type Outcome string

// The outcomes.
const (
	AsConfigured    Outcome = "as-configured"
	NotAsConfigured Outcome = "not-as-configured"
	ShowsNothing    Outcome = "inconclusive"
)

// Exchange is one probe, as an auditor would file it. Its JSON form is promised to users.
type Exchange struct {
	Topic    Topic  `json:"topic"`
	Sent     string `json:"sent"`
	AuditID  string `json:"auditID,omitempty"`
	Received string `json:"received"`
	// Logged is what the audit log has of it, if that was looked for.
	Logged   string    `json:"logged,omitempty"`
	Outcome  Outcome   `json:"outcome"`
	Shows    string    `json:"shows,omitempty"`
	Controls []Control `json:"controls,omitempty"`
}

// Control is the id of a benchmark's control on which a probe bears.
type Control string

// Benchmarks are the editions that the ids are from. CIS renumbers its controls from one to the next.
var Benchmarks = []string{"CIS Kubernetes Benchmark 1.12", "DISA RKE2 STIG V2R7"}

const (
	cisNoAnonymous      Control = "CIS 1.2.1"
	cisAlwaysPull       Control = "CIS 1.2.11"
	cisAuditLogPath     Control = "CIS 1.2.16"
	cisNoClientCerts    Control = "CIS 3.1.1"
	cisAuditPolicy      Control = "CIS 3.2.1"
	cisAuditCoverage    Control = "CIS 3.2.2"
	cisPolicyMechanism  Control = "CIS 5.2.1"
	cisNoPrivileged     Control = "CIS 5.2.2"
	cisNoEscalation     Control = "CIS 5.2.6"
	stigAudit           Control = "STIG CNTR-R2-000060"
	stigNoAnonymous     Control = "STIG CNTR-R2-000160"
	stigRestrictedLevel Control = "STIG CNTR-R2-001130"
)

// of returns the verdict with the exchange that it was reached on.
func (v Verdict) of(exchange Exchange) Verdict {
	exchange.Shows = cmp.Or(v.Reason, strings.Join(v.Evidence, "; "))
	switch {
	case v.Result == Passed && len(v.NotTested) == 0:
		exchange.Outcome = AsConfigured
	case v.Result == Wrong:
		exchange.Outcome = NotAsConfigured
	default:
		exchange.Outcome = ShowsNothing
	}
	v.Exchanges = append(v.Exchanges, exchange)
	return v
}

// replyOf puts the API server's answer in words.
func replyOf(err error) string {
	if err == nil {
		return "success"
	}
	if refusal, isAnswer := errors.AsType[*apierrors.StatusError](err); isAnswer {
		return fmt.Sprintf("%d: %v", refusal.Status().Code, err)
	}
	return "no answer: " + err.Error()
}

// notTested is for what the policy does not ask to have proven. It speaks neither for the node nor against it.
func notTested(format string, args ...any) Verdict {
	return Verdict{Result: Passed, NotTested: []string{fmt.Sprintf(format, args...)}}
}

// Coverage says how little of the CIS benchmark a proof bears on. Its JSON form is promised to users.
type Coverage struct {
	Controls int       `json:"controls"`
	Tested   []Control `json:"tested"`
	Untested int       `json:"untested"`
}

// CoverageOf counts the controls of some exchanges.
func CoverageOf(exchanges []Exchange) Coverage {
	const controlsOfCIS = 131 // in RKE2's self-assessment for the first of the Benchmarks
	tested := sets.New[Control]()
	for _, exchange := range exchanges {
		for _, control := range exchange.Controls {
			if strings.HasPrefix(string(control), "CIS") && exchange.Outcome != ShowsNothing {
				tested.Insert(control)
			}
		}
	}
	return Coverage{Controls: controlsOfCIS, Tested: sets.List(tested), Untested: controlsOfCIS - len(tested)}
}
