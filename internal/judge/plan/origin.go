package plan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

// OriginOfItem is origin for the place of an item of kube-apiserver-arg.
func (p *Plan) OriginOfItem(node *observe.Node, place finding.Place) finding.Place {
	about := finding.Finding{Place: place}
	for _, item := range p.After.Config.Flags(rke2.KeyAPIServerArg) {
		if item.Place == place {
			about.Message = item.Shown()
		}
	}
	return p.origin(node, about)
}

// origin turns a place in the block, which nobody wrote, into the line of the policy behind it.
func (p *Plan) origin(node *observe.Node, found finding.Finding) finding.Place {
	if p.rendered.Admission == nil || !p.After.Config.Ours(found.Place) {
		return found.Place
	}
	place, longest := finding.In(node.Policy.File), 0
	consider := func(word string, at finding.Place) {
		if len(word) > longest && strings.Contains(found.Message, word) {
			place, longest = at, len(word)
		}
	}
	for _, plugin := range slices.Concat(node.Policy.Disable.Items, node.Policy.Enable.Items) {
		consider(plugin.Text, plugin.Place)
	}
	for _, flag := range p.rendered.Flags {
		consider(flag.Name, flag.Place)
	}
	for name, values := range node.Policy.Args {
		consider(name, values.Place)
		if name == "feature-gates" && strings.Contains(found.Message, "feature gate") || found.Code == finding.GateUnknown {
			place = node.Policy.Args["feature-gates"].Place
		}
	}
	return place
}

// placeInDraft gives a finding on the policy as a whole the file that the policy came from, and the line that is nearest to its cause.
func placeInDraft(node *observe.Node, found finding.Finding) finding.Place {
	asked := node.Policy
	if asked == nil || found.Place != finding.In(policy.Path) {
		return found.Place
	}
	place := finding.In(asked.File)
	var namespace policy.Namespace
	if match := aboutNamespace.FindStringSubmatch(found.Message); match != nil {
		namespace = asked.EntryOf(match[1])
	}
	switch found.Code {
	case finding.WouldRefuse:
		return cmp.Or(namespace.Place, asked.Levels["enforce"].Place, asked.DefaultSelector.Place, place)
	case finding.WouldFlag:
		return cmp.Or(namespace.Place, asked.Levels[admission.Warn].Place, asked.Levels[admission.Audit].Place, place)
	case finding.NoNodeMatches:
		return cmp.Or(placeOfSelector(asked, found.Message), place)
	}
	return cmp.Or(namespace.Place, place)
}

var aboutNamespace = regexp.MustCompile(`\bnamespace ([a-z0-9-]+)`)

// placeOfSelector finds the node selector that a message ends with.
func placeOfSelector(asked *policy.Policy, message string) finding.Place {
	selectors := []decode.Value{asked.DefaultSelector}
	for _, name := range slices.Sorted(maps.Keys(asked.Namespaces)) {
		selectors = append(selectors, asked.Namespaces[name].NodeSelector)
	}
	for _, selector := range selectors {
		if selector.Text != "" && strings.Contains(message, " "+selector.Text) {
			return selector.Place
		}
	}
	return finding.Place{}
}
