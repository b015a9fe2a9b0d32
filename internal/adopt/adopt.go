// Package adopt turns hand edits of RKE2's generated files into policy.
package adopt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/plan"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// Result is the node's policy with the edits in it.
type Result struct {
	Policy  string   `json:"policy"`
	Adopted []string `json:"adopted"`
	Left    []Left   `json:"left"`
}

// Left is an edit that was not carried over.
type Left struct {
	Edit string `json:"edit"`
	Why  string `json:"why"`
}

// Adopt merges the edits, present or wiped, into the node's policy. It tries each
// in turn, and leaves out any that would bring an error, so that check accepts the result.
func Adopt(node *observe.Node) (Result, error) {
	if node.PolicyFindings.HasErrors() {
		return Result{}, errors.New("the policy has mistakes, so nothing can be merged into it; see `rke2-steward check`")
	}
	request := plan.Request{Kind: store.Apply, Retry: true}
	before := plan.Make(node, request)
	edits := slices.Concat(before.HandEdits.Present, before.HandEdits.Wiped)
	// A plugin that needs settings can be enabled only once it has them.
	slices.SortStableFunc(edits, func(a, b store.HandEdit) int { return cmp.Compare(rank(a), rank(b)) })

	result := Result{Policy: string(node.Files.Read(policy.Path).Data), Adopted: []string{}, Left: []Left{}}
	var hints []string
	for _, edit := range edits {
		described := finding.Printable(fmt.Sprintf("%s %s", edit.File, edit.What))
		merged, err := merge(result.Policy, edit)
		if err == nil {
			trial := *node
			trial.Policy, trial.PolicyFindings = policy.Decode(policy.Path, []byte(merged))
			err = newError(plan.Make(&trial, request).Findings, before.Findings)
		}
		if err == nil {
			result.Policy, result.Adopted = merged, append(result.Adopted, described)
			continue
		}
		result.Left = append(result.Left, Left{described, finding.Printable(err.Error())})
		if hint := toComplete(edit); hint != "" && !strings.Contains(result.Policy, hint) {
			hints = append(hints, hint)
		}
	}
	if hints != nil {
		result.Policy = withComment(result.Policy, "# These were not node selectors, which are label=value. Complete them, and move them up:\n"+strings.Join(hints, ""))
	}
	return result, nil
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
		text += "\n"
	}
	return text + "\n" + comment
}
