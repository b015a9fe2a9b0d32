package scenario_test

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
)

// BenchmarkRehearsal times `check` on a pending edit that is good. With --rke2-version, `check` rehearses nothing.
func BenchmarkRehearsal(b *testing.B) {
	n := benchNode(b)
	n.awaitEveryComponent()
	n.sh("systemctl stop rke2-steward") // so that no verdict is there to be used again
	measure(b, n.timeToVerdict, n.memoryOfTwin, n.latencyBesideTwin)
}

func (n node) checksWithNoDoubt() { lacks(n.t, n.sh("rke2-steward check"), "rehearsal-") }

func (n node) timeToVerdict(report *figures) {
	const rounds, targetSeconds = 10, 15
	for _, edit := range []struct{ of, text string }{
		{"the API server", "kube-apiserver-arg+: [event-ttl=2h]\n"},
		{"all six components", goodValues},
	} {
		n.write(operatorsDropIn, edit.text)
		var with, without samples
		for range rounds {
			with = append(with, secondsOf(n.checksWithNoDoubt))
			without = append(without, secondsOf(func() { n.sh("rke2-steward check --rke2-version $(rke2 --version | awk '{print $3; exit}')") }))
		}
		report.add("check of new flags for "+edit.of, with.in("s"), "with no rehearsal: "+without.in("s"), "15 s", with.percentileAtMost(50, targetSeconds))
	}
}

// memoryOfTwin adds up what the twin's processes have written to, and its scratch files. Their binaries are those of the live processes.
func (n node) memoryOfTwin(report *figures) {
	const rounds, targetMiB = 3, 450
	const kibibytes = `{
		for pid in $(systemctl show -P MainPID '*rehearsal*.service'); do
			grep -hs '^RssAnon' /proc/$pid/status
			du -sk /proc/$pid/root/tmp/ | sed 's/^/files /'
		done
		du -sk /run/rke2-steward | sed 's/^/files /'
	} 2>/dev/null | awk '{sum += $2} END {print sum + 0}'`
	var all samples
	observe := func() {
		used, err := strconv.ParseFloat(strings.TrimSpace(n.sh(kibibytes+" || true")), 64)
		must(n.t, err)
		all = append(all, used/1024)
	}
	for range rounds {
		every(250*time.Millisecond, observe, n.checksWithNoDoubt)
	}
	peak := slices.Max(all)
	report.add("the twin's memory at its peak", fmt.Sprintf("%.0f MiB", peak), "", "450 MiB", metIf(peak < targetMiB))
}

func (n node) latencyBesideTwin(report *figures) {
	const rounds = 3
	api := n.reader()
	latencyDuring := func(do func()) (took samples) {
		every(20*time.Millisecond, func() {
			took = append(took, 1000*secondsOf(func() {
				status, _, _ := api.Send(http.MethodGet, namespacePath, "")
				equal(n.t, "the live API's answer", status, http.StatusOK)
			}))
		}, do)
		return took
	}
	var beside, idle samples
	for range rounds {
		beside = append(beside, latencyDuring(n.checksWithNoDoubt)...)
		idle = append(idle, latencyDuring(func() { time.Sleep(5 * time.Second) })...)
	}
	words := func(took samples) string {
		return fmt.Sprintf("median %.1f ms, 99th percentile %.1f ms, most %.0f ms", took.median(), took.percentile(99), slices.Max(took))
	}
	report.add("a read from the live API during a rehearsal", words(beside), "idle: "+words(idle), "", noTarget)
}
