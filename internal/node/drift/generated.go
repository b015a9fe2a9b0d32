package drift

import (
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// generatedEdits finds, in the config files that RKE2 writes for its components, what a node's own config would not give.
// No copy of those is kept, since some have passwords in them.
func generatedEdits(node *rke2.Snapshot) []store.HandEdit {
	registries, problems := node.Registries(node.Config)
	if node.Config.Problems.HasErrors() || problems.HasErrors() {
		return nil
	}
	hosts := registries.Hosts()
	return slices.Concat(containerdEdits(node, hosts), firstOf(hostsEdits(node, hosts)), firstOf(etcdEdits(node)), kubeletEdits(node))
}

// firstOf keeps the first edits of a file. The rest show once those have been moved.
func firstOf[T addition | store.HandEdit](edits []T) []T {
	const most = 10
	return edits[:min(len(edits), most)]
}

// sinceStart drops the edits of files that are older than the end of RKE2's start. What such a file has is RKE2's own,
// even if the steward's lists lack it. A tree's times tell nothing, so there the lists decide, for the releases that they cover.
func sinceStart(node observe.Machine, edits []store.HandEdit) []store.HandEdit {
	if len(edits) == 0 || !node.Live && node.Version.Minor > rke2.NewestMinor {
		return nil
	}
	if !node.Live {
		return edits
	}
	kubelet, err := node.ProcessOf(rke2.Kubelet)
	if err != nil && node.Up() {
		return nil // A guess must not stand in the way of the restart that this node needs.
	}
	moments := []time.Time{kubelet.SurelyStarted()}
	for _, component := range rke2.StaticPods() {
		moments = append(moments, node.ManifestOf(component.Name).Written)
	}
	started := slices.MaxFunc(moments, time.Time.Compare)
	return slices.DeleteFunc(edits, func(edit store.HandEdit) bool { return !node.Files.Stat(edit.File).Modified.After(started) })
}

// ownEtcdKeys are from k3s, pkg/daemons/executor.
var ownEtcdKeys = strings.Fields(`advertise-client-urls client-transport-security data-dir election-timeout feature-gates
	force-new-cluster heartbeat-interval initial-advertise-peer-urls initial-cluster initial-cluster-state initial-corrupt-check
	listen-client-http-urls listen-client-urls listen-metrics-urls listen-peer-urls log-outputs logger name peer-transport-security
	snapshot-count socket-options watch-progress-notify-interval`)

func etcdEdits(node *rke2.Snapshot) (edits []store.HandEdit) {
	if !node.Role.HasEtcd() {
		return nil
	}
	file, given := node.Files.Read(node.Base.EtcdConfigFile()), node.Config.EtcdSettings()
	config, _ := yamldoc.Parse(file.Path, file.Data)
	for _, field := range config.Fields {
		usual := rke2.EtcdDefaults().Get(field.Key).Text
		isOwn := slices.Contains(ownEtcdKeys, strings.TrimPrefix(field.Key, "experimental-")) && (usual == "" || usual == field.Value.Text)
		switch key := yamldoc.ShowKey(field.Key); {
		case isOwn || given.Has(field.Key):
		case field.Value.Kind == yamldoc.Scalar:
			edits = append(edits, KeyEdit(field.Place, rke2.KeyEtcdArg, field.Key+"="+field.Value.Text, "sets etcd's "+key))
		default:
			edits = append(edits, other(field.Place, field.Key, "sets etcd's "+key, "add "+key+"=VALUE to "+rke2.KeyEtcdArg+" in RKE2's config"))
		}
	}
	return edits
}

// kubeletEdits knows only the fields that people add most, and that RKE2 leaves out.
func kubeletEdits(node *rke2.Snapshot) (edits []store.HandEdit) {
	added := strings.Fields(`containerLogMaxFiles containerLogMaxSize kubeReserved maxParallelImagePulls maxPods podPidsLimit reservedSystemCPUs systemReserved`)
	for _, file := range node.Kubelet().Files() {
		if !file.IsGenerated {
			continue
		}
		config, _ := yamldoc.Parse(file.Path, node.Files.Read(file.Path).Data)
		for _, field := range config.Fields {
			if slices.Contains(added, field.Key) {
				edits = append(edits, other(field.Place, field.Key, "sets "+field.Key, "move it to a .conf file of your own beside this one"))
			}
		}
	}
	return edits
}
