package plan

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// A rehearsal runs the components, and not RKE2. So what the section rke2 changes needs an acceptance,
// unless it is known that a rehearsal, a check or the proof would show its harm, or that it can do none.

var (
	judgedPrefixes = []string{"control-plane-", "etcd-s3-", "etcd-snapshot-", "kube-controller-manager-arg", "kube-proxy-arg", "kube-scheduler-arg"}
	judgedSuffixes = []string{"-extra-env", "-extra-mount"}
	judgedKeys     = strings.Fields(`alsologtostderr debug etcd-arg etcd-expose-metrics kubelet-arg node-label node-taint profile
		protect-kernel-defaults tls-san v vmodule`)

	// unjudgedFlags matter only among several nodes, or to real pods. A twin has neither.
	unjudgedFlags = map[rke2.Program]*regexp.Regexp{
		rke2.Kubelet:           regexp.MustCompile(`^(cgroup-driver|cluster-dns|register-node|resolv-conf)$`),
		rke2.KubeProxy:         regexp.MustCompile(`^proxy-mode$`),
		rke2.Scheduler:         regexp.MustCompile(`^leader-elect($|-resource-)`),
		rke2.ControllerManager: regexp.MustCompile(`^(leader-elect($|-resource-)|node-cidr-mask-size|allocate-node-cidrs$)`),
	}
	// etcdTuning is the other way round, since etcd is rehearsed with no data, no peers and addresses of its own.
	etcdTuning = regexp.MustCompile(`^(auto-compaction-.*|cipher-suites|election-timeout|heartbeat-interval|listen-metrics-urls|log-level|` +
		`max-request-bytes|metrics|quota-backend-bytes|snapshot-count|tls-min-version)$`)
)

func isJudged(key string, after rke2.Config) bool {
	switch key {
	case "etcd-s3":
		return after.On(key)
	case "etcd-s3-insecure", "etcd-s3-skip-ssl-verify":
		return !after.On(key)
	}
	hasPrefix := slices.ContainsFunc(judgedPrefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
	hasSuffix := slices.ContainsFunc(judgedSuffixes, func(suffix string) bool { return strings.HasSuffix(key, suffix) })
	return hasPrefix || hasSuffix || slices.Contains(judgedKeys, key)
}

func isJudgedFlag(program rke2.Program, name string) bool {
	if program == rke2.Etcd {
		return etcdTuning.MatchString(name)
	}
	return unjudgedFlags[program] == nil || !unjudgedFlags[program].MatchString(name)
}

// risksOfKeys are those in what the section rke2 changes. Of a release, they are only what it would destroy.
func (p *Plan) risksOfKeys(node *observe.Node) (found finding.List) {
	if p.To.Revision == p.From.Revision {
		return nil
	}
	// Both have the operator's files as they are now, so that they differ only in what the policy does.
	before, after := node.Base.WithSettings(p.From.Settings), p.After.Config
	isUnchanged := func(key string) bool { return rke2.IsRenderedKey(key) || isSameInEffect(key, before, after) }
	keys := slices.DeleteFunc(before.Differences(after), isUnchanged)
	if len(keys) == 0 {
		return nil
	}
	for _, key := range keys {
		place := p.placeOfKey(node.Asked, key)
		difference := pending.Difference(key, before.Texts(key), after.Texts(key))
		switch {
		case strings.HasSuffix(key, "-retention") && after.Retention(key) < before.Retention(key):
			found.Add(finding.CannotBeUndone.At(place, "%s falls from %s to %s", key, before.Retention(key), after.Retention(key)).
				So("RKE2 deletes the older snapshots when it takes the next one.").Do("copy the snapshots that you need, or keep the number"))
		case p.Kind == store.Release:
		case key == "disable" && disablesMore(before, after):
			found.Add(finding.CannotBeUndone.At(place, "disable %s", difference).
				So("RKE2 uninstalls that add-on from the whole cluster. A rollback installs it anew, without its data.").Do("take it out of the policy"))
		case !isJudged(key, after):
			found.Add(finding.ClusterAtRisk.At(place, "%s %s", key, difference).
				So("No rehearsal shows what RKE2 makes of that key, and the proof may not either.").Do("try it on one node first"))
		}
	}
	if p.Kind != store.Release {
		found = slices.Concat(found, p.risksOfFlags(node, before), p.risksOfWarnings(node))
	}
	return slices.Concat(found, p.risksOfMaxPods(node, before), p.risksOfEvictions(node, before))
}

// risksOfWarnings finds the grave warnings that only the policy's new keys bring. A daemon would load those with nobody to read them.
func (p *Plan) risksOfWarnings(node *observe.Node) (found finding.List) {
	isHarm := func(one finding.Finding) bool {
		isOfKeys := one.Code == finding.SnapshotsAtRisk || one.Code == finding.NetworkInvalid
		return isGrave(one) || isOfKeys && one.Severity == finding.Warning
	}
	if !p.Restart || !slices.ContainsFunc(p.Findings, isHarm) {
		return nil
	}
	for _, warning := range p.newFindings(node, pending.WithBlock(node.Snapshot, p.From, p.From.Revision), p.After) {
		if isHarm(warning) {
			found.Add(finding.ClusterAtRisk.At(p.origin(node.Asked, warning.Place, warning.Subject), "with the policy, %s", warning.Message).
				So("%s", warning.Effect).Do("%s", warning.Fix))
		}
	}
	return found
}

func (p *Plan) risksOfFlags(node *observe.Node, before rke2.Config) (found finding.List) {
	for _, component := range p.After.Components() {
		program := component.Name
		was := program.Read(before.Flags(component.ArgKey).AsPassed())
		will := program.Read(p.After.Config.Flags(component.ArgKey).AsPassed())
		for _, name := range will.Differences(was) {
			if isJudgedFlag(program, name) {
				continue
			}
			subject := finding.FlagOf(program, name)
			found.Add(finding.ClusterAtRisk.At(p.placeInPolicy(node.Asked, subject), "the policy changes %s of %s", name, component.Title).About(subject).
				So("No rehearsal shows what that does among other nodes and real pods, and the proof may not either.").Do("try it on a test cluster first"))
		}
	}
	return found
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

// placeOfKey is the policy's line for a key, or its file if the key has been taken out.
func (p *Plan) placeOfKey(node observe.Asked, key string) finding.Place {
	if value := p.After.Config.Value(key); p.After.Config.Ours(value.Place) && node.Policy != nil {
		return p.origin(node, value.Place, finding.Subject{})
	}
	return finding.In(policy.Path)
}
