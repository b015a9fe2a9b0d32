package plan

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/node/certs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// Restarts lists what the plan's restart is likely to start anew. RKE2 and its kubelet always do. RKE2 keeps a pod whose manifest stays the same.
func (p *Plan) Restarts(node observe.Machine) []rke2.Program {
	if !p.Restart {
		return nil
	}
	programs := []rke2.Program{rke2.Supervisor}
	for _, component := range p.After.Components() {
		if !component.IsStaticPod || !node.IsTurnedOffByServers(component) && p.replaces(node, component) {
			programs = append(programs, component.Name)
		}
	}
	return programs
}

// ReplacesAPIServer reports whether the plan's restart is likely to give the node a new API server.
func (p *Plan) ReplacesAPIServer(node observe.Machine) bool {
	return p.replaces(node, rke2.ComponentNamed(rke2.KubeAPIServer))
}

func (p *Plan) replaces(node observe.Machine, pod rke2.Component) bool {
	flagsIn := func(files *rke2.Snapshot) []string {
		if pod.Name == rke2.KubeAPIServer {
			return files.APIServer(files.Config).Flags.Args()
		}
		return files.Config.Flags(pod.ArgKey).Args()
	}
	isHandEdited := slices.ContainsFunc(p.HandEdits.Present, func(edit store.HandEdit) bool {
		return filepath.Base(edit.File) == string(pod.Name)+".yaml" || pod.Name == rke2.KubeAPIServer && edit.Kind != store.OtherEdit && edit.Kind != store.SetsKey
	})
	named := node.NamedFiles()
	readsEditedFile := slices.ContainsFunc(slices.Concat(p.Pending.Others, p.Pending.Credentials), func(path string) bool {
		return named.At(path).Pod == pod.Name || slices.Contains(node.Unit.EnvFiles, path)
	})
	changedKeys := slices.Concat(p.Pending.Keys, p.Pending.Loaded.Ground().Differences(p.After.Ground()))
	hasEditedKey := slices.ContainsFunc(changedKeys, func(key string) bool { return slices.Contains(podsOfKey(key), pod.Name) })
	// A manifest has a hash of the certificates that its pod is given.
	isRenewed := func(name certs.Name) bool { return node.Certificates.Named(name).IsRenewedAt(node.Now) }
	return !slices.Equal(flagsIn(p.Pending.Loaded), flagsIn(p.After)) || isHandEdited || readsEditedFile || hasEditedKey ||
		slices.ContainsFunc(certs.GivenTo(pod.Name), isRenewed)
}

// podsOfKey counts a key for the API server, unless it is known to be about something else.
func podsOfKey(key string) []rke2.Program {
	hasPrefix := func(prefixes ...string) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	}
	var all []rke2.Program
	for _, pod := range rke2.StaticPods() {
		if hasPrefix(string(pod.Name)+"-arg", string(pod.Name)+"-extra-", string(pod.Name)+"-image") {
			return []rke2.Program{pod.Name}
		}
		all = append(all, pod.Name)
	}
	switch {
	case hasPrefix("kubelet-", "node-label", "node-taint", "private-registry", "etcd-snapshot-", "etcd-disable-snapshots", "etcd-s3", "write-kubeconfig"):
		return nil
	case hasPrefix("control-plane-", "system-default-registry"):
		return all
	case key == "etcd-expose-metrics":
		return []rke2.Program{rke2.Etcd}
	case key == "tls-san", key == rke2.KeyProfile:
		return []rke2.Program{rke2.KubeAPIServer, rke2.Etcd}
	}
	return []rke2.Program{rke2.KubeAPIServer}
}
