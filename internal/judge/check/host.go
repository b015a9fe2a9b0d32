package check

import (
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

var cisSysctls = map[string]string{"vm.overcommit_memory": "1", "vm.panic_on_oom": "0", "kernel.panic": "10", "kernel.panic_on_oops": "1"}

// host finds what a profile asks of the host. RKE2 looks at every start, so drift breaks an unrelated
// restart. A tree that lacks /proc or /etc/passwd tells nothing about them.
func (c *checker) host() {
	profile, files := c.config.Value(rke2.KeyProfile), c.Node.Files
	if (c.config.CIS() || profile.Text == "etcd") && c.Node.Role != rke2.Worker {
		// A user from a directory service is in neither file, but RKE2 has then made it the owner of etcd's data.
		elsewhere := files.Stat(c.config.DataPath("server/db/etcd")).UID != files.Stat(c.config.DataPath("")).UID &&
			files.Exists(c.config.DataPath("server/db/etcd"))
		for what, path := range map[string]string{"user": "/etc/passwd", "group": "/etc/group"} {
			if file := files.Read(path); file.Err == nil && !elsewhere && !strings.Contains("\n"+string(file.Data), "\netcd:") {
				c.found.Add(finding.HostPrerequisite.At(profile.Place, "profile %s needs an etcd %s, and %s has none", profile.Text, what, path).
					So(rke2Exits).Do("useradd -r -M -U -s /sbin/nologin etcd"))
			}
		}
	}
	if !c.config.CIS() {
		return
	}
	for name, want := range cisSysctls {
		if file := files.Read("/proc/sys/" + strings.Replace(name, ".", "/", 1)); file.Err == nil && strings.TrimSpace(string(file.Data)) != want {
			c.found.Add(finding.HostPrerequisite.At(profile.Place, "profile %s needs %s=%s, and it is %s", profile.Text, name, want, strings.TrimSpace(string(file.Data))).
				So(rke2Exits).Do("copy RKE2's rke2-cis-sysctl.conf into /etc/sysctl.d, and restart systemd-sysctl"))
		}
	}
	if protect := c.config.Value("protect-kernel-defaults"); protect.Text != "" && !c.config.On("protect-kernel-defaults") {
		c.found.Add(finding.HostPrerequisite.At(protect.Place, "profile %s does not allow protect-kernel-defaults: false", profile.Text).
			So(rke2Exits).Do("remove the line"))
	}
}

func (c *checker) profile() {
	profile, accepted := c.config.Value(rke2.KeyProfile), c.Node.Version.Profiles()
	if profile.Text != "" && !slices.Contains(accepted, profile.Text) {
		c.found.Add(finding.ProfileInvalid.At(profile.Place, "profile %q is not one that RKE2 %s accepts", profile.Text, c.Node.Version).
			So(rke2Exits).Do("write %s", strings.Join(accepted, " or ")))
	}
}
