// Package adopt turns hand edits of RKE2's generated files, and the operator's own settings, into policy.
package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/lineend"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Proposal is the node's policy with the edits in it.
type Proposal struct {
	Policy  string   `json:"policy"`
	Adopted []string `json:"adopted"`
	Left    []Left   `json:"left"`
	// NeedsAcceptance says that the policy goes live only with --accept.
	NeedsAcceptance bool `json:"needsAccept,omitempty"`
}

// Left is an edit that was not carried over.
type Left struct {
	Edit string `json:"edit"`
	Why  string `json:"why"`
}

// Adopt merges the edits, present or wiped, into the node's policy. It tries each
// in turn, and leaves out any that would bring an error, so that check accepts the result.
// With takesConfig, it also takes over the operator's own admission file and keys.
func Adopt(node *observe.Node, takesConfig bool) (Proposal, error) {
	if node.PolicyFindings.HasErrors() {
		return Proposal{}, errors.New("the policy has mistakes, so nothing can be merged into it; see `rke2-steward check`")
	}
	before := plan.Make(node, trialRequest)
	edits := slices.Concat(before.HandEdits.Present, before.HandEdits.Wiped)
	var own []store.HandEdit
	if takesConfig {
		own = ownSettings(node.Snapshot)
	}
	// A plugin that needs settings can be enabled only once it has them.
	byRank := func(a, b store.HandEdit) int { return cmp.Compare(rank(a), rank(b)) }
	slices.SortStableFunc(edits, byRank)
	slices.SortStableFunc(own, byRank)

	a := adoption{node: node, known: before.Findings, plans: map[string]*plan.Plan{}}
	a.Proposal = Proposal{Policy: string(node.Files.Read(policy.Path).Data), Adopted: []string{}, Left: []Left{}}
	for _, section := range sections {
		if node.Role.HasAPIServer() && a.adoptSection(section, settingsOf(node, edits)) {
			edits = slices.DeleteFunc(edits, section.covers)
			own = slices.DeleteFunc(own, section.covers)
		}
	}
	for _, edit := range own {
		a.adoptOwn(edit)
	}
	var hints []string
	for _, edit := range edits {
		err := a.try(func(root *yaml.Node) error { return apply(root, edit, a.scopeOf(edit)) }, toleratedFor(edit)...)
		a.note(edit.File+" "+edit.What, err)
		if hint := toComplete(edit); err != nil && hint != "" && !strings.Contains(a.Policy, hint) {
			hints = append(hints, hint)
		}
	}
	if hints != nil {
		a.Policy = withComment(a.Policy, "# These were not node selectors, which are label=value. Complete them, and move them up:\n"+strings.Join(hints, ""))
	}
	return a.Proposal, nil
}

var trialRequest = plan.Request{Ask: store.Ask{Kind: store.Apply, Retry: true}}

// adoption is a Proposal in the making.
type adoption struct {
	Proposal
	node *observe.Node
	// known are the findings that are not held against a change.
	known finding.List
	// plans are those of the policy so far and of the latest trial, by their text. Each is asked for several times.
	plans map[string]*plan.Plan
}

// adoptSection reports whether it has given the policy the section.
func (a *adoption) adoptSection(section section, settings settings) bool {
	if section.isIn(a.Policy, a.node.Asked) {
		return false
	}
	value, flag, err := section.of(settings)
	if flag.Name == "" {
		return false
	}
	if err == nil {
		// The node runs with these settings, or was about to. They are still a person's to accept.
		err = a.try(func(root *yaml.Node) error { return replace(at(root, section.key), value.Bytes()) }, finding.AuthFlagChanged, finding.AuditLogsSecrets)
	}
	a.note(fmt.Sprintf("%s sets up %s with %s", flag.File, section.key, flag.Shown()), err)
	for name, why := range section.drops {
		if dropped := settings.flags.Last(name); err == nil && dropped.Name != "" {
			a.note(dropped.File+" sets "+dropped.Shown(), errors.New(why))
		}
	}
	return err == nil
}

// try makes a change unless that brings an error, other than one of some codes.
func (a *adoption) try(change func(root *yaml.Node) error, tolerated ...finding.Code) error {
	merged, err := merge(a.Policy, change)
	if err != nil {
		return err
	}
	found := a.planOf(merged).Findings
	isTolerated := func(one finding.Finding) bool { return slices.Contains(tolerated, one.Code) }
	if err := newError(slices.DeleteFunc(slices.Clone(found), isTolerated), a.known); err != nil {
		return err
	}
	a.Policy, a.known = merged, slices.Concat(a.known, found)
	a.NeedsAcceptance = a.NeedsAcceptance || slices.ContainsFunc(found.With(finding.Error), isTolerated)
	return nil
}

func (a *adoption) planOf(text string) *plan.Plan {
	if a.plans[text] == nil {
		maps.DeleteFunc(a.plans, func(earlier string, _ *plan.Plan) bool { return earlier != a.Policy })
		trial := *a.node
		trial.Policy, trial.PolicyFindings = policy.Decode(policy.Path, []byte(text))
		a.plans[text] = plan.Make(&trial, trialRequest)
	}
	return a.plans[text]
}

// toleratedFor lets a key through that no rehearsal judges, such as an image. The node runs with it already, and a person still accepts it.
func toleratedFor(edit store.HandEdit) []finding.Code {
	if edit.Kind == store.SetsKey {
		return []finding.Code{finding.ClusterAtRisk}
	}
	return nil
}

func (a *adoption) note(what string, err error) {
	if err == nil {
		a.Adopted = append(a.Adopted, finding.Printable(what))
	} else {
		a.Left = append(a.Left, Left{finding.Printable(what), finding.Printable(err.Error())})
	}
}

func rank(edit store.HandEdit) int {
	if edit.Kind == store.Configures || edit.Kind == store.Exempts {
		return 0
	}
	return 1
}

func newError(now, before finding.List) error {
	for _, found := range now.With(finding.Error) {
		known := slices.ContainsFunc(before, func(old finding.Finding) bool { return old.Code == found.Code && old.Message == found.Message })
		if !known && found.Code != finding.EditWouldBeLost {
			return fmt.Errorf("%s. %s Fix: %s", found.Message, found.Effect, found.Fix)
		}
	}
	return nil
}

// toComplete is a comment for a value that was meant as a selector.
func toComplete(edit store.HandEdit) string {
	if _, err := admission.ParseSelector(edit.Value); edit.Kind != store.SetsSelector || err == nil {
		return ""
	}
	value := finding.Printable(fmt.Sprintf("%q", "LABEL="+edit.Value))
	if edit.Name == admission.DefaultSelectorKey {
		return "# podNodeSelector: {default: " + value + "}\n"
	}
	// Whoever gives a namespace an entry means to pin its pods, which the entry alone would not do.
	return "# namespaces: {" + strings.Trim(fmt.Sprintf("%+q", edit.Name), `"`) + ": {nodeSelector: " + value + "}}\n"
}

func withComment(text, comment string) string {
	if text != "" && !strings.HasSuffix(text, "\n") {
		comment = "\n" + comment
	}
	return text + strings.ReplaceAll("\n"+comment, "\n", lineend.Of(text))
}
