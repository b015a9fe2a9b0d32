package prove

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/cluster/kube"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
	"github.com/rke2-steward/rke2-steward/systemd"
)

func TestWhichExitsMayPass(t *testing.T) {
	for line, passes := range map[string]bool{
		`F1226 10:00:00.1 1 hooks.go:204] PostStartHook "start-service-ip-repair-controllers" failed: unable to perform initial IP and Port allocation check`: true,
		`F1226 10:00:00.1 1 hooks.go:204] PostStartHook "rbac/bootstrap-roles" failed: unable to initialize roles: timed out waiting for the condition`:       true,
		`E1226 10:00:00.1 1 run.go:72] "command failed" err="tls: failed to find any PEM data in certificate input"`:                                          false,
	} {
		if words, found := rke2.LastError([]string{line}); !found || passingTrouble.MatchString(words) != passes {
			t.Errorf("%s: found %t, and should pass: %t", line, found, passes)
		}
	}
}

func TestRestartsOfEarlierMonthsAreNoExits(t *testing.T) {
	for _, c := range []struct{ whenHealthy, now, want int }{{40, 41, 1}, {40, 43, 3}, {40, 0, 1}, {40, 2, 3}, {0, 3, 3}} {
		if got := exitsSince(store.Inputs{Restarts: c.whenHealthy}, systemd.Unit{Restarts: c.now}); got != c.want {
			t.Errorf("from %d to %d restarts: %d exits, want %d", c.whenHealthy, c.now, got, c.want)
		}
	}
}

func TestOnlyWhatThePolicySetsCountsAgainstIt(t *testing.T) {
	for program, counts := range map[rke2.Program]bool{rke2.Supervisor: false, rke2.Kubelet: false, rke2.Scheduler: false, rke2.KubeAPIServer: true} {
		if exited(program, "exits").MayBeOfPolicy() != counts {
			t.Errorf("an exit of program %s counts: %t", program, !counts)
		}
	}
}

func TestWhichRegistriesNeedAHostsFile(t *testing.T) {
	for text, needs := range map[string]bool{
		"mirrors: {localhost:5000: {endpoint: ['http://localhost:5000']}}":         false,
		"mirrors: {docker.io: {endpoint: ['https://registry-1.docker.io']}}":       false,
		"mirrors: {docker.io: {endpoint: [docker.io]}}":                            false,
		"mirrors: {a.test: {endpoint: ['https://a.test/v2']}}":                     false,
		"mirrors: {a.test: {endpoint: ['http://a.test']}}":                         true,
		"mirrors: {a.test: {endpoint: ['https://a.test:443']}}":                    true,
		"mirrors: {a.test: {endpoint: ['https://a.test/v2/cache']}}":               true,
		"mirrors: {'*': {endpoint: ['https://a.test']}}":                           true,
		"{mirrors: {a: {endpoint: [a]}}, configs: {a: {tls: {ca_file: /ca.pem}}}}": true,
	} {
		config, _ := registries.Parse("registries.yaml", []byte(text))
		f := newFake(t, rke2.Worker)
		f.Expect.Registries = config.Endpoints()
		got := registriesWritten(t.Context(), f.subject())
		if len(config.Endpoints()) == 0 || (got.Result == Wrong) != needs {
			t.Errorf("%s: %v", text, got)
		}
	}
}

func TestAFlagCountsOnlyIfNoLaterOneOverridesIt(t *testing.T) {
	expected := []string{"--event-ttl=2h", "--enable-admission-plugins=A"}
	for args, want := range map[string]Result{
		"--event-ttl=1h --event-ttl=2h --enable-admission-plugins=A --enable-admission-plugins=B": Passed,
		"--event-ttl=2h --event-ttl=1h --enable-admission-plugins=A":                              Wrong,
		"--event-ttl=2h": Wrong,
	} {
		var running rke2.Flags
		for arg := range strings.FieldsSeq(args) {
			running = append(running, rke2.ParseFlag(arg, finding.Place{}))
		}
		if got := hasFlags(rke2.ComponentNamed(rke2.KubeAPIServer), running, expected, "it"); got.Result != want {
			t.Errorf("%s: %+v", args, got)
		}
	}
}

func TestWhenAFileCountsAsReloaded(t *testing.T) {
	saved := time.Unix(1000, 0)
	file := hostfs.File{Data: []byte("a"), Changed: saved}
	after := func(seconds int) time.Time { return saved.Add(time.Duration(seconds) * time.Second) }
	for name, c := range map[string]struct {
		reloads kube.Reloads
		now     time.Time
		want    bool
	}{
		"it has that content":      {kube.Reloads{Hash: "ca978112ca1bbdcafac231b39a23dc4da786eff8147c4e72b9807785afee48bb"}, after(1), true},
		"it has other content":     {kube.Reloads{Hash: "00", Succeeded: after(1)}, after(600), false},
		"a success, long enough":   {kube.Reloads{Succeeded: after(10)}, after(600), true},
		"a success, a moment ago":  {kube.Reloads{Succeeded: after(10)}, after(11), false},
		"a success before":         {kube.Reloads{Succeeded: after(-1)}, after(600), false},
		"a success, then failures": {kube.Reloads{Succeeded: after(1), Failed: after(11)}, after(600), false},
	} {
		if got := hasLoaded(c.reloads, file, c.now); got != c.want {
			t.Errorf("%s: %t", name, got)
		}
	}
}

func TestWhichAuxiliariesANodeMustRun(t *testing.T) {
	const worker = "/etc/systemd/system/multi-user.target.wants/" + rke2.AgentUnit
	const proxy = "/var/lib/rancher/rke2/agent/pod-manifests/kube-proxy.yaml"
	for want, files := range map[string]testtree.Files{
		"[kube-controller-manager kube-scheduler kube-proxy]": {},
		"[kube-controller-manager]":                           {"config.yaml": "disable-scheduler: true\ndisable-kube-proxy: true\n"},
		"[]":                                                  {worker: ""},
		"[kube-proxy]":                                        {worker: "", proxy: "spec: {containers: [{args: [--v=1]}]}"},
	} {
		node := &observe.Node{Run: observe.Run{Machine: observe.Machine{Snapshot: rke2.Read(hostfs.NewView(testtree.New(t, files)), rke2.Hints{})}, State: &store.State{}}}
		var names []rke2.Program
		for _, component := range auxiliaries(Subject{Node: node}) {
			names = append(names, component.Name)
		}
		if got := fmt.Sprint(names); got != want {
			t.Errorf("%v: %s", files, got)
		}
	}
}
