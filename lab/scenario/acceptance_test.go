package scenario_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

var (
	disposable     = flag.String("disposable", "", "this host's name, as your word that its RKE2 may be broken")
	hostPackage    = flag.String("package", "", "the steward's .deb or .rpm, for TestAcceptance to install")
	auditedChanges = flag.Int("audited-changes", 5, "across how many changes the audit log must lose nothing")
	resultsDir     = flag.String("results", "", "where TestAcceptance leaves its report and a bundle; it runs only if this is given")
)

// TestAcceptance runs the single-server stories against the RKE2 of this host. `make acceptance` starts it.
func TestAcceptance(t *testing.T) {
	if *resultsDir == "" {
		t.Skip("it changes this host, and runs only under `make acceptance`")
	}
	host, err := rig.Host()
	must(t, err)
	if !strings.EqualFold(*disposable, host.Name) {
		t.Fatalf("This restarts and breaks the RKE2 of this host, and leaves changes behind. Nothing was done.\n"+
			"If the host is a throwaway, say so with DISPOSABLE=%s", host.Name)
	}
	n := node{Node: host, t: t}
	n.mustBeFitForAcceptance()

	l := lab{t: t, steps: &[]stepResult{}}
	t.Cleanup(func() { l.leaveResults(n) })
	l.step("the package installs, and finds no policy and no error", func() {
		if strings.HasSuffix(*hostPackage, ".rpm") {
			n.sh("rpm -U --force " + *hostPackage)
		} else {
			n.sh("dpkg -i " + *hostPackage)
		}
		n.await("no-policy")
		n.awaitEveryComponent()
		contains(t, n.sh("rke2-steward check"), "0 errors, ")
	})
	n = asServer(t, host)
	n.lookout = lookoutOver(host)
	config := n.sh("cat " + configPath)
	// The CIS profile enforces restricted, and has an audit policy of its own.
	const policy = pinned + often + "waive: {weaker-than-base: a test, own-setting-replaced: a test}\n"

	l.badValuesAreRefused(n)
	// The audit policy that the CIS profile brings logs nothing, which is rightly a warning. The next restart loads this one.
	const cisAuditPolicy = "/etc/rancher/rke2/audit-policy.yaml"
	if _, err := os.Stat(cisAuditPolicy); err == nil {
		n.write(cisAuditPolicy, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata, verbs: [delete]}]\n")
	}
	l.goodValuesRun(n)
	l.mainScenario(n, policy)
	l.auditLosesNothing(n, policy)
	l.step("release gives RKE2's config back as it was", func() {
		contains(t, n.sh("rke2-steward release"), "Released.")
		equal(t, "config.yaml", n.sh("cat "+configPath), config)
	})
}

// mustBeFitForAcceptance changes nothing. It stops at a host that looks as if it were in use, whatever its owner says.
func (n node) mustBeFitForAcceptance() {
	for _, need := range []struct{ script, otherwise string }{
		{`[ "$(id -u)" = 0 ]`, "It needs root."},
		{"systemctl is-active rke2-server", "rke2-server is not running. Install and start RKE2 first."},
		{"test -d " + manifests, "RKE2 must have its default data-dir."},
		{"timeout 120 sh -c 'until test -e " + manifests + "/kube-proxy.yaml; do sleep 1; done'", "RKE2 must run kube-proxy."},
		{"test -f " + configPath, "It needs " + configPath + ", which may be empty."},
		{`[ "$(kubectl get nodes -o name | wc -l)" = 1 ]`, "The cluster must have just this one node."},
		{"! test -e " + policyPath, "This host has a policy already. Use a new one."},
	} {
		if _, err := n.Sh(n.t.Context(), need.script); err != nil {
			n.t.Fatal(need.otherwise, " Nothing was done.")
		}
	}
}

// stepResult is how one step of a story went.
type stepResult struct {
	name string
	took time.Duration
	held bool
}

func (l lab) leaveResults(n node) {
	// The test's own context has ended by now.
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	must(l.t, os.MkdirAll(*resultsDir, 0o755))
	bundle, err := filepath.Abs(filepath.Join(*resultsDir, "bundle.tar.gz"))
	must(l.t, err)
	if _, err := n.Sh(ctx, fmt.Sprintf("rm -f '%[1]s'; rke2-steward bundle --file '%[1]s'", bundle)); err != nil {
		l.t.Errorf("no bundle was made: %v", err)
	}
	host, _ := n.Sh(ctx, `rke2 --version | head -1; rke2-steward version || true; . /etc/os-release; echo "$PRETTY_NAME, Linux $(uname -rm)"
		echo "SELinux: $(getenforce 2>/dev/null || echo none)"; grep -rhs '^profile:' `+configPath+`* || echo 'profile: none'`)

	var report strings.Builder
	fmt.Fprintf(&report, "%s\n", host)
	for _, step := range *l.steps {
		result := map[bool]string{true: "held", false: "FAILED"}[step.held]
		fmt.Fprintf(&report, "%-6s %4.0f s  %s\n", result, step.took.Seconds(), step.name)
	}
	if l.t.Failed() {
		report.WriteString("\nFAILED. No step is run after one that fails.\n")
	} else {
		report.WriteString("\nPASSED\n")
	}
	must(l.t, os.WriteFile(filepath.Join(*resultsDir, "report.txt"), []byte(report.String()), 0o644))
	l.t.Logf("%s has this report, and a bundle:\n%s", *resultsDir, &report)
}

// TestAcceptanceInsideALabNode gives a lab node this very test program, and has it take itself for the host.
func TestAcceptanceInsideALabNode(t *testing.T) {
	self, err := os.Executable()
	must(t, err)
	l := up(t, rig.Options{Servers: 1, Config: "profile: cis\n"})
	n := l.server(1)
	n.sh("dpkg -P rke2-steward")
	n.write("/root/acceptance", readFile(t, self))
	n.sh("chmod +x /root/acceptance")
	const command = "/root/acceptance -test.v -test.run '^TestAcceptance$' -package " + rig.PackagePath + " -results /root/results"

	l.step("without the word that this host is disposable, it does nothing", func() {
		for _, word := range []string{"", " -disposable yes"} {
			contains(t, n.exits(1, command+word), "Nothing was done", "DISPOSABLE=server-1")
		}
		n.exits(1, "test -e /usr/bin/rke2-steward -o -e /root/results")
	})
	l.step("with that word, the stories hold, and leave a report and a bundle", func() {
		// TestNoAuditEventIsLost has the other changes.
		n.sh(command + " -disposable server-1 -audited-changes 1")
		contains(t, n.sh("cat /root/results/report.txt; tar tf /root/results/bundle.tar.gz"),
			"rke2 version v1.", "profile: cis", "a fatal change is rolled back", "\nPASSED\n", "history.json")
	})
	l.step("a host that has a policy is refused", func() {
		contains(t, n.exits(1, command+" -disposable server-1"), "has a policy already")
	})
}
