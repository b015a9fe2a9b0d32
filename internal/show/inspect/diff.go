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
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// FileChange is one file's part in a plan. Diff holds no secret.
type FileChange struct {
	Path string `json:"path"`
	Diff string `json:"diff"`
}

// FileChanges shows the plan's writes. Of RKE2's config it shows the block alone, since the lines around it hold tokens.
func FileChanges(p *plan.Plan, node *observe.Node) []FileChange {
	changes := []FileChange{}
	for _, name := range slices.Sorted(maps.Keys(p.To.Files)) {
		path := p.To.Revision.Path(name)
		if _, planned := p.After.Files.Planned(path); !planned {
			continue
		}
		diff := "+++ " + path + "\n(not shown, since it may contain credentials)\n"
		switch {
		case name == deploy.RegistriesFile:
			before, _ := node.Registries(node.Config)
			after, _ := p.After.Registries(p.After.Config)
			diff = cmp.Or(unified(node.Config.RegistriesFile(), path, before.Shown(), after.Shown()), "+++ "+path+"\n(the same settings, or other credentials)\n")
		case name == deploy.AdmissionFile:
			before, _ := node.APIServer(node.Config).Admission()
			after, _ := p.After.APIServer(p.After.Config).Admission()
			if diff = unified(before.File, path, string(before.Normal().Bytes()), string(after.Bytes())); diff == "" {
				diff = "+++ " + path + "\n(the same settings as in " + finding.Printable(before.File) + ")\n"
			}
		case deploy.HoldsSettings(name):
			oldPath := "/dev/null"
			if p.From.Files[name] != nil {
				oldPath = p.From.Revision.Path(name)
			}
			diff = cmp.Or(unified(oldPath, path, string(p.From.Files[name]), string(p.To.Files[name])), "+++ "+path+"\n(the same settings as now)\n")
		}
		changes = append(changes, FileChange{path, diff})
	}
	for _, edit := range p.Edits {
		changes = append(changes, FileChange{edit.Path, unified(edit.Path, edit.Path, shownBlock(node.Config, edit.Path), shownBlock(p.After.Config, edit.Path))})
	}
	return changes
}

func unified(oldPath, newPath, before, after string) string {
	return udiff.Unified(finding.Printable(oldPath), finding.Printable(newPath), before, after)
}

func shownBlock(config rke2.Config, path string) string {
	return shownSettings(config.Source(path).Settings())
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
func ObjectChanges(p *plan.Plan, node *observe.Node) []string {
	lines, changes := []string{}, p.Objects.All
	if node.Cluster == nil { // all that is known is what was wanted before
		before, after := p.From.Objects.ByKey(), p.To.Objects.ByKey()
		for _, key := range slices.Sorted(maps.Keys(after)) {
			changes = append(changes, objects.Change{Namespace: kube.Namespace{Name: key, Owned: before[key]}, Fields: after[key]})
		}
		changes = append(changes, objects.Change{Grant: &objects.Grant{Before: p.From.Objects.UpdatePSA, After: p.To.Objects.UpdatePSA}})
	}
	for _, change := range changes {
		lines = append(lines, change.Describe()...)
	}
	return lines
}
