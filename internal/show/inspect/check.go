// Package inspect makes the reports that only read: check, explain, and the diff of a plan.
package inspect

import (
	"context"
	"slices"

	"golang.org/x/net/http/httpproxy"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/judge/aging"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/pending"
	"github.com/rke2-steward/rke2-steward/render"
)

// Check returns all findings on a node: those on what its policy would make of it, and
// the errors in its files as they are now, which any reboot would load.
func Check(node *observe.Node) finding.List {
	p := plan.Make(node, plan.ForCheck(node))
	onDisk := p.NextStart(node).Faults.Beyond(p.Findings)
	return slices.Concat(p.Findings, p.HandEdits.Faults(), onDisk).Sorted()
}

// Age is how a node has aged, with the findings on that.
func Age(node *observe.Node) (aging.Report, finding.List) {
	report, found := aging.Of(node, pending.Now(node.Run).Loaded.Config)
	return report, node.Excused(found...)
}

// AskRegistries contacts the registries that the node would use under its policy, through the proxy of RKE2's unit.
func AskRegistries(ctx context.Context, node *observe.Node) finding.List {
	config, _ := node.Registries(node.Config)
	if node.Policy != nil {
		if rendered := render.For(render.Input{Policy: node.Policy, Node: node.Snapshot, Cluster: node.Cluster}).Registries; rendered != nil {
			config = *rendered
		}
	}
	variables := node.Unit.ContainerdProxy()
	proxy := httpproxy.Config{HTTPProxy: variables.HTTP.Text, HTTPSProxy: variables.HTTPS.Text, NoProxy: variables.Except.Text}
	return registries.Prober{Read: node.Files.Read, Proxy: proxy.ProxyFunc()}.Ask(ctx, config)
}
