package inspect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/objects"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// FileChange is one file's part in a plan. Diff holds no secret.
type FileChange struct {
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// FileChanges shows the plan's writes. Of RKE2's config it shows the block alone, since the lines around it hold tokens.
func FileChanges(p *plan.Plan, node *rke2.Snapshot) []FileChange {
	changes := []FileChange{}
	for _, file := range policy.Sections.PartsOf(p.To).Of(part.File) {
		path := p.To.Revision.Path(file.File.Name)
		if _, planned := p.After.Files.Planned(path); planned {
			changes = append(changes, FileChange{path, fileDiff(p, node, file.File)})
		}
	}
	for _, edit := range p.Edits {
		before := shownSettings(node.Config.Source(edit.Path).Settings())
		after := shownSettings(p.After.Config.Source(edit.Path).Settings())
		changes = append(changes, FileChange{edit.Path, unified(edit.Path, edit.Path, before, after)})
	}
	return changes
}

// fileDiff compares a file of the revision with the file that it takes the place of.
func fileDiff(p *plan.Plan, node *rke2.Snapshot, file part.Description) string {
	path := p.To.Revision.Path(file.Name)
	note := func(text string) string { return "+++ " + path + "\n(" + text + ")\n" }
	switch {
	case file.InEffect != nil:
		oldPath, before := file.InEffect(node)
		_, after := file.InEffect(p.After)
		same := "the same settings, or other credentials"
		if file.IsPublic {
			same = "the same settings as in " + finding.Printable(oldPath)
		}
		return cmp.Or(unified(oldPath, path, before, after), note(same))
	case !file.IsPublic:
		return note("not shown, since it may contain credentials")
	}
	oldPath, before := "/dev/null", p.From.File(file.Name)
	if before != nil {
		oldPath = p.From.Revision.Path(file.Name)
	}
	return cmp.Or(unified(oldPath, path, string(before), string(p.To.File(file.Name))), note("the same settings as now"))
}

func unified(oldPath, newPath, before, after string) string {
	return udiff.Unified(finding.Printable(oldPath), finding.Printable(newPath), before, after)
}

func shownSettings(settings []block.Setting) string {
	if settings == nil {
		return ""
	}
	var shown []block.Setting
	for _, setting := range settings {
		setting.Values = slices.Clone(setting.Values)
		for i, value := range setting.Values {
			setting.Values[i] = rke2.Mask(strings.TrimSuffix(setting.Key, "+"), value)
		}
		shown = append(shown, setting)
	}
	return string(block.File{}.With(shown, block.Existing))
}

// ObjectChanges says what would change in the cluster, a line for each field.
func ObjectChanges(p *plan.Plan, node observe.Link) []string {
	lines, changes := []string{}, p.Objects.All
	if node.Cluster == nil { // all that is known is what was wanted before
		before, after := p.From.Objects.ByKey(), p.To.Objects.ByKey()
		for _, key := range slices.Sorted(maps.Keys(after)) {
			changes = append(changes, objects.Change{Namespace: kube.Namespace{Name: key, Owned: before[key]}, Fields: after[key]})
		}
		changes = append(changes, objects.Change{Grant: &objects.Grant{Before: p.From.Objects.UpdatePSA, After: p.To.Objects.UpdatePSA}})
		changes = append(changes, objects.RulesBetween(p.From.Objects, p.To.Objects)...)
	}
	for _, change := range changes {
		lines = append(lines, change.Describe()...)
	}
	return lines
}
