package drift

import (
	"bytes"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// ownContainerdNames are those of the tables and keys in any release's base template, and of the runtimes that RKE2 detects.
// They are from k3s, pkg/agent/templates and pkg/agent/containerd.
var ownContainerdNames = strings.Fields(`version imports root state grpc address plugins opt path cri
	io.containerd.internal.v1.opt io.containerd.grpc.v1.cri io.containerd.cri.v1.runtime io.containerd.cri.v1.images
	io.containerd.service.v1.tasks-service blockio_config_file rdt_config_file
	stream_server_address stream_server_port enable_selinux enable_unprivileged_ports enable_unprivileged_icmp
	device_ownership_from_security_context disable_cgroup disable_apparmor restrict_oom_score_adj
	sandbox_image pinned_images sandbox snapshotter disable_snapshot_annotations use_local_image_pull
	cni bin_dir bin_dirs conf_dir registry config_path configs mirrors
	containerd runtimes runtime_type options BinaryName SystemdCgroup runc runhcs-wcow-process
	crun nvidia nvidia-cdi nvidia-experimental lunatic slight spin wasmedge wasmer wasmtime wws`)

// tomlTable is any table of a TOML file.
type tomlTable = map[string]any

// containerdEdits finds the tables and keys of config.toml that neither RKE2 nor the operator's template has.
func containerdEdits(node *rke2.Snapshot, hosts map[string]bool) (edits []store.HandEdit) {
	// A real one has a few KiB, and the parser's time grows with the square of the tables.
	const largest = 128 << 10
	content := node.ContainerdConfig()
	if node.Config.Text("container-runtime-endpoint") != "" || len(content) > largest {
		return nil
	}
	var config tomlTable
	_ = toml.Unmarshal(content, &config) // A broken template is reported by itself.
	search := containerdSearch{node: node, template: node.Files.Read(node.ContainerdTemplate()).Data, hosts: hosts}

	for _, added := range firstOf(search.foreign(nil, config)) {
		path := added.path
		name := path[len(path)-1]
		before, _, _ := bytes.Cut(content, []byte(name))
		place := finding.Place{File: node.Base.ContainerdPath("config.toml"), Line: bytes.Count(before, []byte("\n")) + 1}
		what, instead := "has "+yamldoc.ShowKey(name), "put it in "+templateFor(node)+`, after {{ template "base" . }}`
		switch {
		case parentOf(path) == "runtimes":
			what = "has the runtime " + yamldoc.ShowKey(name)
		case slices.Contains(path, "registry"):
			what, instead = "has settings for the registry "+yamldoc.ShowKey(name), toRegistries
		case name == "default_runtime_name":
			instead = "set default-runtime in RKE2's config"
		case node.ContainerdDropInDir() != "":
			instead = "put it in a .toml file in " + node.ContainerdDropInDir()
		case !added.isTable:
			instead = "a template cannot add a key to one of RKE2's tables; " + node.WayToChangeBase()
		}
		edits = append(edits, other(place, strings.Join(path, "/"), what, instead))
	}
	return edits
}

const toRegistries = "put it under registries in the policy, or in registries.yaml"

func templateFor(node *rke2.Snapshot) string {
	switch {
	case node.ContainerdTemplate() != "":
		return node.ContainerdTemplate()
	case node.Version.Has(rke2.RunsContainerd2):
		return node.Base.ContainerdPath(rke2.ContainerdTemplateV3)
	}
	return node.Base.ContainerdPath(rke2.ContainerdTemplateV2)
}

func parentOf(path []string) string {
	if len(path) < 2 {
		return ""
	}
	return path[len(path)-2]
}

// containerdSearch has what RKE2 makes containerd's config of.
type containerdSearch struct {
	node     *rke2.Snapshot
	template []byte
	hosts    map[string]bool
}

// addition is a table or a key.
type addition struct {
	path    []string
	isTable bool
}

// foreign returns the outermost tables and keys that nothing accounts for.
func (s containerdSearch) foreign(above []string, table tomlTable) (added []addition) {
	for _, name := range slices.Sorted(maps.Keys(table)) {
		path := append(slices.Clone(above), name)
		inner, isTable := table[name].(tomlTable)
		isHost := parentOf(path) == "configs" || parentOf(path) == "mirrors"
		isOfSnapshotter := s.node.Config.Text("snapshotter") != "" && (name == "stargz" || strings.Contains(name, ".snapshotter.") || strings.Contains(name, ".transfer."))
		isDefaultRuntime := name == "default_runtime_name" && s.node.Config.Text("default-runtime") != ""
		switch {
		case isHost && s.hosts[name], isOfSnapshotter, isDefaultRuntime:
		case slices.Contains(ownContainerdNames, name) || bytes.Contains(s.template, []byte(name)):
			added = append(added, s.foreign(path, inner)...)
		default:
			added = append(added, addition{path, isTable})
		}
	}
	return added
}

// hostsEdits finds endpoints that registries.yaml lacks, in the files below certs.d that a start deletes.
func hostsEdits(node *rke2.Snapshot, hosts map[string]bool) (edits []store.HandEdit) {
	if !node.WritesHostsFiles() {
		return nil
	}
	dir := node.Base.ContainerdPath("certs.d")
	entries, _ := node.Files.List(dir)
	for _, entry := range entries {
		path := filepath.Join(dir, entry.Name, "hosts.toml")
		content := node.Files.Head(path, hostfs.MaxFileSize)
		isDeleted := bytes.HasPrefix(content, []byte("# File generated by")) || hosts[entry.Name] || !node.Version.Has(rke2.KeepsOwnHostsFiles)
		var file struct{ Host map[string]struct{} }
		if !isDeleted || toml.Unmarshal(content, &file) != nil {
			continue
		}
		for _, address := range slices.Sorted(maps.Keys(file.Host)) {
			endpoint, err := url.Parse(address)
			// RKE2 adds its embedded registry by itself.
			if err == nil && !hosts[endpoint.Host] && !slices.Contains(rke2.Loopbacks(), endpoint.Hostname()) {
				edits = append(edits, other(finding.In(path), endpoint.Host, "has the endpoint "+endpoint.Host+" for "+entry.Name, toRegistries))
			}
		}
	}
	return edits
}
