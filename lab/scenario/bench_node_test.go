package scenario_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/lab/internal/rig"
)

const (
	byHand    = configPath + ".d/by-hand.yaml"
	unlimited = pinned + "restart: {maxPerHour: 1000}\n"
)

// The baseline of these is an edit of RKE2's config and `systemctl restart rke2-server`, with no daemon running.

func BenchmarkBadChange(b *testing.B) {
	n := benchNode(b)
	measure(b, n.crashingCases)
}

func BenchmarkGoodChange(b *testing.B) {
	n := up(b, rig.Options{Servers: 1, Kubernetes: *benchRelease, Config: "audit-policy-file: /etc/audit-policy.yaml\n", Files: map[string]string{
		"/etc/audit-policy.yaml": "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules: [{level: Metadata}]\n",
	}}).server(1)
	n.sh("kubectl create namespace test")
	n.await("no-policy")
	measure(b, n.goodChanges)
}

func BenchmarkDaemon(b *testing.B) {
	n := benchNode(b)
	measure(b, n.crashToRollback, n.idleDaemon, n.saveToFinding)
}

// compare adds two rows: the samples, and the ratio of their means with two standard errors.
func (f *figures) compare(figure string, measured, baseline samples, target float64) {
	ratio, margin := measured.against(baseline)
	f.add(figure, measured.in("s"), baseline.in("s"), "", noTarget)
	f.add("  its mean", fmt.Sprintf("%.1f s, %.2f ± %.2f times", measured.mean(), ratio, margin), fmt.Sprintf("%.1f s", baseline.mean()),
		fmt.Sprint(target, " times"), atMost(target, ratio-margin, ratio+margin))
}

func benchNode(b *testing.B) node {
	n := up(b, rig.Options{Servers: 1}).server(1)
	n.sh("kubectl create namespace test")
	n.await("no-policy")
	return n
}

// outage is what a client met during a change.
type outage struct {
	seconds   float64
	forbidden int // requests that were refused although the user has the right
}

// outageDuring asks every 20 ms while do runs, as a user outside system:masters, on a new connection each time.
// The API counts as down while that gives an error, a wrong 403, or no answer for over a second.
func (n node) outageDuring(do func()) outage {
	const tooLate = time.Second // a request may hang through a whole restart, and then succeed
	api := n.reader().Unkept()
	var met outage
	last := time.Now()
	every(20*time.Millisecond, func() {
		status, _, _ := api.Send(http.MethodGet, namespacePath, "")
		if status != http.StatusOK || time.Since(last) > tooLate {
			met.seconds += time.Since(last).Seconds()
		}
		if status == http.StatusForbidden {
			met.forbidden++
		}
		last = time.Now()
	}, do)
	return met
}

func (n node) downtime(do func()) float64 { return n.outageDuring(do).seconds }

// awaitFlag waits until the API server that answers has a flag. It looks seldom, to leave the machine to the restart.
func (n node) awaitFlag(flag string) {
	must(n.t, rig.Every(n.t.Context(), time.Second, patience, func() error {
		_, err := n.Sh(n.t.Context(), `[ "$(pgrep -cx kube-apiserver)" = 1 ]; pgrep -ax kube-apiserver | grep -e --`+flag)
		return errors.Join(err, n.api.Get("/readyz"))
	}))
}

// way is one way of changing a flag of the API server, with what each round of it cost.
type way struct {
	name      string
	change    func(flag string)
	downtime  samples
	forbidden int
}

