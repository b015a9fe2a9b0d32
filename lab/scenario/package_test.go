package scenario_test

import (
	"debug/buildinfo"
	"debug/elf"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

// onHost runs a script in a folder, as someone would who knows nothing of the make that started the tests.
func onHost(t testing.TB, dir, script string) string {
	t.Helper()
	command := exec.CommandContext(t.Context(), "sh", "-ec", "unset MAKEFLAGS MAKELEVEL GOFLAGS SOURCE_DATE_EPOCH; "+script)
	command.Dir = dir
	output, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

// origin makes a repository of the tree as it is now, uncommitted changes and all, and returns its URL.
func origin(t testing.TB) string {
	dir := t.TempDir()
	onHost(t, "../..", "tar c --exclude=./.git --exclude=./bin --exclude=./dist . | tar x --no-same-owner -C "+dir)
	onHost(t, dir, "git init -q; git add .; git -c user.name=lab -c user.email=lab@example.test -c commit.gpgsign=false commit -qm lab")
	return "file://" + dir
}

// build runs make in a new clone, and returns that.
func build(t testing.TB, url, script string) string {
	dir := t.TempDir()
	onHost(t, dir, "git clone -q "+url+" .")
	must(t, rig.Building(func() error {
		onHost(t, dir, script)
		return nil
	}))
	return dir
}

type packager struct {
	kind                   string
	install, remove, purge string
	lint                   string
}

var packagers = []packager{
	{"deb", "dpkg -i", "dpkg -r rke2-steward", "dpkg -P rke2-steward", "lintian --info --display-info --fail-on error,warning,info"},
	// This rpm does not know that the node has systemd. It has no purge, so that is as docs/guides/install.md says.
	{"rpm", "rpm -U --nodeps", "rpm -e rke2-steward", "rpm -e rke2-steward; rm -r /var/lib/rke2-steward", "rpmlint --strict --config /root/packaging/rpmlint.toml"},
}

func TestPackages(t *testing.T) {
	skipOutsideLab(t)
	url := origin(t)
	const older, newer = "make deb rpm VERSION=1.0.0; mv dist older", "make deb rpm VERSION=1.0.0+1; mv dist newer"
	clone := build(t, url, older+"; "+newer+"; make install DESTDIR=$PWD/stage; tar cf built.tar older newer stage packaging")
	other := build(t, url, "chmod -R go= .; umask 077; "+older)

	l := up(t, rig.Options{Servers: 1, NoSteward: true, Files: map[string]string{"/root/built.tar": readFile(t, clone+"/built.tar")}})
	l.setUp(func(l lab) {
		l.server(1).sh("kubectl create namespace test; tar xf /root/built.tar -C /root")
	})

	l.story("another clone, with another umask, builds the same bytes, and the binary is static", func(l lab) {
		t := l.t
		onHost(t, clone, "diff -r older "+other+"/older")
		binary, err := elf.Open(clone + "/bin/rke2-steward")
		must(t, err)
		defer binary.Close()
		equal(t, "it needs a loader", slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }), false)
	})

	l.story("the packages have the licence of every linked module, and the files that `make install` has", func(l lab) {
		t, n := l.t, l.server(1)
		licences := n.sh("dpkg-deb --extract /root/older/*.deb /root/deb; cat /root/deb/usr/share/doc/rke2-steward/THIRD-PARTY-LICENSES")
		linked, err := buildinfo.ReadFile(clone + "/bin/rke2-steward")
		must(t, err)
		for _, module := range linked.Deps {
			equal(t, "a text for "+module.Path, strings.Contains(licences, "======== "+module.Path+" "+module.Version+", "), true)
		}
		contains(t, licences, "======== Go, LICENSE", "Mozilla Public License")
		contains(t, n.sh("rpm -qp --licensefiles /root/older/*.rpm"), "/usr/share/licenses/rke2-steward/THIRD-PARTY-LICENSES")
		const names = " -type f -printf '%f\\n' | grep -v -x -e LICENSE -e copyright -e 'changelog.*' | sort -u"
		equal(t, "the .deb's files", n.sh("find /root/deb"+names), n.sh("find /root/stage"+names))
	})

	const running = "systemctl is-enabled rke2-steward; systemctl is-active rke2-steward"
	changes := 0
	// change saves a policy that restarts RKE2, and freezes the daemon in the middle of that.
	change := func(n node) {
		changes++
		n.freezeAt("proving", func() { n.save(fmt.Sprintf("%sapiServer: {args: {event-ttl: %dh}}\n", pinned, changes+1)) })
	}

	for _, p := range packagers {
		first, next := "/root/older/*."+p.kind, "/root/newer/*."+p.kind

		l.story("the ."+p.kind+" passes its linter", func(l lab) { l.server(1).sh(p.lint + " " + first) })

		l.story("the life of the ."+p.kind, func(l lab) {
			t, n := l.t, l.server(1)
			before := n.starts()
			l.step("it installs a running daemon, its manual and its completions", func() {
				n.sh(p.install + " " + first + "; " + running)
				lacks(t, n.sh("systemd-analyze verify rke2-steward.service 2>&1"), "rke2-steward") // it also looks for the man pages
				contains(t, n.sh("man 5 steward.yaml; cat /usr/share/bash-completion/completions/rke2-steward"), "restart.windows", "complete -o default")
				n.sh("rke2-steward schema | cmp - /usr/share/rke2-steward/steward.schema.json; rke2-steward check --config-dir /usr/share/doc/rke2-steward/examples")
				n.eventually("rke2-steward status")
				equal(t, "starts of RKE2", n.starts(), before)
			})

			l.step("an upgrade in the middle of a change finishes it, with no second restart", func() {
				change(n)
				n.sh(p.install + " " + next + "; " + running)
				equal(t, "the outcome", n.await("live").Last.Outcome, "live")
				contains(t, n.sh("curl -s 127.0.0.1:9847/metrics"), `build_info{version="1.0.0+1"}`)
				equal(t, "starts of RKE2", n.starts(), before+1)
			})

			l.step("a removal waits for the change that is under way, and the policy stays in force", func() {
				change(n)
				n.sh("(" + p.remove + "; echo exit $?) >/root/removal 2>&1 &")
				n.eventually("grep 'is at work' /root/removal")
				n.sh("systemctl kill -s CONT rke2-steward")
				n.eventually("grep 'exit 0' /root/removal")
				n.exits(1, "grep Warning /root/removal")
				equal(t, "the journal", n.journal(), journal{})
				equal(t, "the lock's holder", n.sh("kubectl get lease -n kube-system rke2-steward --ignore-not-found -o jsonpath='{.spec.holderIdentity}'"), "")
				n.exits(1, "pgrep -x rke2-steward")
				lacks(t, n.sh("ls /etc/systemd/system/*.wants"), "steward")
				n.enforcesPinned()
			})

			l.step("it comes back with its history, and a purge leaves nothing but what RKE2 needs", func() {
				n.sh(p.install + " " + next + "; " + running)
				equal(t, "restarts", n.restarts(), 2)
				n.sh(p.purge)
				equal(t, "what is left", n.sh("find /usr /var/lib/rke2-steward -name '*steward*' 2>/dev/null || true"), "")
				n.sh("ls /etc/rancher/rke2/steward/*/admission.yaml")
				equal(t, "starts of RKE2", n.starts(), before+2)
			})
		})
	}

	l.story("`make install` gives a daemon that takes up the block that it finds, and `make uninstall` leaves no file", func(l lab) {
		t, n := l.t, l.server(1)
		if n.sh("grep -c 'BEGIN rke2-steward' "+configPath+" || true") == "0\n" {
			// A new cluster has no block yet.
			n.sh("dpkg -i /root/newer/*.deb")
			n.needsPolicy(pinned)
			n.sh("dpkg -P rke2-steward")
		}
		n.sh("systemctl restart rke2-server")
		n.sh("cp -r /root/stage/usr/local /usr; systemctl enable --now /usr/local/lib/systemd/system/rke2-steward.service")
		equal(t, "RKE2 was restarted", n.await("live").Last.Restarted, false)
		n.enforcesPinned()
		equal(t, "what is left", onHost(t, clone, "make -s uninstall DESTDIR=$PWD/stage; find stage -type f"), "")
	})
}
