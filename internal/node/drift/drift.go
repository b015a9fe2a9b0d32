// Package drift finds hand edits of the files that RKE2 generates, and will
// generate again at its next start. It never reverts one.
package drift

import (
	"bytes"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Originals brings the copies of RKE2's own manifests up to date. RKE2 gives a manifest a new
// uid whenever it changes one, and a person does not: that is how the two are told apart.
// proven is the invocation of RKE2 that has been seen healthy, and so has written them all.
func originalsOf(node *rke2.Snapshot, known map[string]store.Original, invocation, proven string) map[string]store.Original {
	originals := map[string]store.Original{}
	for _, component := range rke2.StaticPods() {
		file := node.Files.Read(node.Base.ManifestPath(component.Name))
		original, seen := known[file.Path]
		if seen {
			originals[file.Path] = original
		}
		isFromEarlierStart := original.Found != "" && original.Found != invocation
		isNoNews := seen && bytes.Equal(file.Data, original.Data) && !isFromEarlierStart
		if isNoNews || file.Missing() {
			continue
		}
		switch uid := rke2.ParseManifest(file).UID; {
		case uid == "": // gone for the moment, or not a pod
		case !seen:
			originals[file.Path] = store.Original{Data: file.Data, Found: invocation}
		case uid != rke2.ParseManifest(hostfs.File{Data: original.Data}).UID, isFromEarlierStart && invocation == proven:
			originals[file.Path] = store.Original{Data: file.Data}
		case isFromEarlierStart:
			originals[file.Path] = store.Original{Data: file.Data, Found: original.Found}
		}
	}
	return originals
}

// Find lists the hand edits that are on the disk. loaded is the node with the config that RKE2 last read.
// Where that is not known for certain, what the manifest lacks is a pending restart rather than an edit.
func Find(loaded *rke2.Snapshot, certain bool, originals map[string]store.Original) (edits []store.HandEdit, found finding.List) {
	for _, component := range rke2.StaticPods() {
		file := loaded.Files.Read(loaded.Base.ManifestPath(component.Name))
		original, known := originals[file.Path]
		if file.Err != nil {
			continue
		}
		if known && !bytes.Equal(file.Data, original.Data) {
			now, then := rke2.ParseManifest(file), rke2.ParseManifest(hostfs.File{Path: file.Path, Data: original.Data})
			if !bytes.Equal(now.Doc.Bytes(), then.Doc.Bytes()) {
				edits = append(edits, compareManifests(component, then, now)...)
			}
		}
		hasOwnCopy := known && original.Found == ""
		switch {
		case hasOwnCopy:
		case component.Name != rke2.KubeAPIServer:
			edits = append(edits, podEdits(loaded, component, certain)...)
		case loaded.Manifest.Exists() && loaded.Role.HasAPIServer():
			more, pending := compareWithConfig(loaded, certain)
			edits, found = append(edits, more...), append(found, pending...)
		}
	}
	if loaded.Role.HasAPIServer() {
		edits = append(edits, admissionEdits(loaded, edits)...)
	}
	var distinct []store.HandEdit
	for _, edit := range edits {
		if !slices.ContainsFunc(distinct, edit.Same) {
			distinct = append(distinct, edit)
		}
	}
	return distinct, append(found, strays(loaded)...)
}

// strays finds copies in the folder of static pods. The kubelet runs every file there whose name does not begin with a dot.
func strays(node *rke2.Snapshot) (found finding.List) {
	entries, _ := node.Files.List(node.Base.ManifestDir())
	for _, entry := range entries {
		stem, isYAML := strings.CutSuffix(entry.Name, ".yaml")
		if entry.Dir || strings.HasPrefix(entry.Name, ".") || isYAML && isRKE2s(stem) {
			continue
		}
		file := node.Files.Read(filepath.Join(node.Base.ManifestDir(), entry.Name))
		pod := rke2.ParseManifest(file).Doc.Get("metadata", "name").Text
		stray := finding.StrayManifest.At(finding.In(file.Path), "%s is in the folder of static pods, and is not RKE2's", entry.Name).Do("move it out of that folder")
		switch {
		case file.Missing() || strings.Contains(entry.Name, ".tmp") && pod == "": // RKE2's own, on its way
		case isRKE2s(pod):
			found.Add(stray.So("The kubelet reads it too, and may run it in place of the real %s.", pod))
		case pod == "" || !rke2.IsDropInName(entry.Name) && !strings.HasSuffix(entry.Name, ".json"):
			found.Add(stray.So("The kubelet reads every file there, whatever its name."))
		}
	}
	return found
}

func isRKE2s(pod string) bool { return rke2.ComponentNamed(rke2.Program(pod)).IsStaticPod }
