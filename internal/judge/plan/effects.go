package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Effects says in words what a rollback takes away, brings back and restores.
func (p *Plan) Effects(node *rke2.Snapshot) []string {
	var effects []string
	if !p.To.Is(p.From) {
		running := pending.WithBlock(node, p.From, p.From.Revision)
		effects = policy.Sections.Effects(section.Rollback{From: p.From, To: p.To, Before: running, After: p.After})
	}
	for _, restore := range p.Restores {
		effects = append(effects, restoreEffect(node, restore))
	}
	return effects
}

// InWords says what an apply changes, a line for each thing. Nothing in it tells one node from another that gets the same.
func (p *Plan) InWords() []string {
	lines := policy.Sections.Changes(p.From, p.To)
	for _, change := range p.Protection {
		lines = append(lines, change.String())
	}
	if count := len(p.Objects.All); count > 0 {
		lines = append(lines, fmt.Sprintf("writes %d of the cluster's objects", count))
	}
	if edits := p.EditsInWords(); edits != "" {
		lines = append(lines, edits)
	}
	return lines
}

// SettingsInWords says which keys and flags a plan sets and removes.
func (p *Plan) SettingsInWords() []string { return policy.Sections.SettingChanges(p.From, p.To) }

// EditsInWords names the operator's own edits that the plan's restart loads, or is "".
func (p *Plan) EditsInWords() string {
	if !p.Restart || !p.Pending.Any() {
		return ""
	}
	return "loads your own edits of " + finding.Some(slices.Concat(p.Pending.Keys, p.Pending.Others, p.Pending.Credentials))
}

// LikelierWish points to `rollback --last` where a rollback leaves the policy, and the last change was not of that.
func (p *Plan) LikelierWish(node observe.Run) string {
	last := node.State.Last
	switch {
	case p.To.Is(p.From) || len(p.Restore) > 0:
		return ""
	case len(p.Restores) > 0:
		return "`rke2-steward rollback --last` would restore only your own files, and leave the policy"
	case last.IsOnlyEdit() && !last.IsFollowed && !last.IsOvertaken:
		edited := finding.Some(slices.Sorted(maps.Keys(last.Files)))
		return "the last change was your own edit of " + edited + ", which stays; `rke2-steward rollback --last` undoes that"
	}
	return ""
}

// Asides explain the changes of the block that the policy does not account for.
func (p *Plan) Asides() []string {
	var asides []string
	before, after := ourFlags(p.From), ourFlags(p.To)
	if slices.ContainsFunc(after, rke2.Flag.GoesFirst) && !slices.ContainsFunc(before, rke2.Flag.GoesFirst) {
		asides = append(asides, "In the block, -= takes nothing away. It puts that flag before RKE2's own of the same name, where CIS scanners look.")
	}
	if before.Has(rke2.FlagPortSharing) && !after.Has(rke2.FlagPortSharing) {
		asides = append(asides, "The block no longer has "+rke2.FlagPortSharing+", under which a restart can lose audit events.")
	}
	return asides
}

func restoreEffect(node *rke2.Snapshot, restore hostfs.Edit) string {
	restored := node.With(restore).Base
	var changes []string
	for _, key := range node.Base.Differences(restored) {
		changes = append(changes, key+" "+pending.Difference(key, node.Base.Texts(key), restored.Texts(key)))
	}
	effect := "restores " + restore.Path
	if restore.After == nil {
		effect = "removes " + restore.Path
	}
	if len(changes) == 0 || node.Base.Problems.HasErrors() {
		return effect
	}
	return effect + ": " + strings.Join(changes, "; ")
}
