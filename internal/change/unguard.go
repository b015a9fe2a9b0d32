package change

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// errHoldStays is for a steward that leaves, and could not see to it that new namespaces still get their pods.
var errHoldStays = errors.New("the guard that holds the pods of new namespaces could not be removed")

// dropHoldIfLast is for a steward that will welcome no more namespaces. The hold stays only if another daemon does.
// The caller has said so in its report first, so that of two servers that leave at once, one sees the other gone.
func dropHoldIfLast(ctx context.Context, cluster Cluster, node observe.Link) error {
	servers, err := cluster.Servers(ctx)
	if err != nil {
		return fmt.Errorf("%w: %w", errHoldStays, err)
	}
	takesOver := func(server kube.Node) bool {
		report := server.Report
		return server.Name != node.Name && server.Ready && report != nil && report.Guards && report.Daemon == kube.DaemonRunning
	}
	if slices.ContainsFunc(servers, takesOver) {
		return nil
	}
	stored, err := cluster.Rules(ctx)
	if err == nil && !stored[rules.Hold].IsForeign {
		err = cluster.DeleteRule(ctx, rules.Hold, stored[rules.Hold])
	}
	if err != nil {
		return fmt.Errorf("%w: %w", errHoldStays, err)
	}
	return nil
}

// giveUpHold is dropHoldIfLast for a release that leaves the cluster's objects, or knows of none.
func (j *job) giveUpHold(ctx context.Context, node *observe.Node) error {
	mayHold := node.State.Current.Objects.Guards() && !node.BeforeFirstStart()
	switch {
	case node.Cluster == nil && mayHold:
		return fmt.Errorf("%w, so nothing was changed: %w", errHoldStays, node.ClusterErr)
	case node.Cluster == nil || node.Cluster.Rules[rules.Hold].Binding == "":
		return nil
	}
	if err := j.publish(ctx, node.Link, nil); err != nil {
		return err
	}
	return dropHoldIfLast(ctx, j.cluster, node.Link)
}

// Leave is for the removal of the package. It signs off, and leaves no hold behind that nobody would end.
func (e *Engine) Leave(ctx context.Context) error {
	signOffErr := e.SignOff(ctx, kube.DaemonRemoved)
	ctx, cancel := context.WithTimeout(ctx, signOffWithin)
	defer cancel()
	node, err := e.Observer.WithoutPolicy(ctx)
	if err != nil || !node.Live || !node.Role.HasAPIServer() || !node.HasStarted() {
		return cmp.Or(err, signOffErr)
	}
	cluster, err := e.Dial(node)
	if err == nil {
		defer cluster.Close()
		err = dropHoldIfLast(ctx, cluster, node.Link)
	}
	if err != nil && deploymentOfObjects(node.State).Objects.Guards() {
		return errors.Join(err, writeUnguardUnit(e.Observer.FS, node.Snapshot))
	}
	return signOffErr
}

// unguardUnit outlives the package, whose scripts enable it, and remove it at the next install.
const unguardUnit = "/etc/systemd/system/rke2-steward-unguard.service"

// writeUnguardUnit is for a removal during which the API server does not answer. The unit deletes the hold as soon as that is back.
// If another server still has a steward, that puts the hold back.
func writeUnguardUnit(files hostfs.FS, node *rke2.Snapshot) error {
	const unit = `# rke2-steward was removed while the API server did not answer. This unit finishes that, and then deletes itself.
[Unit]
Description=Let pods into new namespaces again
PartOf=%[1]s

[Service]
ExecStart=%[3]q --kubeconfig %[2]q delete --ignore-not-found --request-timeout=20s validatingadmissionpolicybinding,validatingadmissionpolicy %[4]s
ExecStopPost=/bin/sh -c '[ "$$EXIT_STATUS" != 0 ] || { systemctl disable %%n; rm %[5]s; }'
Restart=on-failure
RestartSec=10

[Install]
WantedBy=%[1]s
`
	kubeconfig, kubectl := node.Base.DataPath("server/cred/admin.kubeconfig"), node.Base.DataPath("bin/kubectl")
	return files.Write(unguardUnit, fmt.Appendf(nil, unit, rke2.ServerUnit, kubeconfig, kubectl, rules.Hold, unguardUnit))
}
