package protection

import (
	"cmp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

func (c *comparison) flags() {
	for _, component := range rke2.Components() {
		before, after := c.before.flags[component.Name], c.after.flags[component.Name]
		if before == nil || after == nil {
			continue
		}
		for _, name := range sets.List(sets.KeySet(before).Union(sets.KeySet(after))) {
			c.flag(component, name)
		}
	}
}

// valueIn tells a flag that is given as an empty list from a flag that is left out.
func (g guard) valueIn(reading rke2.Reading, name string) string {
	if _, isGiven := reading[name]; !isGiven {
		return g.unset
	}
	return reading.Text(name)
}

func (c *comparison) flag(component rke2.Component, name string) {
	isOfAuditing := strings.HasPrefix(name, "audit-")
	if isOfAuditing && (!c.before.audits() || !c.after.audits()) {
		return
	}
	before, after := c.before.flags[component.Name], c.after.flags[component.Name]
	guard := guardOf(component.Name, name, c.after.minor)
	was, will := guard.valueIn(before, name), guard.valueIn(after, name)
	if was == will {
		return
	}
	change := Change{Topic: OfFlags, Subject: "Flag " + name + " of " + component.Title, Before: shown(name, was), After: shown(name, will)}
	change.Setting = finding.FlagOf(component.Name, name)
	change.Place = c.placeOfFlag(component.Name, name)
	change.detail = []string{masked(name, was), masked(name, will)}
	switch isGuarded := guard.isWeaker != nil; {
	case isGuarded && guard.isWeaker(was, will):
		c.lose(change, guard.effect)
	case isGuarded && guard.isWeaker(will, was):
		c.note(change)
	case component.Name == rke2.KubeAPIServer && c.hasVanished(name):
		c.lose(change, "The policy sets it now. The steward cannot tell what depends on it.")
	}
}

// opensToAll are the flags that can only let in more than their default does.
var opensToAll = []string{authn.FlagAnonymous, flagAuthorization, "service-account-lookup"}

// IsRoutine reports whether a program's flag stays as it is in effect, or only goes back to the default from a weaker value.
func IsRoutine(before, after Protection, program rke2.Program, name string) bool {
	guard := guardOf(program, name, after.minor)
	was, will := guard.valueIn(before.flags[program], name), guard.valueIn(after.flags[program], name)
	closes := guard.isWeaker != nil && slices.Contains(opensToAll, name) && will == guard.unset
	isKnown := before.flags[program] != nil && was != ""
	return isKnown && (was == will || closes && guard.isWeaker(will, was) && !guard.isWeaker(was, will))
}

func masked(name, value string) string {
	flag := rke2.Flag{Name: name, Value: deploy.WithoutRevision(value)}
	return strings.TrimPrefix(flag.Shown(), name+"=")
}

func shown(name, value string) string {
	const longest = 80
	return finding.Clip(masked(name, value), longest)
}

// placeOfFlag is the line that gives a flag its new value, or else the file in which the old value was.
func (c *comparison) placeOfFlag(program rke2.Program, name string) finding.Place {
	isWritten := func(flag rke2.Flag) bool { return flag.Line > 0 }
	gained := c.after.flags[program].Beyond(c.before.flags[program], name)
	if i := slices.IndexFunc(gained, isWritten); i >= 0 && !c.after.config.Ours(gained[i].Place) {
		return gained[i].Place
	}
	origin := c.after.parts.Flags(program).Last(name).Place
	if place := cmp.Or(c.after.policy.PlaceOf(finding.FlagOf(program, name)), origin); place.File != "" {
		return place
	}
	earlier := c.before.flags[program][name]
	if i := slices.IndexFunc(earlier, isWritten); i >= 0 && !c.before.config.Ours(earlier[i].Place) {
		return finding.In(earlier[i].File)
	}
	if program != rke2.KubeAPIServer || !c.before.sets(name) {
		return finding.In(c.after.config.Path)
	}
	return finding.Place{}
}

// sets reports whether the steward's block gives the API server a flag.
func (p Protection) sets(name string) bool {
	return slices.ContainsFunc(p.flags[rke2.KubeAPIServer][name], func(flag rke2.Flag) bool { return p.config.Ours(flag.Place) })
}

// comparedElsewhere are the flags of the block that stand for other sections of the policy, or for nothing in it.
var comparedElsewhere = []string{rke2.FlagAdmissionFile, rke2.FlagEnablePlugins, rke2.FlagDisablePlugins, rke2.FlagPortSharing, audit.FlagPolicyFile}

// hasVanished reports whether the policy in force gives the API server a flag, or an item of one, and the next policy does not.
func (c *comparison) hasVanished(name string) bool {
	isOfSignOn := !c.before.issuers().IsZero() && authn.OwnsFlag(name)
	if !c.before.sets(name) || isOfSignOn || slices.Contains(comparedElsewhere, name) {
		return false
	}
	before, after := c.before.flags[rke2.KubeAPIServer], c.after.flags[rke2.KubeAPIServer]
	// To take out a flag that is itself a risk loses nothing.
	lost := slices.DeleteFunc(before.Beyond(after, name), func(flag rke2.Flag) bool {
		_, isRisk := HarmOf(flag)
		return isRisk
	})
	flag := finding.FlagOf(rke2.KubeAPIServer, name)
	wasGiven, isGiven := c.before.policy.PlaceOf(flag).File != "", c.after.policy.PlaceOf(flag).File != ""
	isLeftOut := !c.after.sets(name) || wasGiven && !isGiven
	return len(lost) > 0 && (isLeftOut || len(after[name]) < len(before[name]))
}
