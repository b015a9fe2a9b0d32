package rollout

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Differences adds to the Disagreements those in what the nodes run, and in their own flags. Each may be meant, or may pass
// with a rollout, so they are for a person who looks at the cluster, and are in no node's own status.
func Differences(nodes []kube.Node) finding.List {
	found := Disagreements(nodes)
	atRest := those(nodes, func(node kube.Node) bool {
		return node.HasSteward() && (node.Report.State == "live" || node.Report.State == "held")
	})
	found.Add(rollbacks(atRest)...)
	found.Add(behindDelivery(nodes)...)
	for _, role := range []rke2.Role{rke2.Server, rke2.ControlPlane, rke2.EtcdOnly, rke2.Worker} {
		hasRole := func(node kube.Node) bool { return RoleOf(node) == role }
		found.Add(revisions(those(atRest, hasRole))...)
		found.Add(flags(those(nodes, hasRole), role)...)
	}
	return found.Sorted()
}

// RoleOf goes by a Node's labels.
func RoleOf(node kube.Node) rke2.Role {
	switch {
	case node.APIServer && node.Etcd:
		return rke2.Server
	case node.APIServer:
		return rke2.ControlPlane
	case node.Etcd:
		return rke2.EtcdOnly
	}
	return rke2.Worker
}

// rollbacks finds nodes that have one file, and run different policies.
func rollbacks(nodes []kube.Node) (found finding.List) {
	nodes = withoutUnchangedWorkers(nodes)
	for file := range sidesOf(nodes, func(report *kube.Report) string { return string(report.Policy) }) {
		alike := those(nodes, func(node kube.Node) bool { return string(node.Wants()) == file })
		running := sidesOf(alike, func(report *kube.Report) string { return string(report.Live) })
		if file != "" && len(running) > 1 {
			found.Add(finding.ServersDiffer.At(finding.Place{}, "some nodes have rolled back from policy %s, and now run: %s", file, running.describe(policyWord)).
				So("What a request or a pod meets depends on the node.").
				Do("take the rest back with `rke2-steward rollback --cluster`, or go forward with `rke2-steward apply --retry --cluster`"))
		}
	}
	return found
}

// withoutUnchangedWorkers leaves out the workers on which the policy in the file has changed nothing.
func withoutUnchangedWorkers(nodes []kube.Node) []kube.Node {
	running := sidesOf(nodes, func(report *kube.Report) string { return string(report.Live) })
	return slices.DeleteFunc(slices.Clone(nodes), func(node kube.Node) bool {
		said := node.Report
		hasFilesOfRunningPolicy := said.SameFilesAs != nil && running[string(*said.SameFilesAs)] != nil
		return said.Live == said.Policy && hasFilesOfRunningPolicy
	})
}

// LastDelivery is the newest delivery whose file one of some nodes has. It has no Policy if there is none.
func LastDelivery(nodes []kube.Node) (last kube.Delivered) {
	for _, node := range nodes {
		switch said := node.Said(); {
		case said == nil:
		case said.Delivered.Made.After(last.Made):
			last = said.Delivered
		case said.Delivered.Made.Equal(last.Made):
			last.IsRewording = last.IsRewording || said.Delivered.IsRewording
		}
	}
	return last
}

// behindDelivery finds the nodes that have joined or returned since the servers got their file.
func behindDelivery(nodes []kube.Node) (found finding.List) {
	last := LastDelivery(those(nodes, kube.Node.IsServer))
	var behind []string
	for _, node := range those(nodes, kube.Node.TakesPart) {
		if last.Policy != "" && node.Wants() != last.Policy && !node.Said().Delivered.Made.After(last.Made) {
			behind = append(behind, node.Name)
		}
	}
	if len(behind) > 0 {
		found.Add(finding.ServersDiffer.At(finding.Place{}, "policy %s was delivered on %s, and is not on %s", last.Policy, clock.Date(last.Made), finding.Some(behind)).
			Do("run `rke2-steward apply -f %s --cluster` on a server that has it", policy.Path))
	}
	return found
}

// revisions finds nodes of one role on which one policy has come to different files.
func revisions(nodes []kube.Node) (found finding.List) {
	asked := func(report *kube.Report) string { return string(report.Live) + report.Entries }
	for side := range sidesOf(nodes, asked) {
		alike := those(nodes, func(node kube.Node) bool { return asked(node.Report) == side })
		live := alike[0].Report.Live
		rendered := sidesOf(alike, func(report *kube.Report) string { return string(report.Revision) })
		if live != "" && len(rendered) > 1 {
			found.Add(finding.ServersDiffer.At(finding.Place{}, "policy %s renders to different files: %s", live, rendered.describe(revisionWord)).
				So("The nodes differ in RKE2's own admission or registry settings, in a file that the policy names, or in the release that rendered it.").
				Do("compare `rke2-steward show` on them"))
		}
	}
	return found
}

// flags finds the flags that nodes of one role do not all have alike. Pools of workers often differ on purpose.
func flags(nodes []kube.Node, role rke2.Role) (found finding.List) {
	const mostFindings = 10
	telling := those(nodes, kube.Node.TakesPart)
	names := map[string]string{}
	for _, node := range telling {
		maps.Copy(names, node.Said().Flags)
	}
	for _, name := range slices.Sorted(maps.Keys(names)) {
		values := sidesOf(telling, func(report *kube.Report) string { return report.Flags[name] })
		if len(values) == 1 {
			continue
		}
		component, _, _ := strings.Cut(name, " ")
		differs := finding.ServersDiffer.At(finding.Place{}, "nodes differ in their own flag %s: %s", name, values.describe(valueWord)).
			Do("unless that is meant, compare `rke2-steward explain %s-arg` on them", component)
		if role == rke2.Worker {
			differs = differs.As(finding.Info)
		}
		found.Add(differs)
	}
	return found.Bounded(mostFindings, "compare `rke2-steward explain` on the nodes")
}
