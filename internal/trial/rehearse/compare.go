package rehearse

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/trial/twin"
)

// starvation has the words of a component that has had too little of the processor.
var starvation = regexp.MustCompile(`(?i)leader ?election lost|etcdserver: (request timed out|leader changed|too many requests)`)

// compare gives the verdict on a change. Only what fails with the change, and works without it, counts against it.
// live is the twin of the config in force. It is empty unless changed needsComparison.
func (p planes) compare(changed, live run) store.Rehearsal {
	if err := cmp.Or(changed.err, live.err); err != nil {
		return outcome{err: err}.result("the twin")
	}
	for _, ended := range []*exit{changed.exit, live.exit} {
		switch {
		case ended == nil:
		case ended.words == "":
			return unavailable(ended.name, TwinStalls, "the twin's %s was killed, as it is when memory runs out", ended.name)
		case starvation.MatchString(ended.words):
			return unavailable(ended.name, TwinStalls, "the twin's %s exits as it does on a node that is too busy: %s", ended.name, ended.words)
		case ended.name == rke2.Etcd:
			return unavailable(ended.name, NoSandbox, "the twin's etcd does not start: %s", ended.words)
		}
	}
	if changed.exit != nil {
		return p.compareExits(*changed.exit, live)
	}

	var harms []twin.Outcome
	var asBefore []string
	var doubt string
	for _, failure := range changed.failures() {
		before, wasTried := live.outcomeOf(failure.Name)
		// In a twin that has ended, nothing works. That says nothing of what the config in force does.
		isKnown := wasTried && (before.Err == nil || live.exit == nil)
		const margin = 2
		wasCloseToItsLimit := failure.HasTimedOut() && before.Took*margin > failure.patience
		neitherTwinWorks := before.Err != nil && failure.Kind == twin.Vital
		switch {
		case !isKnown || neitherTwinWorks:
			doubt = fmt.Sprintf("on a twin, %s, and the config in force shows nothing better", failure)
		case before.Err == nil && (wasCloseToItsLimit || failure.WasStarved()):
			doubt = "the node is too busy for a twin to tell whether " + failure.Otherwise
		case before.Err != nil:
			asBefore = append(asBefore, failure.Otherwise)
		default:
			harms = append(harms, failure.Outcome)
		}
	}
	switch {
	case len(harms) > 0:
		return p.verdictOn(harms)
	case doubt != "":
		return unavailable("", TwinStalls, "%s", doubt)
	}
	return p.passed(len(changed.outcomes)-len(asBefore), asBefore)
}

func (r run) outcomeOf(name string) (twin.Outcome, bool) {
	for _, one := range r.outcomes {
		if one.Name == name {
			return one.Outcome, true
		}
	}
	return twin.Outcome{}, false
}

func (p planes) compareExits(ended exit, live run) store.Rehearsal {
	result := store.Rehearsal{Result: Failed, Component: string(ended.name), Detail: ended.words}
	ready, _ := live.outcomeOf(twin.Ready)
	switch {
	case live.exit != nil && live.exit.name == ended.name:
		result = unavailable(ended.name, LiveFlagsFail, "the flags that it runs with now fail it too: %s: %s", ended.name, live.exit.words)
	case ready.Err != nil:
		return unavailable(ended.name, TwinStalls, "the twin's %s exits (%s), and the config in force shows nothing better", ended.name, ended.words)
	}
	result.Place = blameOrGuess(ended.words, p.suspectsFor(ended.name))
	return result
}

// verdictOn takes the exercises that fail only with the change.
func (p planes) verdictOn(harms []twin.Outcome) store.Rehearsal {
	if i := slices.IndexFunc(harms, func(harm twin.Outcome) bool { return harm.Kind == twin.Vital }); i >= 0 {
		return store.Rehearsal{Result: Failed, OnTwin: true, Detail: harms[i].String(), Place: p.placeOf(harms[i])}
	}
	result := store.Rehearsal{Result: Harmful, Place: p.placeOf(harms[0])}
	var all []string
	for _, harm := range harms {
		effect := store.Effect{What: harm.String(), Opens: harm.Kind == twin.Protection, Flag: harm.Flag, Plugin: harm.Plugin}
		result.Effects = append(result.Effects, effect)
		all = append(all, harm.Otherwise)
	}
	result.Detail = "on a twin of the control plane, " + finding.Some(all)
	return result
}

func (p planes) placeOf(harm twin.Outcome) finding.Place {
	said := harm.Flag + " " + harm.String()
	if harm.Needs == rke2.ControllerManager {
		said += " controllers" // the flag that says which of them run
	}
	return blameOrGuess(said, p.suspectsFor(harm.Needs))
}

// suspectsFor are a component's own new settings, or else those of the API server, on which it depends.
// The paths of the steward's own files are new in every revision, and a twin is not given the log levels.
func (p planes) suspectsFor(name rke2.Program) []suspect {
	suspects := p.candidates[name].suspects
	if len(suspects) == 0 {
		suspects = p.candidates[rke2.KubeAPIServer].suspects
	}
	others := slices.DeleteFunc(slices.Clone(suspects), func(one suspect) bool {
		return deploy.RevisionIn(one.value) != "" || slices.Contains(logLevelFlags, one.name)
	})
	if len(others) == 0 {
		return suspects
	}
	// A file that a new flag names is new only by that flag.
	isNamedByFlag := func(path string) bool {
		return slices.ContainsFunc(suspects, func(flag suspect) bool { return flag.Line > 0 && strings.Contains(flag.value, path) })
	}
	return slices.DeleteFunc(others, func(one suspect) bool { return one.Line == 0 && isNamedByFlag(one.File) })
}

func (p planes) passed(exercises int, asBefore []string) store.Rehearsal {
	detail := fmt.Sprintf("a twin of the control plane passes %d exercises", exercises)
	if len(asBefore) > 0 {
		detail += "; with and without the change, " + finding.Some(asBefore)
	}
	if len(p.changed.unseen) > 0 {
		detail += "; it cannot try " + strings.Join(p.changed.unseen, ", ")
	}
	return store.Rehearsal{Result: Passed, Detail: detail}
}
