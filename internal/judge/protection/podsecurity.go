package protection

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	psa "k8s.io/pod-security-admission/api"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

var subjectOfMode = map[string]string{
	admission.Enforce: "Pod Security",
	admission.Audit:   "Pod Security's audit level",
	admission.Warn:    "Pod Security's warn level",
}

var effectOfMode = map[string]string{
	admission.Enforce: "Pods that are refused now would be admitted.",
	admission.Audit:   "Pods that are marked in the audit log now would not be.",
	admission.Warn:    "Pods that draw a warning now would not.",
}

// levelsWith gives the levels of a namespace that has some labels and is not exempt, as this release applies them.
func (p Protection) levelsWith(labels deploy.Fields) map[string]admission.Level {
	levels := admission.Security{Levels: p.security.Levels}.LevelsIn("", labels)
	for mode, level := range levels {
		levels[mode] = level.On(p.minor)
	}
	return levels
}

// falls reports whether a mode lets pods pass that it caught before. No pod escapes a warning or the audit log where it is refused.
func falls(mode string, before, after map[string]admission.Level) bool {
	return isBelow(after[mode], before[mode]) && isBelow(after[admission.Enforce], before[mode])
}

func isBelow(level, other admission.Level) bool {
	return level.WeakerThan(other) || !other.Privileged() && agesOut(level, other)
}

// agesOut reports whether a level has an older version than another, and one from before Pod Security was stable.
// Such a version lacks checks that no higher level makes up for. To pin a recent version with a higher level is routine.
func agesOut(level, other admission.Level) bool {
	version := level.Parsed().Version
	return isOlder(level, other) && version.Older(psa.MajorMinorVersion(1, admission.OldestMinor))
}

func isOlder(level, other admission.Level) bool {
	version := level.Parsed().Version
	return version.Older(other.Parsed().Version)
}

func (p Protection) securitySettings() yamldoc.Node {
	return p.admission.Entry(admission.PodSecurity).Settings
}

// placeOf is a value's place, if a person wrote it there.
func placeOf(value yamldoc.Node) finding.Place {
	if value.Kind == yamldoc.Null || value.Line == 0 || value.File == rke2.BuiltIn {
		return finding.Place{}
	}
	return value.Place
}

func (c *comparison) defaultLevels() {
	before, after := c.before.levelsWith(nil), c.after.levelsWith(nil)
	for _, mode := range admission.Modes {
		change := Change{Topic: OfDefaultLevel, Subject: subjectOfMode[mode], Setting: finding.OfLevel.Named(mode), Before: before[mode].Short(), After: after[mode].Short()}
		change.Place = placeOf(c.after.securitySettings().Get("defaults", mode))
		isLoss := falls(mode, before, after)
		// A namespace's label takes the default's version, unless it has its own. So that counts even where the default is privileged.
		weakensLabels := agesOut(after[mode], before[mode]) || isOlder(after[mode], before[mode]) && after[mode].Privileged()
		switch {
		case !isLoss && weakensLabels && c.before.runs(admission.PodSecurity):
			change.Before, change.After = before[mode].String(), after[mode].String()
			c.lose(change, "A namespace's own level would take that version too, and lack the later checks.")
		case change.Before != change.After:
			c.add(change, isLoss, effectOfMode[mode])
		}
	}
}

// wasEnforcing also goes by the labels that the namespaces' owners have set.
func (c *comparison) wasEnforcing() bool {
	for _, namespace := range c.Namespaces {
		if !namespace.Fields.Level(admission.Enforce).Privileged() {
			return true
		}
	}
	return c.before.enforcesAnything()
}

// enforcesAnything reports whether any default or any entry of the policy refuses pods.
func (p Protection) enforcesAnything() bool {
	enforces := func(fields deploy.Fields) bool { return !fields.Level(admission.Enforce).Privileged() }
	hasEntry := slices.ContainsFunc(slices.Collect(maps.Values(p.objects.ByKey())), enforces)
	return p.runs(admission.PodSecurity) && (hasEntry || !p.Enforce().Privileged())
}

var subjectOfExemption = map[string]string{"namespaces": "Namespace", "usernames": "User", "runtimeClasses": "Runtime class"}

func (c *comparison) exemptions() {
	if !c.after.runs(admission.PodSecurity) {
		return
	}
	for _, kind := range admission.ExemptionKinds {
		before, after := sets.New(c.before.security.Exempt[kind]...), sets.New(c.after.security.Exempt[kind]...)
		if c.after.enforcesAnything() {
			c.noteExemptions(kind, sets.List(before.Difference(after)), "exempt", "not exempt")
		}

		var routine []string
		effectOf := c.effectOfExempting(kind)
		for _, item := range c.after.securitySettings().Get("exemptions", kind).Items {
			switch effect := effectOf(item.Text); {
			case before.Has(item.Text) || effect == "" && item.Place == finding.BySteward:
			case effect == "":
				routine = append(routine, item.Text)
			default:
				subject := subjectOfExemption[kind] + " " + item.Text
				c.lose(Change{Topic: OfExemptions, Subject: subject, Before: "not exempt", After: "exempt", Place: placeOf(item)}, effect)
			}
		}
		c.noteExemptions(kind, routine, "not exempt", "exempt")
	}
}

func (c *comparison) noteExemptions(kind string, names []string, before, after string) {
	if len(names) > 0 {
		c.note(Change{Topic: OfExemptions, Subject: subjectOfExemption[kind] + " " + finding.Some(names), Before: before, After: after})
	}
}

// effectOfExempting returns a function that says what a new exemption loses, or "" if it is routine.
func (c *comparison) effectOfExempting(kind string) func(name string) string {
	wasEnforcing := c.wasEnforcing()
	wasRemoved := sets.New(c.before.asked.Remove.Texts()...)
	return func(name string) string {
		switch {
		case kind == "namespaces" && wasRemoved.Has(name) && c.mayExist(name):
			return "It is no longer under podSecurity.exempt.remove, so any pod would be admitted there."
		case kind == "usernames" && admission.ActsForEveryone(name):
			return admission.EveryoneIsExempt
		case kind == "usernames" && wasEnforcing:
			return "That user's pods would be admitted in every namespace, whatever its level."
		case kind == "runtimeClasses":
			return "Any pod that names that class would be admitted in every namespace, whatever its level."
		}
		return ""
	}
}

// guards compares what keeps the namespaces' labels as they are.
func (c *comparison) guards() {
	before, after := c.before.objects, c.after.objects
	if before.Restore != after.Restore && after.HasNamespaces() {
		change := Change{Topic: OfNamespaces, Subject: "Restoring namespaces' labels", Before: onOrOff(before.Restore), After: onOrOff(after.Restore)}
		c.add(change, before.Restore, "A level or a selector that someone loosens would stay so.")
	}
	if wasOn, isOn := before.Guards(), after.Guards(); wasOn != isOn && after.HasNamespaces() {
		change := Change{Topic: OfNamespaces, Subject: "Guard of the namespaces", Before: onOrOff(wasOn), After: onOrOff(isOn)}
		// Where the guard goes with the entries or with its plugin, those are the loss.
		c.add(change, wasOn && after.Guard == deploy.GuardOff, "A team could loosen its namespace, or start pods before it has its level.")
	}
	if gained := sets.List(sets.New(after.UpdatePSA...).Delete(before.UpdatePSA...)); len(gained) > 0 {
		change := Change{Topic: OfExemptions, Subject: "Account " + finding.Some(gained), Before: "may not set levels", After: "may set levels", detail: gained}
		c.add(change, c.wasEnforcing(), "Rancher's webhook would let it change the level of any namespace that it may update.")
	}
}
