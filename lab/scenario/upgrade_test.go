package scenario_test

import (
	"maps"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// These are the commits whose renderings and stored formats must go on working.
const firstRelease, secondRelease = "7bd9a57", "8620798"

// uninstallScript removes what rke2-uninstall.sh does, in its order.
const uninstallScript = `#!/bin/sh
systemctl stop rke2-server
pkill -KILL -f containerd-shim; pkill -KILL -x 'kube-.*|etcd'
rm -rf /var/lib/rancher/rke2/agent/pod-manifests
systemctl disable rke2-server
$REMOVE_PACKAGES
rm /usr/local/lib/systemd/system/rke2-server.service /usr/local/lib/systemd/system/rke2-agent.service /usr/local/bin/rke2
rm -rf /etc/rancher/rke2
rm -d /etc/rancher
rm -rf /var/lib/rancher/rke2
`

// bothPackages are the first release's .deb and this tree's, as files for a node. The first test that needs them builds them.
var bothPackages map[string]string

// withBothPackages adds them to a node's files. Call it before up, so that no node idles during the build.
func withBothPackages(t testing.TB, files map[string]string) map[string]string {
	skipOutsideLab(t)
	if bothPackages == nil {
		bothPackages = map[string]string{
			"/root/released.deb": packageOf(t, firstRelease, "0.1.0"),
			"/root/today.deb":    readFile(t, build(t, origin(t), "make deb VERSION=1.0.0 DEB=today.deb")+"/today.deb"),
		}
	}
	all := maps.Clone(bothPackages)
	maps.Copy(all, files)
	return all
}

// packageOf builds the .deb of an earlier commit.
func packageOf(t testing.TB, commit, version string) string {
	skipOutsideLab(t)
	dir := t.TempDir()
	onHost(t, "../..", "git archive "+commit+" >"+dir+"/source.tar")
	must(t, rig.Building(func() error {
		onHost(t, dir, "tar xf source.tar; make deb VERSION="+version+" DEB=released.deb")
		return nil
	}))
	return readFile(t, dir+"/released.deb")
}

func TestUpgradeAndUninstall(t *testing.T) {
	files := maps.Clone(hookFiles)
	files["/root/rke2-uninstall.sh"] = uninstallScript
	files["/etc/hooks/password"] = "planted-password"
	l := up(t, rig.Options{Servers: 1, NoSteward: true, Files: withBothPackages(t, files)})
	n := l.server(1)
	n.sh("kubectl create namespace test")

	const login = "registries: {configs: {registry.example.test: {auth: {username: u, password_file: /etc/hooks/password}}}}\n"
	const earlier, later = withKubeconfig + login, withKubeconfig + login + "podNodeSelector: {default: env=general}\n"
	n.sh("dpkg -i /root/released.deb")
	n.save(pinned + "admission:\n  configure:\n    MutatingAdmissionWebhook: {kubeConfigFile: /etc/hooks/kubeconfig}\n")
	first := n.await("live").Revision
	firstConfig := n.sh("cat " + configPath)
	n.save(earlier)
	n.await("live")
	// The daemon deletes the credentials of the revision before only after the change.
	n.eventually(`[ "$(ls /etc/rancher/rke2/steward/` + first + `)" = admission.yaml ]`)

	l.step("an upgrade of the package restarts nothing, and changes no byte", func() {
		const everything = "find /etc/rancher -type f | sort | xargs sha256sum"
		before, invocation := n.sh(everything), n.invocation()
		n.sh("dpkg -i /root/today.deb")
		n.awaitDaemonLive()
		contains(t, n.sh("rke2-steward version; rke2-steward apply"), "1.0.0", "Nothing was changed")
		n.eventuallyLacks("rke2-steward check --strict >/dev/null; rke2-steward status", "warning")
		equal(t, "the files", n.sh(everything), before)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.step("the next real change brings the new rendering", func() {
		n.save(later)
		n.await("live")
		contains(t, n.sh("cat "+configPath), "/mounted:ro", "enable-admission-plugins-=")
		contains(t, n.sh("pgrep -ax kube-apiserver | grep -o -e '--enable-admission-plugins=[^ ]*' | head -1"), "PodNodeSelector")
	})
	l.step("a revision of the old package, whose credentials were deleted, rolls back to the same bytes", func() {
		n.sh("rke2-steward rollback " + first)
		equal(t, "the revision", n.await("held").Running, first)
		equal(t, "config.yaml", n.sh("cat "+configPath), firstConfig)
		n.saveAccepted(earlier)
		n.await("live")
	})
	l.step("after RKE2's uninstall script, nothing is written back and no password is kept", func() {
		const secrets = "grep -r -e planted- -e cGxhbnRlZC -e BsYW50ZWQt -e wbGFudGVkL /var/lib/rke2-steward" // also in base64
		n.sh(secrets)
		n.sh("/root/rke2-uninstall.sh")
		n.eventually("journalctl -u rke2-steward | grep 'RKE2 was uninstalled'")
		n.eventually("status=0; " + secrets + " || status=$?; [ $status = 1 ]")
		n.sh("systemctl restart rke2-steward")
		contains(t, n.sh("rke2-steward apply; rke2-steward status"), "RKE2 was uninstalled")
		equal(t, "what is in /etc/rancher", n.sh("find /etc/rancher -mindepth 1"), "")
	})
	l.step("where the script removes the package too, the package takes its memory with it", func() {
		contains(t, n.sh("REMOVE_PACKAGES='dpkg -r rke2-steward' /root/rke2-uninstall.sh || true"), "RKE2 is being uninstalled")
		n.exits(2, "ls /var/lib/rke2-steward/state.json")
	})
}
