// Package inspect makes the reports that only read: check, explain, and the diff of a plan.
package inspect

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"golang.org/x/net/http/httpproxy"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/judge/check"
	"github.com/rke2-steward/rke2-steward/internal/judge/plan"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/render"
)

// Check returns all findings on a node: those on what its policy would make of it, and
// the errors in its files as they are now, which any reboot would load.
func Check(node *observe.Node) finding.List {
	p := plan.Make(node, plan.ForCheck(node.Run))
	if p.Findings.Add(p.HandEdits.Faults()...); p.Done() {
		return p.Findings.Sorted()
	}
	armed := slices.DeleteFunc(check.Run(check.Subject{Node: node.Snapshot, Namespaces: p.Fields(node.Link), Now: node.Now}), func(found finding.Finding) bool {
		return found.Severity != finding.Error || p.Findings.Has(found.Code) || node.CannotSee(found.MissingFile)
	})
	return append(p.Findings, armed...).Sorted()
}

// AskRegistries contacts the registries that the node would use under its policy, through the proxy of RKE2's unit.
func AskRegistries(ctx context.Context, node *observe.Node) finding.List {
	config, _ := node.Registries(node.Config)
	if node.Policy != nil {
		if rendered := render.For(render.Input{Policy: node.Policy, Node: node.Snapshot, Cluster: node.Cluster}).Registries; rendered != nil {
			config = *rendered
		}
	}
	variable := func(name string) string {
		env := node.Unit.Env
		return cmp.Or(env["CONTAINERD_"+name].Text, env[name].Text, env[strings.ToLower(name)].Text)
	}
	proxy := httpproxy.Config{HTTPProxy: variable("HTTP_PROXY"), HTTPSProxy: variable("HTTPS_PROXY"), NoProxy: variable("NO_PROXY")}
	return registries.Prober{Read: node.Files.Read, Proxy: proxy.ProxyFunc()}.Ask(ctx, config)
}