// goodChanges takes turns between the ways, on a node with an audit log. The change by hand also takes out all
// that the steward has added, so that the steward's next change is a first one.
func (n node) goodChanges(report *figures) {
	original := n.sh("cat " + configPath)
	bySteward := func(flag string) {
		n.sh("systemctl start rke2-steward")
		n.save(unlimited + "apiServer: {args: [" + flag + "]}\n")
		n.awaitFlag(flag)
		n.awaitDaemonLive()
	}
	baseline := &way{name: "by hand", change: func(flag string) {
		n.sh("systemctl stop rke2-steward; rm -rf /var/lib/rke2-steward " + policyPath)
		n.write(configPath, original+"kube-apiserver-arg: ["+flag+"]\n")
		n.sh("systemctl restart rke2-server")
		n.awaitFlag(flag)
	}}
	ways := []*way{baseline, {name: "the steward's first change", change: bySteward}, {name: "a later change", change: bySteward}}
	for round := range *benchRounds {
		for i, one := range ways {
			flag := fmt.Sprintf("event-ttl=%dm", 61+round*len(ways)+i)
			if one == baseline {
				flag = fmt.Sprintf("request-timeout=%ds", 61+round)
			}
			met := n.outageDuring(func() { one.change(flag) })
			one.downtime = append(one.downtime, met.seconds)
			one.forbidden += met.forbidden
			fmt.Printf("round %d, %s: %.1f s, %d wrong 403s\n", round, one.name, met.seconds, met.forbidden)
		}
	}
	for _, one := range ways[1:] {
		report.compare("API downtime, "+one.name, one.downtime, baseline.downtime, 0.25)
		report.add("  wrong 403s in all rounds", fmt.Sprint(one.forbidden), fmt.Sprint(baseline.forbidden), "", noTarget)
	}
}

func (n node) crashingCases(report *figures) {
	const observed = time.Minute
	var steward samples
	for _, c := range admissionCases(n.t) {
		if c.verdicts["1.34"] == "crash" {
			steward = append(steward, n.downtime(func() {
				n.write("/etc/rancher/rke2/case.yaml", readFile(n.t, c.file))
				n.write(byHand, "pod-security-admission-config-file: /etc/rancher/rke2/case.yaml\nkube-apiserver-arg+: ['enable-admission-plugins="+c.plugins+"']\n")
				n.exits(1, "rke2-steward restart")
			}))
		}
	}
	// The last case stands for all, since that each crashes the server is a test of its own.
	n.sh("systemctl stop rke2-steward")
	down := n.downtime(func() {
		n.sh("systemctl restart --no-block rke2-server")
		time.Sleep(observed)
	})
	baseline := fmt.Sprintf("%.0f s of %.0f, and still down: %t", down, observed.Seconds(), n.api.Get("/readyz") != nil)
	n.sh("rm " + byHand + "; systemctl restart rke2-server; systemctl start rke2-steward")
	n.await("no-policy")
	report.add(fmt.Sprintf("API downtime, worst of %d crashing cases", len(steward)), fmt.Sprintf("%.1f s", slices.Max(steward)), baseline, "0 s", metIf(slices.Max(steward) == 0))
}

func (n node) crashToRollback(report *figures) {
	var delays samples
	for round := range 5 {
		saved := time.Now()
		n.save(unlimited + strings.Replace(fatal, "{", fmt.Sprintf("{event-ttl: %dm, ", 61+round), 1))
		must(n.t, rig.Every(n.t.Context(), 20*time.Millisecond, patience, func() error {
			if n.journal().Failure == "" {
				return errors.New("no rollback has begun")
			}
			return nil
		}))
		delays = append(delays, time.Since(n.firstCrash(saved)).Seconds())
		n.await("held")
	}
	report.add("crash to start of rollback", delays.in("s"), "until a person acts", "5 s", metIf(slices.Max(delays) <= 5))
}

// firstCrash is when an API server first logged the fatal policy's error, after a moment.
func (n node) firstCrash(after time.Time) time.Time {
	var crashes []time.Time
	logs, _ := filepath.Glob(n.Disk("/var/log/pods/kube-system_kube-apiserver-*/*/*.log"))
	for _, log := range logs {
		data, _ := os.ReadFile(log) // the kubelet may have removed it
		for line := range strings.Lines(string(data)) {
			stamp, _, _ := strings.Cut(line, " ")
			if logged, _ := time.Parse(time.RFC3339Nano, stamp); logged.After(after) && strings.Contains(line, fatalWords) {
				crashes = append(crashes, logged)
			}
		}
	}
	if len(crashes) == 0 {
		n.t.Fatal("the rollback began with no crash")
	}
	return slices.MinFunc(crashes, time.Time.Compare)
}

