package plan

import (
	"bytes"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// disprovable are the codes that say that a setting by itself stops a start, so that a start with that setting proves
// them wrong. The rest are about what happens after a start, or about files and hosts that may have changed since.
var disprovable = []finding.Code{
	finding.CannotJoin, finding.FlagUnknown, finding.GateUnknown, finding.InvalidValue, finding.ItemIsMap, finding.LabelRefused,
	finding.NetworkInvalid, finding.PluginUnknown, finding.RepeatedKey, finding.SettingsConflict, finding.TaintInvalid,
	finding.TemplateBroken, finding.UnknownKey, finding.WrongType,
}

// soften turns into warnings the errors that stand already, and that are no reason to refuse the plan.
func (p *Plan) soften(node *observe.Node, found finding.List) finding.List {
	if !found.HasErrors() {
		return found
	}
	errorsOf := func(snapshot *rke2.Snapshot) finding.List {
		return check.Run(p.subjectOf(node, snapshot)).With(finding.Error)
	}
	isRelease := p.Kind == store.Release
	isConfig := func(path string) bool { return slices.Contains(node.ConfigFiles(), path) }
	var before *rke2.Snapshot
	var standing finding.List
	var why string
	switch {
	case isRelease && !p.Restart && !node.Base.Problems.HasErrors():
		before, why = node.Snapshot, "The release neither causes this, nor restarts RKE2."
		standing = errorsOf(before)
	case !slices.ContainsFunc(p.Pending.Unknown, isConfig) && node.Works():
		before, why = p.Pending.Loaded, "The node runs with this setting, so it blocks no change."
		standing = slices.DeleteFunc(errorsOf(before), func(one finding.Finding) bool {
			isSurvived := slices.Contains(disprovable, one.Code) || isRelease && refusesPods(one.Code)
			return !isSurvived || !node.HasLoaded(one.File)
		})
	}
	for i, one := range found {
		isSame := func(old finding.Finding) bool {
			// A message need not quote the value, which may have been edited into another wrong one.
			isSameSetting := isOfName(one.Code) || bytes.Equal(textAt(p.After, one.Place), textAt(before, old.Place))
			return old.Code == one.Code && old.Message == one.Message && old.File == one.File && isSameSetting
		}
		if one.Severity == finding.Error && slices.ContainsFunc(standing, isSame) {
			found[i] = one.As(finding.Warning).So("%s", why)
		}
	}
	return found
}

// isOfName reports whether a code is about a name alone, which its message quotes.
func isOfName(code finding.Code) bool {
	return slices.Contains([]finding.Code{finding.FlagUnknown, finding.GateUnknown, finding.PluginUnknown, finding.UnknownKey}, code)
}

// textAt is the line at a place, or the operator's part of the file if the place has no line.
func textAt(node *rke2.Snapshot, place finding.Place) []byte {
	lines := bytes.Split(node.Files.Read(place.File).Data, []byte("\n"))
	if place.Line == 0 || place.Line > len(lines) {
		return node.OperatorsPart(place.File)
	}
	return lines[place.Line-1]
}

// refusesPods reports whether a code is of a fault in admission that a start survives.
func refusesPods(code finding.Code) bool {
	return slices.Contains([]finding.Code{finding.PluginRefusesPods, finding.SelectorNotKeyValue, finding.SelectorNotAllowed, finding.SystemNotExempt}, code)
}
