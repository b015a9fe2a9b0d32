package plan

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// A rehearsal runs the components, and not RKE2. So a key of RKE2's own that the policy changes needs an acceptance,
// unless it is known that a rehearsal, a check or the proof would show its harm, or that it can do none.

var (
	judgedPrefixes = []string{"control-plane-", "etcd-s3", "etcd-snapshot-", "kube-controller-manager-arg", "kube-proxy-arg", "kube-scheduler-arg"}
	judgedSuffixes = []string{"-extra-env", "-extra-mount"}
	judgedKeys     = strings.Fields(`alsologtostderr debug etcd-arg etcd-expose-metrics kubelet-arg node-label node-taint profile
		protect-kernel-defaults tls-san v vmodule`)
)

func isJudged(key string) bool {
	hasPrefix := slices.ContainsFunc(judgedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	hasSuffix := slices.ContainsFunc(judgedSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
	return hasPrefix || hasSuffix || slices.Contains(judgedKeys, key)
}

// reviewOwnKeys finds the risks in what the section rke2 changes on a node that has run.
func (p *Plan) reviewOwnKeys(node *observe.Node) {
	if !p.Restart || p.To.Revision == p.From.Revision {
		return
	}
	// Both have the operator's files as they are now, so that they differ only in what the policy does.
	before, after := node.Base.WithSettings(p.From.Settings), p.After.Config
	for _, key := range before.Differences(after) {
		isRendered := key == rke2.KeyAPIServerArg || key == rke2.KeyPodSecurityFile || key == rke2.KeyPrivateRegistry
		if isRendered || isSameInEffect(key, before, after) {
			continue
		}
		place := p.placeOfKey(node.Asked, key)
		difference := pending.Difference(key, before.Texts(key), after.Texts(key))
		switch {
		case key == "disable" && disablesMore(before, after):
			p.Findings.Add(finding.CannotBeUndone.At(place, "disable %s", difference).
				So("RKE2 uninstalls that add-on from the whole cluster. A rollback installs it anew, without its data.").Do("take it out of the policy"))
		case strings.HasSuffix(key, "-retention") && retention(after, key) < retention(before, key):
			p.Findings.Add(finding.CannotBeUndone.At(place, "%s falls from %d to %d", key, retention(before, key), retention(after, key)).
				So("RKE2 deletes the older snapshots when it takes the next one.").Do("copy the snapshots that you need, or keep the number"))
		case !isJudged(key):
			p.Findings.Add(finding.ClusterAtRisk.At(place, "%s %s", key, difference).
				So("No rehearsal shows what RKE2 makes of that key, and the proof may not either.").Do("try it on one node first"))
		}
	}
	p.reviewMaxPods(node, before)
}

// isSameInEffect is true where the policy only repeats the node's own items, or spells out that a switch is off.
func isSameInEffect(key string, before, after rke2.Config) bool {
	if rke2.TypeOf(key) == rke2.BoolKey && before.Text(key) != "" && after.Text(key) != "" {
		return before.On(key) == after.On(key)
	}
	distinct := func(config rke2.Config) []string {
		return slices.Compact(slices.Sorted(slices.Values(config.Texts(key))))
	}
	return slices.Equal(distinct(before), distinct(after))
}

func disablesMore(before, after rke2.Config) bool {
	return slices.ContainsFunc(after.Items("disable"), func(item rke2.Value) bool { return !before.Disables(strings.TrimSpace(item.Text)) })
}

// retention is the number of snapshots that RKE2 keeps. That of S3 follows the local one unless it is given.
func retention(config rke2.Config, key string) int {
	const usual = "5"
	count, _ := strconv.Atoi(cmp.Or(config.Text(key), config.Text("etcd-snapshot-retention"), usual))
	return count
}

// placeOfKey is the policy's line for a key, or its file if the key has been taken out.
func (p *Plan) placeOfKey(node observe.Asked, key string) finding.Place {
	if value := p.After.Config.Value(key); p.After.Config.Ours(value.Place) && node.Policy != nil {
		return p.origin(node, value.Place, finding.Subject{})
	}
	return finding.In(policy.Path)
}

// reviewMaxPods finds a limit below the pods that the node has. The kubelet admits them anew as it starts, and ends those that do not fit.
func (p *Plan) reviewMaxPods(node *observe.Node, before rke2.Config) {
	const name, usual = "max-pods", "110"
	flags := p.After.Kubelet().Flags
	limit, err := strconv.Atoi(cmp.Or(flags.Last(name).Value, usual))
	if err != nil || flags.Last(name).Value == before.Flags(rke2.KeyKubeletArg).Last(name).Value {
		return
	}
	pods, _ := node.FS.List(cmp.Or(flags.Last("root-dir").Value, "/var/lib/kubelet") + "/pods") // A folder that cannot be read shows no risk.
	if len(pods) <= limit {
		return
	}
	place := p.placeInPolicy(node.Asked, finding.FlagOf(rke2.Kubelet, name))
	p.Findings.Add(finding.ClusterAtRisk.At(place, "max-pods would be %d, and the kubelet has %d pods, finished ones included", limit, len(pods)).
		So("As it starts, the kubelet ends the pods that do not fit.").Do("drain the node first, or raise the limit"))
}
