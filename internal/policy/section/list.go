package section

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// List is all sections. It answers for deployments that were stored or found on the disk, whose policy may be gone.
type List []Section

// Files lists the files that any section may put in a revision.
func (l List) Files() []part.Description {
	var files []part.Description
	for _, section := range l {
		files = append(files, section.Files...)
	}
	return files
}

// Describe returns the description of a revision's file.
func (l List) Describe(name string) part.Description {
	for _, file := range l.Files() {
		if file.Name == name {
			return file
		}
	}
	return part.Description{Name: name}
}

// PartsOf returns the parts of a deployment.
func (l List) PartsOf(deployment deploy.Deployment) part.List {
	return part.In(deployment.Content, l.Describe)
}

// Expect is what must be true once RKE2 has loaded a node's config.
func (l List) Expect(node *rke2.Snapshot) store.Expectation {
	expect := expectFlags(node)
	for _, section := range l {
		if section.Expect != nil {
			section.Expect(node, &expect)
		}
	}
	return expect
}

func expectFlags(node *rke2.Snapshot) store.Expectation {
	expect := store.Expectation{ComponentArgs: map[rke2.Program][]string{}}
	for _, component := range node.Components() {
		if flags := node.ItemsOf(component); component.Name != rke2.KubeAPIServer && len(flags) > 0 {
			expect.ComponentArgs[component.Name] = flags.Args()
		}
	}
	if !node.Role.HasAPIServer() {
		return expect
	}
	for _, flag := range node.APIServer(node.Config).Flags {
		if node.Config.Ours(flag.Place) && flag.Name != rke2.FlagAdmissionFile {
			expect.Args = append(expect.Args, flag.String())
		}
	}
	return expect
}

// Effects says in words what a rollback takes away and brings back.
func (l List) Effects(rollback Rollback) []string {
	from, to := l.PartsOf(rollback.From), l.PartsOf(rollback.To)
	effects := slices.Concat(settingEffects("removes ", from.DroppedBy(to)), settingEffects("brings back ", to.Beyond(from)))
	for _, section := range l {
		if section.Effects != nil {
			effects = append(effects, section.Effects(rollback)...)
		} else {
			effects = append(effects, fileEffects(section.Files, rollback)...)
		}
	}
	return effects
}

// SettingChanges is Changes without the files.
func (l List) SettingChanges(from, to deploy.Deployment) []string {
	before, after := l.PartsOf(from), l.PartsOf(to)
	return slices.Concat(settingEffects("sets ", after.Beyond(before)), settingEffects("removes ", before.DroppedBy(after)))
}

// Changes says in words which keys, flags and files differ between a deployment and the next.
func (l List) Changes(from, to deploy.Deployment) []string {
	before, after := l.PartsOf(from), l.PartsOf(to)
	changes := l.SettingChanges(from, to)
	for _, file := range after.Beyond(before).Of(part.File) {
		changes = append(changes, "writes a new "+file.File.Name)
	}
	for _, file := range before.Of(part.File) {
		if to.File(file.File.Name) == nil {
			changes = append(changes, "removes "+file.File.Name)
		}
	}
	return changes
}

// settingEffects leaves out what only points at the admission file, and the keys that only point at other files of the revision.
func settingEffects(verb string, parts part.List) []string {
	var effects []string
	for _, one := range parts {
		isOwnKey := one.Kind == part.Key && deploy.RevisionIn(one.Value) == ""
		isOwnFlag := one.Kind == part.Flag && !strings.HasPrefix(one.Value, rke2.FlagAdmissionFile+"=")
		if isOwnKey || isOwnFlag {
			effects = append(effects, verb+one.Shown())
		}
	}
	return effects
}

// fileEffects is for files that both deployments have. A file that comes or goes shows among the flags.
func fileEffects(files []part.Description, rollback Rollback) []string {
	var effects []string
	for _, file := range files {
		before, after := rollback.From.File(file.Name), rollback.To.File(file.Name)
		if before != nil && after != nil && !bytes.Equal(before, after) {
			effects = append(effects, "takes the settings in "+file.Name+" back")
		}
	}
	return effects
}

// Clashes reports whether a component would exit on a stored deployment, beside the operator's config as it is now.
func (l List) Clashes(deployment deploy.Deployment, node *rke2.Snapshot) bool {
	parts := l.PartsOf(deployment)
	return slices.ContainsFunc(l, func(section Section) bool { return section.Clashes != nil && section.Clashes(parts, node) })
}

// Outdated says what a stored deployment would break in the cluster as it is now, or is "".
func (l List) Outdated(deployment deploy.Deployment, cluster *kube.Cluster) string {
	var harm string
	for _, section := range l {
		if section.Outdated != nil && cluster != nil {
			harm = cmp.Or(harm, section.Outdated(deployment, cluster))
		}
	}
	return harm
}
