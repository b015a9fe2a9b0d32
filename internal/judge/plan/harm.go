package plan

import (
	"cmp"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/protection"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// reviewHarm finds the risks in what a change newly sets. So what is live stays live.
func (p *Plan) reviewHarm(node *observe.Node, request Request) {
	p.reviewKeys(node)
	if p.Kind == store.Release || !node.Role.HasAPIServer() && !p.Restart {
		return
	}
	p.reviewPolicysFlags(node)
	// To load their own edits is what a person asks for with `restart`.
	isAskedFor := request.Kind == store.Restart && !request.Unattended()
	for _, risk := range p.risksOfLoadedEdits(node.Snapshot) {
		switch {
		case !isAskedFor:
			p.Findings.Add(risk)
		case !slices.Contains(p.graveEdits, risk): // which has its warning already
			p.Findings.Add(risk.As(finding.Warning))
		}
	}
}

// reviewKeys holds a change on a node that has run. Where there are only files, it says what such a node would ask.
func (p *Plan) reviewKeys(node *observe.Node) {
	switch {
	case p.Restart:
		p.Findings.Add(p.risksOfKeys(node)...)
		p.Findings.Add(p.risksOfMoveToCIS(node.Machine, p.Pending.Loaded.Config)...)
	case !node.Live && p.Kind != store.Release:
		before := node.Base.WithSettings(p.From.Settings)
		for _, risk := range slices.Concat(p.risksOfKeys(node), p.risksOfMoveToCIS(node.Machine, before)).With(finding.Error) {
			p.Findings.Add(risk.As(finding.Info).Do("a node that has run needs --accept for this"))
		}
	}
}

// risksOfLoadedEdits are those of the operator's own edits that the plan's restart would load.
func (p *Plan) risksOfLoadedEdits(node *rke2.Snapshot) finding.List {
	loadsEdits := p.Restart && p.Pending.Any() && !node.Base.Problems.HasErrors()
	if !loadsEdits {
		return nil
	}
	return p.risksOfEdits(node)
}

func (p *Plan) reviewPolicysFlags(node *observe.Node) {
	before := slices.Concat(node.Base.Flags(rke2.KeyAPIServerArg), ourFlags(p.From))
	for _, flag := range newItems(before, ourFlags(p.To)) {
		risk, isHarmful := protection.HarmOf(flag)
		if !isHarmful {
			continue
		}
		code := finding.ClusterAtRisk
		if risk.IsFatal {
			code = finding.FlagRefused
		}
		p.Findings.Add(code.At(p.placeInPolicy(node.Asked, subjectOf(flag)), "the policy %s", risk.Deed).About(subjectOf(flag)).
			So("%s", risk.Consequence).Do("take it out of the policy"))
	}
}

func subjectOf(flag rke2.Flag) finding.Subject {
	if flag.Name == rke2.FlagDisablePlugins {
		return finding.OfPlugin.Named(flag.Value)
	}
	return finding.FlagOf(rke2.KubeAPIServer, flag.Name)
}

const (
	decidesAccess = "It decides who may use the cluster, and no test of the steward's can tell whether that is as meant."
	loadEdits     = "load it with `rke2-steward restart`, or take the edit back"
)

// risksOfEdits finds the same kinds of risk in the operator's own edits, which any restart loads.
func (p *Plan) risksOfEdits(node *rke2.Snapshot) (found finding.List) {
	found.Add(p.graveEdits...)
	edited := p.Pending
	loaded := edited.Loaded.Base
	if node.Role.HasAPIServer() {
		items := newItems(loaded.Flags(rke2.KeyAPIServerArg), node.Base.Flags(rke2.KeyAPIServerArg))
		for _, flag := range slices.Concat(items, newAddresses(node, edited)) {
			if risk, isHarmful := protection.HarmOf(flag); isHarmful {
				found.Add(finding.ClusterAtRisk.At(flag.Place, "a restart would also load your edit, which %s", risk.Deed).About(subjectOf(flag)).
					So("%s", risk.Consequence).Do(loadEdits))
			}
		}
	}
	for _, component := range node.Components() {
		before, after := loaded.Flags(component.ArgKey), node.Base.Flags(component.ArgKey)
		for _, name := range p.changedAuthFlags(component.Name, before, after) {
			place := cmp.Or(after.Last(name).Place, finding.In(before.Last(name).File))
			found.Add(finding.AuthFlagChanged.At(place, "a restart would also load your edit of %s, for %s", name, component.Title).
				About(finding.FlagOf(component.Name, name)).So(decidesAccess).Do(loadEdits))
		}
	}
	named := edited.Loaded.NamedFiles()
	for _, path := range slices.Concat(edited.Others, edited.Credentials) {
		if flag := named.At(path).By; rke2.IsAuthFlag(flag) || protection.IsTrustFlag(flag) {
			found.Add(finding.AuthFlagChanged.At(finding.In(path), "a restart would also load your edit of the file of %s", flag).So(decidesAccess).Do(loadEdits))
		}
	}
	return found
}

// newAddresses gives the flag that RKE2 makes of its key node-external-ip. The key advertise-address is held as one of
// identity. The key bind-address is the supervisor's, and leaves the API server on every address.
func newAddresses(node *rke2.Snapshot, edited pending.Edits) rke2.Flags {
	const key = "node-external-ip"
	value := node.Base.Value(key)
	if value.Text == "" || !slices.Contains(edited.Keys, key) {
		return nil
	}
	return rke2.Flags{{Name: "advertise-address", Value: value.Text, Place: value.Place}}
}

// changedAuthFlags lists the flags that say who may do what, and that a program reads otherwise after its items have changed.
func (p *Plan) changedAuthFlags(program rke2.Program, before, after rke2.Flags) []string {
	changed := program.Read(before.AsPassed()).Differences(program.Read(after.AsPassed()))
	return slices.DeleteFunc(changed, func(name string) bool {
		return !rke2.IsAuthFlag(name) || protection.IsRoutine(p.protectsNow, p.wouldProtect, program, name)
	})
}

// newItems returns what the API server reads only after its items have changed, with one flag for each item of a list.
func newItems(before, after rke2.Flags) rke2.Flags {
	was := rke2.KubeAPIServer.Read(before.AsPassed())
	will := rke2.KubeAPIServer.Read(after.AsPassed())
	var items rke2.Flags
	for _, name := range will.Differences(was) {
		items = append(items, will.Beyond(was, name)...)
	}
	return items
}
