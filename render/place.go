package render

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/format/block"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
)

// dropInName sorts after the numbered names that people and Rancher use.
const dropInName = "zz-rke2-steward.yaml"

// Placement is where a block goes, and the edits that put it there and take it out of every other file.
type Placement struct {
	File, Why string
	Edits     []hostfs.Edit
}

// Place finds the file in which a deployment's block wins and lasts, and confirms that by merging
// the result as RKE2 would. overwritten says that config.yaml has lost the block before. If there
// is no such file, it returns why, along with the placement that comes nearest.
func Place(node *rke2.Snapshot, deployment deploy.Deployment, overwritten bool) (Placement, finding.List) {
	if len(deployment.Settings) == 0 {
		return put(node, nil, "", ""), nil
	}
	main, target := node.Base.Path, policy.Target(deployment.Target)
	inMain := put(node, deployment.Settings, main, "nothing there or after it overrides the block")
	why := cannotHold(node, deployment.Settings)
	if len(inMain.Edits) > 0 && node.Files.IsMountPoint(main) {
		why = filepath.Base(main) + " is a mount point, which cannot be replaced"
	}
	if target == policy.Auto {
		why = cmp.Or(why, wouldNotLast(node, overwritten))
	}
	if why == "" && target != policy.DropIn {
		why = loses(node, inMain, deployment)
	}
	switch {
	case target == policy.ConfigYAML:
		return inMain, unusable(main, why, "write target: auto, or remove the cause")
	case target == policy.DropIn:
		why = "the policy says target: drop-in"
	case why == "" && (deployment.BlockFile == "" || deployment.BlockFile == main):
		return inMain, nil
	}
	inDropIn := put(node, deployment.Settings, dropInPath(node), cmp.Or(why, "the block is there already"))
	return inDropIn, unusable(inDropIn.File, loses(node, inDropIn, deployment), "move that setting into config.yaml, or drop it from the policy")
}

func unusable(file, why, fix string) finding.List {
	if why == "" {
		return nil
	}
	return finding.List{finding.TargetUnusable.At(finding.In(file), "the block cannot go in %s: %s", filepath.Base(file), why).Do("%s", fix)}
}

func cannotHold(node *rke2.Snapshot, settings []block.Setting) string {
	source, name := node.Base.Source(node.Base.Path), filepath.Base(node.Base.Path)
	switch {
	case source.JSON():
		return name + " is JSON"
	case !block.Editable(source.Data):
		return name + " is UTF-16"
	}
	for _, entry := range source.Entries {
		// RKE2 takes a repeated key, but stricter tools that read the file would not.
		if slices.ContainsFunc(settings, func(setting block.Setting) bool { return setting.Key == entry.Written }) {
			return fmt.Sprintf("%s already has %s, on line %d", name, entry.Written, entry.Line)
		}
	}
	return ""
}

func wouldNotLast(node *rke2.Snapshot, overwritten bool) string {
	main := node.Files.Stat(node.Base.Path)
	name := filepath.Base(main.Path)
	switch manager := node.Manager(main.Path); {
	case manager != "":
		return manager + " manages " + name
	case node.ProvisionedByRancher():
		return "Rancher's drop-in replaces the lists of " + name
	case overwritten:
		return name + " was once overwritten without the block"
	case main.Symlink && !hostfs.Within(main.Target, node.Files.Stat("/etc/rancher").Target):
		return name + " is a link to " + main.Target + ", where the daemon may not write"
	}
	return ""
}

func dropInPath(node *rke2.Snapshot) string {
	name := dropInName
	for _, source := range node.Base.Sources {
		other := filepath.Base(source.Path)
		if source.Path != node.Base.Path && other >= name && node.OperatorsPart(source.Path) != nil && (other > name || !source.Block.Present()) {
			name = other[:len(other)-len(filepath.Ext(other))] + "~rke2-steward.yaml" // ~ sorts after the dot
		}
	}
	return filepath.Join(node.Base.DropInDir(), name)
}

// put lists the new block's edit first, so that a crash between edits leaves two blocks rather than none.
func put(node *rke2.Snapshot, settings []block.Setting, file, why string) Placement {
	placement := Placement{File: file, Why: why}
	edit := func(path string, before, after []byte) {
		if !hostfs.Same(before, after) {
			placement.Edits = append(placement.Edits, hostfs.Edit{Path: path, Before: before, After: after})
		}
	}
	if file != "" {
		source := node.Config.Source(file)
		edit(file, source.Data, source.Block.With(settings, originOf(node, file)))
	}
	for _, source := range node.Config.Sources {
		if source.Path != file && source.Block.Present() {
			edit(source.Path, source.Data, source.Block.Without())
		}
	}
	return placement
}

