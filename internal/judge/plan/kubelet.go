package plan

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// These find a new limit under which the kubelet would start well, and end the pods that the node has now.

func (p *Plan) kubeletDir() string {
	return cmp.Or(p.After.Kubelet().Flags.Last("root-dir").Value, "/var/lib/kubelet")
}

// risksOfMaxPods finds a limit below the pods that the node has. The kubelet admits them anew as it starts, and ends those that do not fit.
func (p *Plan) risksOfMaxPods(node *observe.Node, before rke2.Config) finding.List {
	const name, usual = "max-pods", "110"
	flags := p.After.Kubelet().Flags
	limit, err := strconv.Atoi(cmp.Or(flags.Last(name).Value, usual))
	if err != nil || flags.Last(name).Value == before.Flags(rke2.KeyKubeletArg).Last(name).Value {
		return nil
	}
	pods, _ := node.FS.List(p.kubeletDir() + "/pods") // A folder that cannot be read shows no risk.
	if len(pods) <= limit {
		return nil
	}
	place := p.placeInPolicy(node.Asked, finding.FlagOf(rke2.Kubelet, name))
	return finding.List{finding.ClusterAtRisk.At(place, "max-pods would be %d, and the kubelet has %d pods, finished ones included", limit, len(pods)).
		So("As it starts, the kubelet ends the pods that do not fit.").Do("drain the node first, or raise the limit")}
}

// risksOfEvictions finds a threshold that the node is below already.
func (p *Plan) risksOfEvictions(node *observe.Node, before rke2.Config) (found finding.List) {
	if !node.Live {
		return nil
	}
	for _, name := range []string{"eviction-hard", "eviction-soft"} {
		thresholds := p.After.Kubelet().Flags.Last(name).Value
		if thresholds == before.Flags(rke2.KeyKubeletArg).Last(name).Value {
			continue
		}
		for threshold := range strings.SplitSeq(thresholds, ",") {
			signal, level, _ := strings.Cut(strings.TrimSpace(threshold), "<")
			if space := p.spaceOf(node, signal); space.Total > 0 && space.Available < bytesOf(level, space) {
				place := p.placeInPolicy(node.Asked, finding.FlagOf(rke2.Kubelet, name))
				found.Add(finding.ClusterAtRisk.At(place, "%s would have %s<%s, and this node is below that now", name, signal, level).
					So("The kubelet would evict its pods at once.").Do("lower the threshold, which is of what is left and not of what is used"))
			}
		}
	}
	return found
}

// spaceOf is what an eviction signal measures. It is zero for inodes and processes.
func (p *Plan) spaceOf(node *observe.Node, signal string) hostfs.Space {
	switch signal {
	case "nodefs.available":
		return node.FS.Space(p.kubeletDir())
	case "imagefs.available":
		return node.FS.Space(node.Base.DataPath("agent/containerd"))
	case "memory.available":
		return hostfs.MemoryOf(node.FS.Read(hostfs.MemoryFile).Data)
	}
	return hostfs.Space{}
}

// bytesOf is zero for 100%, which turns a threshold off, and for what the checks refuse.
func bytesOf(level string, of hostfs.Space) int64 {
	if share, isShare := strings.CutSuffix(level, "%"); isShare && share != "100" {
		percent, _ := strconv.ParseFloat(share, 64)
		return int64(percent / 100 * float64(of.Total))
	}
	amount, _ := resource.ParseQuantity(level)
	return amount.Value()
}