func (n node) idleDaemon(report *figures) {
	const observed = 4 * time.Minute // less than the rescan
	n.save(unlimited)
	n.await("live")
	// An edit that stays pending is rehearsed once, and must then cost nothing.
	n.sh("echo 'kube-scheduler-arg+: [v=1]' >>" + configPath)
	n.await("live", "pass the checks and a rehearsal")
	rehearsals := n.rehearsals()
	// The daemon polls while a change is on probation, and is idle only after its last look.
	time.Sleep(store.ProbationLength + 30*time.Second)

	// The kubelet renews its Node every five minutes. That wakes the daemon through its watch, which is no poll.
	const nodeVersion = "kubectl get node server-1 -o jsonpath='{.metadata.resourceVersion}'"
	version, wakes, events := n.sh(nodeVersion), 0, 0
	var last time.Time
	// Whatever the daemon does, on the disk or with the API, begins with reading its state.
	stop, err := n.Intercept("/var/lib/rke2-steward", func(int, string) {
		if time.Since(last) > time.Second {
			wakes, last = wakes+1, time.Now()
		}
	})
	must(n.t, err)
	time.Sleep(observed)
	if stop(); n.sh(nodeVersion) != version {
		events = 1
	}
	report.add("idle daemon, wakes in 4 minutes", fmt.Sprintf("%d, with %d update of its Node", wakes, events), "", "no polling", metIf(wakes <= events))
	idle := n.footprint()
	kibibytes, err := strconv.ParseFloat(strings.Fields(n.sh("grep RssAnon /proc/$(systemctl show -p MainPID --value rke2-steward)/status"))[1], 64)
	must(n.t, err)
	anonymous := kibibytes / 1024
	rehearsals = n.rehearsals() - rehearsals
	report.add("idle daemon, rehearsals", fmt.Sprint(rehearsals), "", "0", metIf(rehearsals == 0))
	report.add("idle daemon, resident", fmt.Sprintf("%.1f MiB", idle.rssMiB), "", "40 MiB", metIf(idle.rssMiB <= 40))
	report.add("idle daemon, anonymous", fmt.Sprintf("%.1f MiB", anonymous), "", "12 MiB", metIf(anonymous <= 12))
	n.sh("sed -i '$d' " + configPath)
}

func (n node) saveToFinding(report *figures) {
	const saves = 300 // the fewest that can show a 99th percentile to be met
	// Each save has a mistake of its own, and is timed on the node.
	script := func(name, then string) string {
		return fmt.Sprintf(`for i in $(seq %d); do sleep 0.5; saved=$(date +%%s.%%N); echo "%s$i: x" >%s; %s; done`, saves, name, policyPath, then)
	}
	between := func(from, to string) float64 {
		began, errBegan := strconv.ParseFloat(from, 64)
		ended, errEnded := strconv.ParseFloat(to, 64)
		must(n.t, errors.Join(errBegan, errEnded))
		return 1000 * (ended - began)
	}
	var command, daemon samples
	for line := range strings.Lines(n.sh(script("asked", `until rke2-steward status | grep -q "asked$i\""; do :; done; echo $saved $(date +%s.%N)`))) {
		command = append(command, between(strings.Fields(line)[0], strings.Fields(line)[1]))
	}
	saved := strings.Fields(n.sh(script("watched", "echo $saved")))
	n.eventually(fmt.Sprintf("systemctl status rke2-steward | grep 'Status.*watched%d'", saves))
	for _, match := range regexp.MustCompile(`(?m)^(\S+) .*refused: .*watched(\d+)`).FindAllStringSubmatch(n.sh("journalctl -u rke2-steward -o short-unix"), -1) {
		number, _ := strconv.Atoi(match[2])
		daemon = append(daemon, between(saved[number-1], match[1]))
	}
	equal(n.t, "saves that the daemon reported", len(daemon), saves)
	for _, row := range []struct {
		where string
		took  samples
	}{{"rke2-steward status", command}, {"systemctl status", daemon}} {
		report.add("save to finding in "+row.where, fmt.Sprintf("p99 %.0f ms, median %.0f ms", row.took.percentile(99), row.took.median()), "", "p99 250 ms", row.took.percentileAtMost(99, 250))
	}
}
