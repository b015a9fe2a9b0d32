package objects

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/policy"
)

// Grant makes some service accounts the only ones that the steward lets set Pod Security labels.
type Grant struct{ Before, After []string }

func (g *Grant) describe() []string {
	var lines []string
	for _, account := range g.After {
		if !slices.Contains(g.Before, account) {
			lines = append(lines, "ClusterRoleBinding "+kube.UpdatePSAName+": add "+account)
		}
	}
	for _, account := range g.Before {
		if !slices.Contains(g.After, account) {
			lines = append(lines, "ClusterRoleBinding "+kube.UpdatePSAName+": remove "+account)
		}
	}
	return lines
}

func (d *Diff) compareGrant(want []string, present kube.UpdatePSA) {
	if present.Foreign && len(want) > 0 {
		d.Findings.Add(finding.FieldOwnedByOther.At(finding.In(policy.Path), "the ClusterRole or ClusterRoleBinding %s is someone else's", kube.UpdatePSAName).
			So("The steward does not take it over, so rancher.updatePSA is not in force.").Do("rename or remove it"))
	}
	if present.Foreign || slices.Equal(want, present.Accounts) && present.Present == (len(want) > 0) {
		return
	}
	both := slices.Compact(slices.Sorted(slices.Values(slices.Concat(want, present.Accounts))))
	if !slices.Equal(both, present.Accounts) {
		d.Expand = append(d.Expand, Change{Grant: &Grant{present.Accounts, both}})
	}
	exact := Change{Grant: &Grant{present.Accounts, want}}
	d.Contract, d.All = append(d.Contract, exact), append(d.All, exact)
}
