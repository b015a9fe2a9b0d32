// Package pending tells what RKE2 has loaded, and how the operator's files differ from that.
package pending

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Edits are how the operator's files differ from what RKE2 has loaded. Comments and layout do not count.
type Edits struct {
	Keys   []string
	Others []string // files named by the config, and environment files
	// Credentials are named files that hold them. They are never restored.
	Credentials []string
	Unknown     []string // files that changed after RKE2 started and before the steward first saw them
	// Loaded is the node with its files as they were then.
	Loaded *rke2.Snapshot
	// Undo would take the files back to that.
	Undo []hostfs.Edit
}

// Any reports whether a restart would change something.
func (e Edits) Any() bool { return len(e.Undo)+len(e.Credentials) > 0 }

// OfPods lists the pending files that a static pod reads. Those that are gone are left out, since no pod could have loaded that.
func (e Edits) OfPods(node *rke2.Snapshot) rke2.NamedFiles {
	paths := slices.Concat(e.Others, e.Credentials)
	if len(paths) == 0 {
		return nil
	}
	return slices.DeleteFunc(node.NamedFiles(), func(file rke2.NamedFile) bool {
		return file.Pod == "" || !slices.Contains(paths, file.Path) || !node.Files.Exists(file.Path)
	})
}

// outlastedRestart reports whether RKE2 has started since a pending file was saved, and so has kept the pod that reads it.
func outlastedRestart(node observe.Run, file rke2.NamedFile) bool {
	return node.Verified() && node.UntouchedSinceStart(file.Path)
}

func awaitsReload(node observe.Machine, file rke2.NamedFile) bool {
	return file.MayBeReloaded() && node.Now.Sub(node.Files.Stat(file.Path).Changed).Abs() < reloadPatience
}

// AwaitsReload reports whether the API server may be about to reload a pending file.
func (e Edits) AwaitsReload(node observe.Machine) bool {
	return slices.ContainsFunc(e.OfPods(node.Snapshot), func(file rke2.NamedFile) bool { return awaitsReload(node, file) })
}

// NeedsRestart reports whether something is pending that will not load by itself, and that a restart has not failed to load already.
func (e Edits) NeedsRestart(node observe.Run) bool {
	needless := slices.DeleteFunc(e.OfPods(node.Snapshot), func(file rke2.NamedFile) bool {
		return !awaitsReload(node.Machine, file) && !outlastedRestart(node, file)
	})
	return len(e.Undo)+len(e.Credentials) > len(needless)
}

// reloadPatience is how long the API server gets to reload a file. It waits up to a minute for a new issuer of tokens.
const reloadPatience = 3 * time.Minute

// Identity lists the pending keys that only a person may make live.
func (e Edits) Identity() []string {
	return slices.DeleteFunc(slices.Clone(e.Keys), func(key string) bool { return !rke2.IsIdentityKey(key) })
}

// Now compares the node with what the RKE2 that runs has loaded, the steward's block included.
func Now(node observe.Run) Edits {
	edits := Since(node.Machine, node.Loaded())
	edits.Loaded = WithBlock(edits.Loaded, InForce(node), node.Running())
	return edits
}

// Since compares the node with the inputs of an earlier start.
func Since(node observe.Machine, inputs store.Inputs) Edits {
	edits := Edits{Loaded: node.Snapshot}
	if inputs.Files == nil || !node.Live {
		return edits
	}
	var sources, others []hostfs.Edit
	paths := slices.Concat(node.ConfigFiles(), slices.Collect(maps.Keys(inputs.Files)), foundSince(node.Snapshot, inputs))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		then, now := inputs.Files[path], node.OperatorsPart(path)
		edit := hostfs.Edit{Path: path, Before: node.Files.Read(path).Data, After: then.Data}
		switch {
		case then.Unknown:
			edits.Unknown = append(edits.Unknown, path)
		case then.Digest != "":
			if then.Digest != store.Fingerprint(now).Digest {
				edits.Credentials = append(edits.Credentials, path)
			}
		case hostfs.Same(now, then.Data):
		case path == node.Base.Path || hostfs.Within(path, node.Base.DropInDir()) && node.NamedFiles().At(path).Path == "":
			sources = append(sources, edit)
		case slices.Contains(node.Unit.EnvFiles, path) && sameEnvironment(node.Unit, node.With(edit).Unit):
		case !slices.Contains(node.Unit.EnvFiles, path) && sameMeaning(now, then.Data):
		default:
			others, edits.Others = append(others, edit), append(edits.Others, path)
		}
	}
	edits.Loaded = node.With(slices.Concat(sources, others)...)
	edits.Keys, edits.Undo = node.Base.Differences(edits.Loaded.Base), others
	if len(edits.Keys) > 0 || node.Base.Problems.HasErrors() {
		edits.Undo = slices.Concat(sources, others)
	}
	return edits
}

