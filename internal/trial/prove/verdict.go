package prove

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Result is how a proof came out.
type Result int

// The results, of which the zero value is the safe one.
const (
	Pending Result = iota // not yet; it may still come
	Passed
	Inconclusive // nothing speaks against the node, and some of the evidence could not be had
	Lapsed       // it works and was proven, and no longer behaves as the policy says
	Wrong        // it runs and misbehaves; a cache or a webhook may need a moment
	Failed       // waiting will not help
	Delayed      // something that no config causes holds it up
)

// Verdict is a result, with its reason or its evidence.
type Verdict struct {
	Result   Result
	Reason   string
	Evidence []string
	// Exchanges are the requests that were sent, and NotTested what was left out and why.
	Exchanges []Exchange
	NotTested []string
	// Doubts are what makes a verdict inconclusive.
	Doubts []Doubt
	// About is the program that has exited or is unwell, if the verdict is about one.
	About rke2.Program
	// Suspect is the cause of a refusal that counts against a change only if the old revision does not meet it too.
	Suspect string
	// IsOfRule says that one of the operator's rules refuses what the cluster needs. No cache is behind that, so nothing waits for one.
	IsOfRule bool
	// Started is when the API server's process did, if it runs.
	Started time.Time
}

// Doubt is a probe that showed nothing.
type Doubt struct {
	// Cause names what was in the way, in the same words each time.
	Cause  string `json:"cause"`
	Detail string `json:"detail"`
	// Topic, Effect and Fix are empty for a doubt of the test pods. A doubt of a component has an Effect, and no Topic.
	Effect string `json:"-"`
	Topic  Topic  `json:"-"`
	Fix    string `json:"-"`
}

func (d Doubt) String() string { return d.Cause + " (" + d.Detail + ")" }

// Healthy reports whether the node has started and works, whether or not all could be proven.
func (v Verdict) Healthy() bool {
	return v.Result == Passed || v.Result == Inconclusive || v.Result == Lapsed
}

// Doubt says why the verdict is inconclusive. It is "" for any other.
func (v Verdict) Doubt() string {
	if v.Result != Inconclusive {
		return ""
	}
	return v.Reason
}

// DistinctDoubts has the first doubt of each cause.
func (v Verdict) DistinctDoubts() []Doubt {
	var distinct Verdict
	for _, doubt := range v.Doubts {
		if !distinct.HasDoubt(doubt.Cause) {
			distinct.Doubts = append(distinct.Doubts, doubt)
		}
	}
	return distinct.Doubts
}

// HasDoubt reports whether some probe showed nothing for this cause.
func (v Verdict) HasDoubt(cause string) bool {
	return slices.ContainsFunc(v.Doubts, func(doubt Doubt) bool { return doubt.Cause == cause })
}

// Obstacle is why the node is too unwell for a change, or "". An auxiliary component that
// is down does not stand in a person's way, since their change may be what fixes it.
func (v Verdict) Obstacle(unattended bool) string {
	mayBeTheFix := !unattended && rke2.ComponentNamed(v.About).Auxiliary
	if v.Healthy() || mayBeTheFix {
		return ""
	}
	return v.Reason
}

// MayBeOfPolicy reports whether a failure at a first start counts against the policy. That RKE2 exits does not, even on a
// pull that the policy's registries may have failed: a node that stays down and says why is safer than one that joins with no policy.
func (v Verdict) MayBeOfPolicy() bool {
	return v.Result == Failed && (v.About == "" || v.About == rke2.KubeAPIServer)
}

// add takes in another verdict. The first verdict that is not healthy ends a proof: it keeps the earlier evidence, and takes no more.
func (v *Verdict) add(other Verdict) {
	if !v.Healthy() {
		return
	}
	v.Evidence = append(v.Evidence, other.Evidence...)
	v.Exchanges = append(v.Exchanges, other.Exchanges...)
	v.NotTested = append(v.NotTested, other.NotTested...)
	if !other.Healthy() {
		other.Evidence, other.Exchanges, other.NotTested = v.Evidence, v.Exchanges, v.NotTested
		*v = other
		return
	}
	v.Doubts = append(v.Doubts, other.Doubts...)
	v.About = cmp.Or(v.About, other.About)
	v.Started = cmp.Or(v.Started, other.Started)
	if v.Result == Passed && other.Result == Inconclusive {
		v.Result, v.Reason = Inconclusive, other.Reason
	}
}

func passed(evidence ...string) Verdict { return Verdict{Result: Passed, Evidence: evidence} }

func verdict(result Result, format string, args ...any) Verdict {
	return Verdict{Result: result, Reason: fmt.Sprintf(format, args...)}
}

func exited(program rke2.Program, format string, args ...any) Verdict {
	return Verdict{Result: Failed, Reason: fmt.Sprintf(format, args...), About: program}
}

// Doubtful is an inconclusive verdict with one doubt.
func Doubtful(cause, detail string) Verdict { return doubtful(Doubt{Cause: cause, Detail: detail}) }

func doubtful(doubt Doubt) Verdict {
	return Verdict{Result: Inconclusive, Reason: doubt.Cause, Doubts: []Doubt{doubt}}
}
