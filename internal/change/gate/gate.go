// Package gate decides whether it is this node's turn to change. Every gate
// fails closed, and says why and when to ask again.
package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/judge/cost"
	"github.com/rke2-steward/rke2-steward/internal/node/etcd"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// Situation is what the gates are asked about.
type Situation struct {
	*observe.Node
	Unattended  bool // the daemon asks, not a person
	Restart     bool // otherwise only files and objects change
	Locked      bool // the cluster's lock should be ours by now
	GoesBack    bool // a rollback asks
	Revives     bool // a person asks for the restart of a node whose certificates have expired
	Inputs      deploy.InputsDigest
	Turn        string   // the name of this request for a turn
	Paths       []string // that the change or its rollback would write
	Unhealthy   string   // why the node is not healthy, or ""
	Unpreviewed string   // why it is not known what the change would break, or ""
	Objection   string   // why an object that the new revision needs may not be added yet, or ""
	// Cost is that of the restart.
	Cost   cost.Estimate
	Probes Probes
}

// Probes ask the rest of the cluster directly.
type Probes interface {
	Ready(ctx context.Context, server kube.Node) error
	Exists(ctx context.Context, node string) bool
	Etcd(ctx context.Context) (etcd.Health, error)
	CanJoin(ctx context.Context) error
	// Answers needs no credentials.
	Answers(ctx context.Context, address string) error
}

// Verdict is a gate's answer. The zero Verdict is open.
type Verdict struct {
	Gate   Name   `json:"gate"`
	Reason string `json:"reason"`
	// Opens is when the gate opens by the clock, if it does.
	Opens time.Time `json:"opens,omitzero"`
	// MayOpenSooner is set where the gate may open before that.
	MayOpenSooner bool `json:"-"`
	// Poll is set where no event would tell us that it has opened.
	Poll bool `json:"-"`
	// Person is set where waiting is no use, since someone has to act.
	Person bool `json:"-"`
	// IsOfExpiry is set on one that is skipped since expired certificates keep it closed.
	IsOfExpiry bool `json:"-"`
}

func closed(format string, args ...any) Verdict { return Verdict{Reason: fmt.Sprintf(format, args...)} }

func (v Verdict) until(moment time.Time) Verdict {
	v.Opens = moment
	return v
}

func (v Verdict) atMostUntil(moment time.Time) Verdict {
	v.MayOpenSooner = true
	return v.until(moment)
}

// StaysClosedPast reports whether the clock alone rules out that the gate is open by some moment.
func (v Verdict) StaysClosedPast(moment time.Time) bool {
	return v.Opens.After(moment) && !v.MayOpenSooner
}

func (v Verdict) polled() Verdict {
	v.Poll = true
	return v
}

func (v Verdict) forPerson() Verdict {
	v.Person = true
	return v
}

// Gate is one condition of a change.
type Gate struct {
	Name Name
	Ask  func(context.Context, Situation) Verdict
	// Always gates hold changes that need no restart, too.
	Always bool
	// Firm gates are not skipped by --force.
	Firm bool
	// Costly gates ask other machines, and so only once all before them are open.
	Costly bool
	// OfTurn gates keep the other nodes safe, and are the only ones that hold a rollback.
	OfTurn bool
	// IsOfExpiry, if set, reports whether expired certificates would keep the gate closed for good.
	IsOfExpiry func(Situation) bool
}

// Name is a gate's, as `status` and the metrics show it.
type Name string

// The gates that the engine tells apart from the rest.
const (
	Writable  Name = "writable"
	Settling  Name = "settling"
	Lock      Name = "lock"
	Halted    Name = "halted"
	Agreement Name = "agreement"
)

// Objects and Repair name work that is left although no change waits. They are reported like gates, and never asked.
const (
	Objects Name = "objects"
	Repair  Name = "repair"
)

// Names lists all that a node may be waiting for.
func Names() []Name {
	names := []Name{Objects, Repair}
	for _, gate := range All() {
		names = append(names, gate.Name)
	}
	return names
}

// Among reports whether any of the verdicts is from one of the named gates.
func Among(verdicts []Verdict, names ...Name) bool {
	return slices.ContainsFunc(verdicts, func(verdict Verdict) bool { return slices.Contains(names, verdict.Gate) })
}

// All lists the gates in the order in which they are asked.
func All() []Gate {
	return []Gate{
		{Name: "stopped", Ask: stopped, Firm: true},
		{Name: Writable, Ask: writable, Always: true, Firm: true},
		{Name: Settling, Ask: settling, Always: true},
		{Name: "paused", Ask: paused, Always: true},
		{Name: Halted, Ask: halted, Always: true},
		{Name: "preview", Ask: previewed, Always: true, IsOfExpiry: lacksCluster},
		{Name: Agreement, Ask: agreement},
		{Name: "manual", Ask: manual},
		{Name: "window", Ask: window},
		{Name: "outage", Ask: outage},
		{Name: "restarting", Ask: restarting},
		{Name: "unhealthy", Ask: unhealthy, IsOfExpiry: always},
		{Name: "upgrade", Ask: upgrade},
		{Name: "limit", Ask: limit},
		{Name: "backoff", Ask: backoff},
		{Name: Lock, Ask: lock, OfTurn: true, IsOfExpiry: lacksCluster},
		{Name: "servers", Ask: servers, Costly: true, OfTurn: true},
		{Name: "etcd", Ask: quorum, Costly: true, OfTurn: true, IsOfExpiry: lacksEtcd},
		{Name: "join", Ask: join, Costly: true},
	}
}

// OfReading lists the gates to whatever only reads the node's files.
func OfReading() []Gate { return []Gate{{Name: Settling, Ask: settling, Always: true}} }

// OfRestartInForce lists the gates to a new restart section. They are those that the section in force puts before a restart.
func OfRestartInForce(node *observe.Node) []Gate {
	gates := OfReading()
	inForce := node.RestartInForce()
	// A section that only tightens in another way may be what a cut has left of the one in force. Then the whole file would have to wait.
	if inForce == nil || node.BeforeFirstStart() || node.Policy.Restart.AddsRestraintTo(*inForce) {
		return gates
	}
	under := func(ask func(Situation, restart.Rules) Verdict) func(context.Context, Situation) Verdict {
		return func(_ context.Context, s Situation) Verdict { return ask(s, *inForce) }
	}
	gates = append(gates, Gate{Name: "manual", Ask: under(manualUnder), Always: true}, Gate{Name: "window", Ask: under(windowUnder), Always: true})
	if node.Policy.Restart.MaxPerHour > inForce.MaxPerHour {
		gates = append(gates, Gate{Name: "limit", Ask: under(limitUnder), Always: true})
	}
	return gates
}

// Ask returns the gates that are closed. With force, those that can be skipped are returned apart.
func Ask(ctx context.Context, gates []Gate, situation Situation, force bool) (waits, skipped []Verdict) {
	for _, gate := range gates {
		applies := gate.Always || situation.Restart
		if situation.GoesBack {
			applies = gate.OfTurn
		}
		if !applies || gate.Costly && len(waits) > 0 {
			continue
		}
		verdict := gate.Ask(ctx, situation)
		switch verdict.Gate = gate.Name; {
		case verdict.Reason == "":
		case situation.Revives && gate.IsOfExpiry != nil && gate.IsOfExpiry(situation):
			verdict.IsOfExpiry = true
			skipped = append(skipped, verdict)
		case force && !gate.Firm:
			skipped = append(skipped, verdict)
		default:
			waits = append(waits, verdict)
		}
	}
	return waits, skipped
}
