package status

import (
	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

// WhatIsMissing describes a node whose installation of RKE2 is observe.Missing.
func WhatIsMissing(node *rke2.Snapshot) string {
	if node.Unit.Installed {
		return "RKE2's config and data are missing"
	}
	return node.Unit.Name + " is no longer installed"
}

// uninstallation says what has become of a node without RKE2. It reports false for any other node.
func uninstallation(node *observe.Node) (found finding.Finding, uninstalled bool) {
	if node.Installation == observe.Missing {
		return finding.RKE2Uninstalled.At(finding.Place{}, "%s", WhatIsMissing(node.Snapshot)).
			So("The steward writes nothing. It keeps its revisions and credentials until RKE2's unit and config folder are both gone.").
			Do("bring RKE2 back, or purge the steward"), true
	}
	isBack := node.Unit.Installed || node.HasPolicyFile() || len(node.Base.Sources) > 0
	if !node.State.Uninstalled() || isBack {
		return finding.Finding{}, false
	}
	effect := "The steward writes nothing back, and keeps only its history in " + store.Dir + "."
	if node.Installation == observe.Gone {
		effect = "The steward writes nothing back. Its daemon, or `rke2-steward apply`, will delete the credentials that it still has."
	}
	return finding.RKE2Uninstalled.At(finding.Place{}, "RKE2 was uninstalled, and its config is gone").So("%s", effect).
		Do("purge the steward; or install RKE2 again, and run `systemctl reenable rke2-steward; systemctl restart rke2-steward`"), true
}
