package inspect

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/apiserver"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/ownrules"
)

// Unchecked says what Check could not judge on a node, and why. Each line is a subject, a colon and the reason.
func Unchecked(node *observe.Node, wasRehearsed bool) []string {
	lines := append([]string{}, check.Gaps(node.Version)...)
	for _, component := range node.Components() {
		hasArgs := component.Name == rke2.KubeAPIServer && len(policy.Settings[apiserver.Settings](node.Policy).Args) > 0
		hasItems := hasArgs || len(node.Config.Given(component.ArgKey)) > 0
		if hasItems && !wasRehearsed {
			lines = append(lines, fmt.Sprintf("some values in %s, and in the files that it names: only %s itself can judge those, in a rehearsal on the running node", component.ArgKey, component.Title))
		}
	}
	if len(policy.Settings[ownrules.Settings](node.Policy).Rules) > 0 && !wasRehearsed {
		lines = append(lines, "the expressions in admission.policies: only an API server can judge those, in a twin on a running server")
	}
	if wasRehearsed && pending.Now(node.Run).Any() {
		lines = append(lines, "what needs the network, a kubelet or the cluster's own data: a rehearsal has none of those")
	}
	if key := rke2.ComponentNamed(rke2.CloudControllerManager).ArgKey; node.Role.Uses(key) && len(node.Config.Given(key)) > 0 {
		lines = append(lines, key+": the steward has no table for the cloud controller manager, and does not rehearse it")
	}
	if node.Role != rke2.Worker && check.HasChartValues(node.Snapshot) {
		lines = append(lines, "the charts' values in "+node.Config.AutoDeployDir()+": only each chart can judge those")
	}
	switch {
	case node.SeesOnlyConfigDir():
		lines = append(lines, "files outside "+rke2.ConfigDir+", such as add-ons and RKE2's unit, and the cluster: --config-dir has only that folder")
	case !node.Live:
		lines = append(lines, "the cluster, and what runs: this is a tree of files")
	case node.ClusterErr != nil:
		lines = append(lines, fmt.Sprintf("the cluster: %v", node.ClusterErr))
	case node.Cluster == nil:
		lines = append(lines, "the cluster: it was not asked")
	}
	if node.Config.CIS() && !node.Files.Exists("/proc/sys") {
		lines = append(lines, "the kernel settings that the CIS profile needs: the tree has no /proc/sys")
	}
	return lines
}

// Misplaced warns of a tree in which there is nothing to read, or in which a file lies where RKE2 would not look.
func Misplaced(node *observe.Node, hasDraft bool) finding.List {
	if node.Live {
		return nil
	}
	fix := "--root takes a copy of the node's whole tree, with these files in etc/rancher/rke2; for a folder with only those files, use --config-dir"
	if node.SeesOnlyConfigDir() {
		fix = "--config-dir takes the folder that config.yaml and steward.yaml are in"
	}
	hasConfig, hasPolicy := len(node.Base.Sources) > 0, node.HasPolicyFile() || hasDraft
	var strays []string
	for _, dir := range []string{"/", "/rke2", "/rancher/rke2", "/etc/rke2", "/etc/rancher"} {
		for name, isFound := range map[string]bool{"config.yaml": hasConfig, "steward.yaml": hasPolicy} {
			if path := filepath.Join(dir, name); !isFound && node.Files.Exists(path) {
				strays = append(strays, "."+path)
			}
		}
	}
	slices.Sort(strays)
	place := finding.In(rke2.ConfigDir)
	switch {
	case len(strays) > 0:
		return finding.List{finding.NothingToCheck.At(place, "the tree has %s in the wrong place", strings.Join(strays, " and ")).So("That was not read, and so not checked.").Do("%s", fix)}
	case !hasConfig && !hasPolicy && !node.Unit.Installed && !node.HasStarted():
		return finding.List{finding.NothingToCheck.At(place, "found nothing to read: no config.yaml, no steward.yaml and no RKE2").So("Nothing was checked.").Do("%s", fix)}
	}
	return nil
}
