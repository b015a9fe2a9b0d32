package scenario_test

import (
	"maps"
	"strings"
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

// The packages that a test may ask for, by their paths on a node.
const firstPackage, secondPackage, todaysPackage = "/root/first.deb", "/root/second.deb", "/root/today.deb"

// builtPackages has the content of each package. The first test that needs a package builds it.
var builtPackages = map[string]string{}

// packages returns files for a node. Call it before up, so that no node idles during the build.
func packages(t testing.TB, paths ...string) map[string]string {
	skipOutsideLab(t)
	files := map[string]string{}
	for _, path := range paths {
		if builtPackages[path] == "" {
			builtPackages[path] = buildPackage(t, path)
		}
		files[path] = builtPackages[path]
	}
	return files
}

func buildPackage(t testing.TB, path string) string {
	switch path {
	case firstPackage:
		return packageOf(t, firstRelease, "0.1.0")
	case secondPackage:
		return packageOf(t, secondRelease, "0.2.0")
	}
	return readFile(t, build(t, origin(t), "make deb VERSION=1.0.0 DEB=today.deb")+"/today.deb")
}

// needsToday upgrades the node to this tree's package, unless it has that already.
func (n node) needsToday() {
	n.t.Helper()
	if n.installedVersion() != "1.0.0" {
		n.sh("dpkg -i " + todaysPackage)
		n.awaitDaemonLive()
	}
}

// needsSecondRelease takes the node back to that package, unless it has that already. An earlier release opens no later state.
func (n node) needsSecondRelease() {
	n.t.Helper()
	if n.installedVersion() != "0.2.0" {
		n.sh("dpkg -P rke2-steward; dpkg -i " + secondPackage)
		n.awaitDaemonLive()
	}
}

func (n node) installedVersion() string {
	version, _, _ := strings.Cut(n.sh("dpkg-query --show --showformat '${Version}' rke2-steward"), "-")
	return version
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

func TestClusterUpgrade(t *testing.T) {
	l := up(t, rig.Options{Servers: 3, NoSteward: true, Files: packages(t, secondPackage, todaysPackage)})
	l.setUp(func(l lab) {
		all := l.servers(3)
		all[0].sh("kubectl create namespace test")
		for _, n := range all {
			n.sh("dpkg -i " + secondPackage)
		}
		all.save("podNodeSelector: {default: env=general}\nnamespaces:\n  test: {nodeSelector: env=a, allowedSelectors: env=a}\n")
		all.awaitLive()
	})
	l.story("three live servers upgrade from the second release with no restart", upgradeRestartsNothing)
	l.story("a daemon of the second release takes part in a rollout", rolloutOverBothReleases)
	l.story("an upgrade finishes the second release's change, and frees its lock", upgradeInMidChange)
}

func upgradeRestartsNothing(l lab) {
	t, all := l.t, l.servers(3)
	// The API server's process shows a restart of the pod, which need not come from a restart of RKE2.
	running := func(n node) string {
		return n.invocation() + n.sh("pgrep -x kube-apiserver; find /etc/rancher -type f | sort | xargs sha256sum")
	}
	var before []string
	for _, n := range all {
		before = append(before, running(n))
	}
	all.watch(t, func() {
		for _, n := range all {
			n.needsToday()
		}
		all[0].sh("rke2-steward status --cluster --wait")
	})
	equal(t, "the rules after the upgrade", all[0].sh(ourRules+" 2>/dev/null"), "")
	contains(t, all[0].sh("rke2-steward status; rke2-steward apply --verbose; rke2-steward status --cluster --wait"), "guards-pending", holdRule+": create")
	for i, n := range all {
		contains(t, n.sh("curl -s 127.0.0.1:9847/metrics; rke2-steward apply"), `build_info{version="1.0.0"}`, "Nothing was changed")
		n.sh("rke2-steward status --verify")
		n.gives("test", `{"env":"a"}`)
		n.gives("default", `{"env":"general"}`)
		equal(t, "the state of "+n.Name, n.status().State, "live")
		equal(t, "RKE2's invocation, the API server and the files of "+n.Name, running(n), before[i])
		equal(t, "restarts in the history", n.restarts(), 1)
	}
}

// mixedServers returns two servers with this tree's package, and a third with the second release's.
func (l lab) mixedServers() servers {
	all := l.servers(3)
	all[0].needsToday()
	all[1].needsToday()
	all[2].needsSecondRelease()
	return all
}

// rolloutOverBothReleases removes the default, and moves a namespace under its whitelist. That takes two turns of each server.
func rolloutOverBothReleases(l lab) {
	const policy = "namespaces:\n  test: {nodeSelector: env=b, allowedSelectors: env=b}\n"
	t, all := l.t, l.mixedServers()
	upgraded, old := all[:2], all[2]
	accepted := upgraded.accepting(policy)
	all.watch(t, func() {
		old.save(policy) // The second release does not know the key accept.
		upgraded.save(accepted)
		all.awaitLive()
		all[0].sh("rke2-steward status --cluster --wait")
	})
	for _, n := range all {
		n.gives("test", `{"env":"b"}`)
		n.gives("default", "")
		contains(t, n.sh("rke2-steward explain podNodeSelector"), "env=b")
		equal(t, "the live nodes that "+n.Name+" shows", strings.Count(n.sh("rke2-steward status --cluster"), " live "), 3)
	}
	lacks(t, all[0].sh("kubectl get namespace kube-system -o yaml"), "node-selector")
}

func upgradeInMidChange(l lab) {
	t, all := l.t, l.mixedServers()
	old := all[2]
	policy, restarts, starts := old.sh("cat "+policyPath), old.restarts(), old.starts()
	old.freezeAt("proving", func() { old.save(policy + "admission: {enable: AlwaysPullImages}\n") })
	contains(t, all[0].sh("rke2-steward status --cluster"), "server-3 has held the lock")

	old.sh("dpkg -i " + todaysPackage)
	equal(t, "the outcome", old.await("live").Last.Outcome, "live")
	equal(t, "restarts in the history", old.restarts(), restarts+1)
	equal(t, "starts of RKE2", old.starts(), starts+1)
	contains(t, old.sh("pgrep -ax kube-apiserver"), "AlwaysPullImages")
	all[0].eventually("rke2-steward status --cluster | grep 'The lock is free'")
}

func TestUpgradeAndUninstall(t *testing.T) {
	files := packages(t, firstPackage, todaysPackage)
	maps.Copy(files, hookFiles)
	files["/root/rke2-uninstall.sh"] = uninstallScript
	files["/etc/hooks/password"] = "planted-password"
	l := up(t, rig.Options{Servers: 1, NoSteward: true, Files: files})
	l.setUp(func(l lab) {
		const login = "registries: {configs: {registry.example.test: {auth: {username: u, password_file: /etc/hooks/password}}}}\n"
		n := l.server(1)
		n.sh("kubectl create namespace test; dpkg -i " + firstPackage)
		n.save(withKubeconfig + login)
		n.await("live")
		n.awaitDaemonLive()
	})

	l.story("an upgrade from the first release restarts nothing, and changes no byte", func(l lab) {
		t, n := l.t, l.server(1)
		const everything = "find /etc/rancher -type f | sort | xargs sha256sum"
		before, invocation := n.sh(everything), n.invocation()
		n.needsToday()
		contains(t, n.sh("rke2-steward version; rke2-steward apply --verbose; rke2-steward apply"), "1.0.0", holdRule+": create", "Nothing was changed")
		n.eventuallyLacks("rke2-steward check --strict >/dev/null; rke2-steward status", "warning")
		equal(t, "the files", n.sh(everything), before)
		equal(t, "RKE2's invocation", n.invocation(), invocation)
	})
	l.story("RKE2 is uninstalled", func(l lab) {
		t, n := l.t, l.server(1)
		n.needsToday()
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
	})
}