func originOf(node *rke2.Snapshot, file string) block.Origin {
	if source := node.Config.Source(file); source.Path != "" {
		return source.Block.Origin()
	}
	inherited := slices.ContainsFunc(node.Config.Sources, func(s rke2.Source) bool { return s.Block.Origin() == block.NewFolder })
	if file != node.Base.Path && (inherited || !node.Files.Exists(node.Base.DropInDir())) {
		return block.NewFolder
	}
	return block.NewFile
}

// loses says why a placement would not give exactly the base plus our settings, or "".
func loses(node *rke2.Snapshot, placement Placement, deployment deploy.Deployment) string {
	settings := deployment.Settings
	after := node.With(slices.Concat(FilesOf(deployment), placement.Edits)...)
	if source := after.Config.Source(placement.File); source.Problems.HasErrors() || len(source.Settings()) != len(settings) || len(after.Base.Differences(node.Base)) > 0 {
		return "the way " + filepath.Base(placement.File) + " is written leaves no room for more keys"
	}
	for _, setting := range settings {
		key, appends := strings.CutSuffix(setting.Key, "+")
		merged := sets.New(after.Config.Texts(key)...)
		wanted := setting.Values
		if appends {
			wanted = slices.Concat(wanted, node.Base.Texts(key))
		}
		winner := after.Config.Value(key)
		// The admission file can also win through an item of kube-apiserver-arg, which is looked at below.
		if key != rke2.KeyPodSecurityFile && slices.ContainsFunc(wanted, func(text string) bool { return text != "" && !merged.Has(text) }) {
			return fmt.Sprintf("%s replaces %s", cmp.Or(winner.Place.String(), "a later drop-in"), key)
		}
	}
	return cmp.Or(outranked(after, policy.Sections.PartsOf(deployment)), mistypesFollower(after))
}

// mistypesFollower says which of the operator's mounts would wrongly get the type of ours, or "".
func mistypesFollower(after *rke2.Snapshot) string {
	if !after.Version.Has(rke2.CarriesMountTypeOver) {
		return ""
	}
	mistypedAnyway := after.APIServer(after.Base).MistypedMounts()
	for _, mount := range after.APIServer(after.Config).MistypedMounts() {
		sameSource := func(other rke2.Mount) bool { return other.Host == mount.Host }
		if !after.Config.Ours(mount.Place) && !slices.ContainsFunc(mistypedAnyway, sameSource) {
			return fmt.Sprintf("the mount at %s would get the type of ours", mount.Place)
		}
	}
	return ""
}

// outranked says which of our flags someone else's beats, or "".
func outranked(after *rke2.Snapshot, parts part.List) string {
	var why string
	for _, component := range after.Components() {
		ours, all := parts.Flags(component.Name), after.Config.Flags(component.ArgKey).AsPassed()
		if component.Name == rke2.KubeAPIServer {
			all = after.APIServer(after.Config).Flags
			ours = slices.Concat(admissionFileAsFlag(parts), ours)
		}
		lastOf := all.LastOfEach()
		for _, flag := range ours {
			if last := lastOf[flag.Name]; !after.Config.Ours(last.Place) {
				why = cmp.Or(why, whyBeaten(component.Name, flag, last))
			}
		}
	}
	return why
}

// admissionFileAsFlag is the flag that RKE2 makes of our key for the admission file, if the parts have that key.
func admissionFileAsFlag(parts part.List) rke2.Flags {
	for _, one := range parts {
		if one.Key == rke2.KeyPodSecurityFile {
			return rke2.Flags{{Name: rke2.FlagAdmissionFile, Value: deploy.WithoutRevision(one.Value)}}
		}
	}
	return nil
}

// whyBeaten is "" if our flag has its effect although someone else's of the same name comes last.
func whyBeaten(program rke2.Program, ours, last rke2.Flag) string {
	hasUnderscores := last.Spelling() != last.Name
	isOfPlugins := ours.Name == rke2.FlagEnablePlugins || ours.Name == rke2.FlagDisablePlugins
	addsUp := isOfPlugins || hasUnderscores && !program.TakesOneValue(ours.Name)
	switch {
	case addsUp || hasUnderscores && deploy.WithoutRevision(last.Value) == ours.Value:
		return ""
	case hasUnderscores:
		return fmt.Sprintf("%s has %s, which wins over %s until it is written with dashes too", last.Place, last.Spelling(), ours.Name)
	}
	return fmt.Sprintf("%s sets %s after it", last.Place, ours.Name)
}