// foundSince lists the kubelet's drop-ins, and containerd's template, if they have been saved since the inputs were taken.
func foundSince(node *rke2.Snapshot, inputs store.Inputs) []string {
	if !inputs.HasFoundFiles {
		return nil
	}
	return slices.DeleteFunc(node.NamedFiles().Paths(rke2.Settings), func(path string) bool {
		return !node.Base.IsFound(path) || !node.Files.Stat(path).Changed.After(inputs.Taken)
	})
}

func sameEnvironment(a, b rke2.Unit) bool {
	return maps.EqualFunc(a.Env, b.Env, func(a, b rke2.Value) bool { return a.Text == b.Text })
}

func sameMeaning(a, b []byte) bool {
	docA, problemsA := yamldoc.Parse("", a)
	docB, problemsB := yamldoc.Parse("", b)
	return problemsA == nil && problemsB == nil && bytes.Equal(docA.Bytes(), docB.Bytes())
}

// Findings tells of each pending edit.
func (e Edits) Findings(node observe.Run) (found finding.List) {
	const effect, fix = "It takes effect at RKE2's next start, whoever causes that.", "make it live with `rke2-steward restart`"
	for _, key := range e.Keys {
		if !node.Base.Problems.HasErrors() {
			place := node.Base.Value(key).Place
			if place.File == "" {
				place = finding.In(e.Loaded.Base.Value(key).File)
			}
			found.Add(finding.RestartPending.At(place, "restart pending: %s %s", key, Difference(key, e.Loaded.Base.Texts(key), node.Base.Texts(key))).
				About(finding.OfPendingKey.Named(key)).So(effect).Do(fix))
		}
	}
	ofPods := e.OfPods(node.Snapshot)
	for _, path := range slices.Concat(e.Others, e.Credentials) {
		differs := finding.RestartPending.At(finding.In(path), "restart pending: %s differs from what RKE2 loaded", path).So(effect).Do(fix)
		switch file := ofPods.At(path); {
		case file.Pod != "" && outlastedRestart(node, file):
			differs = differs.So("RKE2 has restarted since, and has kept the pod of %s, which still runs with the earlier content.", file.Pod).
				Do("on one server at a time, stop that container with `crictl stop`; the kubelet starts it again")
		case file.MayBeReloaded():
			differs = differs.So("The API server reloads a valid edit that is written in place, and has not been seen to. An invalid one stops it at the next start.")
		case slices.Contains(e.Credentials, path):
			differs = differs.So("%s", effect+" It contains credentials, so no rollback puts it back.")
		}
		found.Add(differs)
	}
	for _, path := range e.Unknown {
		found.Add(finding.RestartPending.At(finding.In(path), "%s was saved after RKE2 started, and before the steward first saw it", path).
			As(finding.Info).So("A restart may be pending, and a rollback could not restore this file.").Do(fix))
	}
	return found
}

// Difference says how the values of a key have changed.
func Difference(key string, before, after []string) string {
	if rke2.TypeOf(key) != rke2.ListKey && len(before) <= 1 && len(after) <= 1 {
		return "changes from " + shownValue(key, before) + " to " + shownValue(key, after)
	}
	var parts []string
	for _, side := range []struct {
		verb       string
		of, beside []string
	}{{"gains", after, before}, {"loses", before, after}} {
		var shown []string
		for _, value := range side.of {
			if !slices.Contains(side.beside, value) {
				shown = append(shown, cmp.Or(rke2.Mask(key, value), `""`))
			}
		}
		if shown != nil {
			parts = append(parts, side.verb+" "+finding.Some(shown))
		}
	}
	if parts == nil {
		return "is in another order"
	}
	return strings.Join(parts, " and ")
}

// shownValue is for a key that has one value, or none.
func shownValue(key string, values []string) string {
	if len(values) == 0 {
		return "unset"
	}
	return cmp.Or(rke2.Mask(key, values[0]), `""`)
}

// EditedBetween returns the files whose meaning differs between two proven states, as they were in the first.
func EditedBetween(node *rke2.Snapshot, before, after store.Inputs) map[string]store.Input {
	if before.Files == nil {
		return nil
	}
	edited, added := map[string]store.Input{}, foundSince(node, before)
	for _, path := range slices.Concat(slices.Collect(maps.Keys(before.Files)), slices.Collect(maps.Keys(after.Files))) {
		then, wasKnown := before.Files[path]
		now, isKnown := after.Files[path]
		// A named file that only one of them knows was not edited. A drop-in has been added or removed.
		isAddedOrGone := slices.Contains(added, path) || node.Base.IsFound(path) && !node.Files.Exists(path)
		isComparable := wasKnown && isKnown || hostfs.Within(path, node.Base.DropInDir()) || isAddedOrGone
		isSame := then.Digest == now.Digest && (hostfs.Same(then.Data, now.Data) || sameMeaning(then.Data, now.Data))
		if isComparable && !isSame && !then.Unknown && !now.Unknown {
			edited[path] = then
		}
	}
	if len(edited) == 0 {
		return nil
	}
	// The earlier config may name files that have been moved or deleted with the edit.
	for path, then := range before.Files {
		if _, isKnown := after.Files[path]; !isKnown && then.Data != nil {
			edited[path] = then
		}
	}
	return edited
}
