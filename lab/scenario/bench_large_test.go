package scenario_test

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	largeChanges = 13
	largeTarget  = 150 // MiB
)

// largePolicy has a selector and a whitelist for each of many namespaces. Each round changes every whitelist, and so needs a restart.
func largePolicy(namespaces, round int) string {
	var text strings.Builder
	text.WriteString("restart: {maxPerHour: 100}\nnamespaces:\n")
	for i := range namespaces {
		fmt.Fprintf(&text, "  team-%05d: {nodeSelector: p=a, allowedSelectors: 'p=a,round=%02d', podSecurity: baseline}\n", i, round)
	}
	return text.String()
}

// forgetOwnPeak makes this process as small as it can be, and has Linux take that for its peak. A program that it starts
// inherits the peak, and would otherwise be charged with the memory of the benchmarks that ran before.
func forgetOwnPeak(b *testing.B) {
	const resetPeak = "5"
	debug.FreeOSMemory()
	must(b, os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
}

// peakOfChanges applies one policy after another to a tree, and rolls the last back. It returns the largest resident size, in MiB.
func peakOfChanges(b *testing.B, namespaces int) (peak float64, stateBytes int) {
	root := testtree.Dir(b, testtree.Files{"config.yaml": "token: secret\n"})
	run := func(args ...string) {
		forgetOwnPeak(b)
		command := exec.Command(builtBinary, append(args, "--root", root, "--rke2-version", "v1.34.3+rke2r1")...)
		if output, err := command.CombinedOutput(); err != nil {
			b.Fatalf("%v\n%.2000s", err, output)
		}
		peak = max(peak, float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024)
	}
	var before, config string
	for round := range largeChanges {
		must(b, testtree.Write(root, testtree.Files{"steward.yaml": largePolicy(namespaces, round)}))
		run("apply")
		before, config = config, readFile(b, root+configPath)
	}
	run("rollback")
	equal(b, "config.yaml after the rollback", readFile(b, root+configPath), before)
	return peak, len(readFile(b, root+"/var/lib/rke2-steward/state.json"))
}

// BenchmarkLargePolicyInTree needs no lab, only `make build`. Its baseline is a policy of ten namespaces.
func BenchmarkLargePolicyInTree(b *testing.B) {
	measure(b, func(report *figures) {
		small, smallState := peakOfChanges(b, 10)
		large, largeState := peakOfChanges(b, 10_000)
		report.add("peak of a command, 10,000 namespaces", fmt.Sprintf("%.0f MiB", large), fmt.Sprintf("10 namespaces: %.0f MiB", small), "150 MiB", metIf(large < largeTarget))
		report.add("state.json after that", fmt.Sprintf("%d KiB", largeState>>10), fmt.Sprintf("10 namespaces: %d KiB", smallState>>10), "", noTarget)
	})
}

// BenchmarkLargePolicyLive has the daemon make the changes, on a cluster in which a hundred of the namespaces exist.
func BenchmarkLargePolicyLive(b *testing.B) {
	n := up(b, rig.Options{Servers: 1}).server(1)
	for i := range 100 {
		_, _, err := n.api.Send(http.MethodPost, "/api/v1/namespaces", fmt.Sprintf(`{"metadata":{"name":"team-%05d"}}`, i))
		must(b, err)
	}
	measure(b, func(report *figures) {
		n.await("no-policy")
		baseline := n.peakOfDaemon()
		for round := range largeChanges {
			n.write("/root/large.yaml", largePolicy(10_000, round))
			n.sh("cp /root/large.yaml " + policyPath)
			n.eventually(fmt.Sprintf(`[ "$(grep -c '"restarted": true' /var/lib/rke2-steward/state.json)" = %d ]`, round+1))
		}
		n.await("live")
		history := n.history()
		n.sh("rke2-steward rollback")
		equal(b, "what runs after the rollback", n.await("held").Running, history[len(history)-2].Revision)
		equal(b, "the daemon's restarts", n.sh("systemctl show -p NRestarts --value rke2-steward"), "0\n")
		report.add("peak of the daemon, 10,000 namespaces", fmt.Sprintf("%.0f MiB", n.peakOfDaemon()), fmt.Sprintf("no policy: %.0f MiB", baseline), "150 MiB", metIf(n.peakOfDaemon() < largeTarget))
	})
}

// peakOfDaemon is the largest resident size that it has had, in MiB.
func (n node) peakOfDaemon() float64 {
	kibibytes, err := strconv.ParseFloat(strings.Fields(n.sh("grep VmHWM /proc/$(systemctl show -p MainPID --value rke2-steward)/status"))[1], 64)
	must(n.t, err)
	return kibibytes / 1024
}
