package change

import (
	"context"
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/finding"
	"github.com/rke2-steward/rke2-steward/internal/observe"
	"github.com/rke2-steward/rke2-steward/internal/store"
)

// noteInstallation remembers that RKE2 is installed, and forgets all about an installation that is gone.
// It reports whether it has changed the stored state.
func (e *Engine) noteInstallation(node *observe.Node) (noted bool, err error) {
	switch {
	case node.Wiped:
		e.unsaved = nil
		if err := e.store().DeleteSaved(); err != nil {
			return false, err
		}
		e.say(Step{Name: "forget", Detail: "RKE2 was uninstalled; the steward deletes its revisions, credentials and copies of RKE2's config", Trouble: true})
		return true, e.store().Save(node.State)
	case node.Staging() && node.Live && node.Installed() && node.State.Managed() && !node.State.RKE2Seen:
		node.State.RKE2Seen = true
		return true, e.store().Save(node.State)
	}
	return false, nil
}

// withoutRKE2 is the whole of a pass over a node from which RKE2 is being uninstalled.
func (e *Engine) withoutRKE2(ctx context.Context, node *observe.Node, request Request) (*Status, error) {
	if !request.Unattended() {
		return nil, fmt.Errorf("%s is no longer installed, so nothing was changed; install RKE2 again first", node.Unit.Name)
	}
	return e.assess(ctx, node, request).Status, nil
}

// uninstallation says what has become of a node without RKE2. It reports false for any other node.
func uninstallation(node *observe.Node) (found finding.Finding, uninstalled bool) {
	switch {
	case node.Uninstalling():
		return finding.RKE2Uninstalled.At(finding.Place{}, "%s is no longer installed", node.Unit.Name).
			So("The steward writes nothing. It forgets its revisions and credentials once RKE2's config folder is gone too.").
			Do("install RKE2 again, or purge the steward"), true
	case node.State.Uninstalled() && node.Policy == nil && !node.Up():
		return finding.RKE2Uninstalled.At(finding.Place{}, "RKE2 was uninstalled, and its config is gone").
			So("The steward writes nothing back, and keeps only its history in %s.", store.Dir).
			Do("purge the steward; or install RKE2 again, and run `systemctl reenable rke2-steward; systemctl restart rke2-steward`"), true
	}
	return finding.Finding{}, false
}
