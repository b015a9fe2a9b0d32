package rig

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// PackagePath is where a node has the steward's .deb.
const PackagePath = "/root/rke2-steward.deb"

// These files beside a node's disk tell later commands how it was made.
const (
	addressFile  = "address"
	cgroupV2File = "cgroup-v2"
)

// rke2Unit has the settings of the unit that RKE2 ships. Its children die with the stand-in.
const rke2Unit = `[Unit]
Description=Stand-in for RKE2 (%[1]s)
Requires=lab-kernel.service
After=lab-kernel.service

[Service]
Type=notify
EnvironmentFile=-/etc/default/%%N
EnvironmentFile=-/etc/sysconfig/%%N
EnvironmentFile=-/usr/local/lib/systemd/system/%%N.env
KillMode=process
Delegate=yes
TasksMax=infinity
TimeoutStartSec=0
Restart=always
RestartSec=5s
ExecStart=/usr/local/bin/rke2 %[1]s

[Install]
WantedBy=multi-user.target
`

// rootlessRunc keeps runc away from the cgroup controllers, which a node lacks. containerd 2 has no setting
// for that, so the script takes the limits out of a container's spec.
const rootlessRunc = `#!/bin/sh
previous=
for arg; do
	[ "$previous" != --bundle ] || sed -Ei 's/"(cpu|memory|unified)":\{[^}]*\}/"\1":{}/g' "$arg/config.json"
	previous=$arg
done
exec runc --rootless=true "$@"
`

// kernelUnit shows the node the kernel settings that it expects, and leaves the host's alone.
func kernelUnit() string {
	var unit strings.Builder
	unit.WriteString("[Unit]\nDefaultDependencies=no\n[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/ln -sf /dev/null /dev/kmsg\n")
	for name, value := range standin.Sysctls {
		fmt.Fprintf(&unit, "ExecStart=/bin/sh -ec 'echo %s >/run/%[2]s; mount --bind /run/%[2]s /proc/sys/%s'\n", value, filepath.Base(name), name)
	}
	return unit.String()
}

// stewardDropIn shows the same settings inside the steward's sandbox, which has a /proc of its own.
func stewardDropIn() string {
	dropIn := "[Unit]\nRequires=lab-kernel.service\nAfter=lab-kernel.service\n[Service]\n"
	dropIn += "TimeoutStopSec=90s\n" // systemd's own default, which the lab shortens for all else
	for name := range standin.Sysctls {
		dropIn += fmt.Sprintf("BindReadOnlyPaths=/run/%s:/proc/sys/%s\n", filepath.Base(name), name)
	}
	return dropIn
}

func diskFiles(self member, members []member, options Options) map[string]string {
	hosts := "127.0.0.1 localhost\n::1 localhost\n"
	for _, member := range members {
		hosts += member.address + " " + member.name + "\n"
	}
	config := "# Written by the lab, as an operator would.\ntoken: lab-join-token\n"
	if self != members[0] {
		config += "server: https://" + net.JoinHostPort(members[0].address, "9345") + "\n"
	}
	files := map[string]string{
		"/etc/hostname":    self.name + "\n",
		"/etc/hosts":       hosts,
		"/etc/resolv.conf": "",
		"/etc/cni/net.d/10-lab.conflist": `{"cniVersion": "0.4.0", "name": "lab", "plugins": [` +
			`{"type": "bridge", "ipam": {"type": "host-local", "subnet": "198.51.100.0/24"}}]}`,
		"/etc/rancher/rke2/config.yaml":                       config + options.Config + options.ConfigOf[self.name],
		"/etc/systemd/system.conf.d/lab.conf":                 "[Manager]\nDefaultTimeoutStopSec=5s\n",
		"/etc/systemd/system/lab-kernel.service":              kernelUnit(),
		"/etc/systemd/system/rke2-steward.service.d/lab.conf": stewardDropIn(),
		"/usr/local/lib/systemd/system/rke2-server.service":   fmt.Sprintf(rke2Unit, "server"),
		"/usr/local/lib/systemd/system/rke2-agent.service":    fmt.Sprintf(rke2Unit, "agent"),
		"/usr/local/bin/runc-rootless":                        rootlessRunc,
		"/usr/local/bin/kubectl":                              "#!/bin/sh\n" + strings.Join(standin.FrugalEnv, " ") + " exec " + standin.BundleDir + "/bin/kubectl \"$@\"\n",
	}
	if options.QuickPoll {
		files[standin.QuickPollFile] = ""
	}
	maps.Copy(files, options.Files)
	return files
}

// create lays out the node's disk, boots it, starts RKE2 and installs the steward.
func (n Node) create(ctx context.Context, self member, members []member, parts parts, options Options) error {
	var errs []error
	for _, dir := range []string{"disk/root", "work", "root"} {
		errs = append(errs, os.MkdirAll(n.dir(dir), 0o755))
	}
	for path, content := range diskFiles(self, members, options) {
		mode := os.FileMode(0o644)
		if strings.HasPrefix(content, "#!") {
			mode = 0o755
		}
		errs = append(errs, os.MkdirAll(filepath.Dir(n.dir("disk", path)), 0o755), os.WriteFile(n.dir("disk", path), []byte(content), mode))
	}
	errs = append(errs,
		os.WriteFile(n.dir(addressFile), []byte(self.address), 0o644),
		os.Symlink(parts.base, n.dir("base")),
		os.Symlink(parts.bundle, n.dir("bundle")),
		shareStore(ctx, parts.bundle, n.dir("containerd")),
		run(ctx, "cp", parts.standIn, n.dir("disk/usr/local/bin/rke2")),
	)
	// From 1.35 the kubelet refuses to start on cgroup v1.
	if options.CgroupV2 || isBuilt(options.Kubernetes) {
		errs = append(errs, os.WriteFile(n.dir(cgroupV2File), nil, 0o644))
	}
	if parts.deb != "" {
		errs = append(errs, run(ctx, "cp", parts.deb, n.dir("disk", PackagePath)))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	if err := n.Boot(ctx); err != nil {
		return err
	}
	if _, err := n.Sh(ctx, "systemctl enable rke2-"+self.role); err != nil {
		return err
	}
	if !slices.Contains(options.Unstarted, n.Name) {
		if _, err := n.Sh(ctx, "systemctl start --no-block rke2-"+self.role); err != nil {
			return err
		}
		if err := n.AwaitJoined(ctx); err != nil {
			return err
		}
	}
	if options.NoSteward {
		return nil
	}
	_, err := n.Sh(ctx, "dpkg -i "+PackagePath)
	return err
}
