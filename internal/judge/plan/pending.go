package plan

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

// Pending is how the operator's files differ from what RKE2 has loaded. Comments and layout do not count.
type Pending struct {
	Keys   []string
	Others []string // files named by the config, and environment files
	// Credentials are named files that hold them. They are never restored.
	Credentials []string
	Unknown     []string // files that changed after RKE2 started and before the steward first saw them
	// Loaded is the node with its files as they were then.
	Loaded *rke2.Snapshot
	undo   []hostfs.Edit
}

// Any reports whether a restart would change something.
func (p Pending) Any() bool { return len(p.undo)+len(p.Credentials) > 0 }

// OfPods lists the pending files that a static pod reads. Those that are gone are left out, since no pod could have loaded that.
func (p Pending) OfPods(node *observe.Node) rke2.NamedFiles {
	paths := slices.Concat(p.Others, p.Credentials)
	if len(paths) == 0 {
		return nil
	}
	return slices.DeleteFunc(node.NamedFiles(), func(file rke2.NamedFile) bool {
		return file.Pod == "" || !slices.Contains(paths, file.Path) || !node.Files.Exists(file.Path)
	})
}

// outlastedRestart reports whether RKE2 has started since a pending file was saved, and so has kept the pod that reads it.
func outlastedRestart(node *observe.Node, file rke2.NamedFile) bool {
	return node.Verified() && node.UntouchedSinceStart(file.Path)
}

func awaitsReload(node *observe.Node, file rke2.NamedFile) bool {
	return file.MayBeReloaded() && node.Now.Sub(node.Files.Stat(file.Path).Changed).Abs() < reloadPatience
}

// AwaitsReload reports whether the API server may be about to reload a pending file.
func (p Pending) AwaitsReload(node *observe.Node) bool {
	return slices.ContainsFunc(p.OfPods(node), func(file rke2.NamedFile) bool { return awaitsReload(node, file) })
}

// needsRestart reports whether something is pending that will not load by itself, and that a restart has not failed to load already.
func (p Pending) needsRestart(node *observe.Node) bool {
	needless := slices.DeleteFunc(p.OfPods(node), func(file rke2.NamedFile) bool {
		return !awaitsReload(node, file) && !outlastedRestart(node, file)
	})
	return len(p.undo)+len(p.Credentials) > len(needless)
}

// reloadPatience is how long the API server gets to reload a file. It waits up to a minute for a new issuer of tokens.
const reloadPatience = 3 * time.Minute

// Identity lists the pending keys that only a person may make live.
func (p Pending) Identity() []string {
	return slices.DeleteFunc(slices.Clone(p.Keys), func(key string) bool { return !rke2.IsIdentityKey(key) })
}

// PendingNow compares the node with what the RKE2 that runs has loaded, the steward's block included.
func PendingNow(node *observe.Node) Pending {
	pending := PendingSince(node, node.Loaded())
	pending.Loaded = withBlock(pending.Loaded, InForce(node), node.Running())
	return pending
}

// PendingSince compares the node with the inputs of an earlier start.
func PendingSince(node *observe.Node, inputs store.Inputs) Pending {
	pending := Pending{Loaded: node.Snapshot}
	if inputs.Files == nil || !node.Live {
		return pending
	}
	var sources, others []hostfs.Edit
	paths := slices.Concat(node.ConfigFiles(), slices.Collect(maps.Keys(inputs.Files)), foundSince(node, inputs))
	slices.Sort(paths)
	for _, path := range slices.Compact(paths) {
		then, now := inputs.Files[path], node.OperatorsPart(path)
		edit := hostfs.Edit{Path: path, Before: node.Files.Read(path).Data, After: then.Data}
		switch {
		case then.Unknown:
			pending.Unknown = append(pending.Unknown, path)
		case then.Digest != "":
			if then.Digest != store.Fingerprint(now).Digest {
				pending.Credentials = append(pending.Credentials, path)
			}
		case hostfs.Same(now, then.Data):
		case path == node.Base.Path || hostfs.Within(path, node.Base.DropInDir()) && node.NamedFiles().At(path).Path == "":
			sources = append(sources, edit)
		case slices.Contains(node.Unit.EnvFiles, path) && sameEnvironment(node.Unit, node.With(edit).Unit):
		case !slices.Contains(node.Unit.EnvFiles, path) && sameMeaning(now, then.Data):
		default:
			others, pending.Others = append(others, edit), append(pending.Others, path)
		}
	}
	pending.Loaded = node.With(slices.Concat(sources, others)...)
	pending.Keys, pending.undo = node.Base.Differences(pending.Loaded.Base), others
	if len(pending.Keys) > 0 || node.Base.Problems.HasErrors() {
		pending.undo = slices.Concat(sources, others)
	}
	return pending
}

// foundSince lists the kubelet's drop-ins, and containerd's template, if they have been saved since the inputs were taken.
func foundSince(node *observe.Node, inputs store.Inputs) []string {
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

func (p Pending) findings(node *observe.Node) (found finding.List) {
	const effect, fix = "It takes effect at RKE2's next start, whoever causes that.", "make it live with `rke2-steward restart`"
	for _, key := range p.Keys {
		if !node.Base.Problems.HasErrors() {
			place := node.Base.Value(key).Place
			if place.File == "" {
				place = finding.In(p.Loaded.Base.Value(key).File)
			}
			found.Add(finding.RestartPending.At(place, "restart pending: %s %s", key, difference(key, p.Loaded.Base.Texts(key), node.Base.Texts(key))).So(effect).Do(fix))
		}
	}
	ofPods := p.OfPods(node)
	for _, path := range slices.Concat(p.Others, p.Credentials) {
		differs := finding.RestartPending.At(finding.In(path), "restart pending: %s differs from what RKE2 loaded", path).So(effect).Do(fix)
		switch file := ofPods.At(path); {
		case file.Pod != "" && outlastedRestart(node, file):
			differs = differs.So("RKE2 has restarted since, and has kept the pod of %s, which still runs with the earlier content.", file.Pod).
				Do("on one server at a time, stop that container with `crictl stop`; the kubelet starts it again")
		case file.MayBeReloaded():
			differs = differs.So("The API server reloads a valid edit that is written in place, and has not been seen to. An invalid one stops it at the next start.")
		case slices.Contains(p.Credentials, path):
			differs = differs.So("%s", effect+" It contains credentials, so no rollback puts it back.")
		}
		found.Add(differs)
	}
	for _, path := range p.Unknown {
		found.Add(finding.RestartPending.At(finding.In(path), "%s was saved after RKE2 started, and before the steward first saw it", path).
			As(finding.Info).So("A restart may be pending, and a rollback could not restore this file.").Do(fix))
	}
	return found
}

func difference(key string, before, after []string) string {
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
