package change

import (
	"fmt"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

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
