package rehearse

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/node/store"
)

const dataDir = "/var/lib/rancher/rke2"

// candidateFor makes the candidate for a component that runs with args, on a node whose config.yaml was loaded and has been edited.
func candidateFor(t *testing.T, name rke2.Program, args, loaded, edited string, more testtree.Files) candidate {
	tree := testtree.Files{"config.yaml": edited}
	for path, content := range more {
		tree[path] = content
	}
	version, _ := rke2.ParseVersion("v1.34.3+rke2r1")
	after := rke2.Read(hostfs.NewView(testtree.New(t, tree)), rke2.Hints{Version: func(string) rke2.Version { return version }})
	process := rke2.Process{Started: time.Now().Add(time.Hour)}
	for arg := range strings.FieldsSeq(args) {
		process.Flags = append(process.Flags, rke2.ParseFlag(arg, finding.Place{}))
	}
	return candidateOf(rke2.ComponentNamed(name), process, after, after.With(hostfs.Edit{Path: rke2.DefaultConfigFile, After: []byte(loaded + "\n")}))
}

func TestFlagsOfTheChangeAndOfWhatIsLive(t *testing.T) {
	for _, c := range []struct{ why, running, loaded, edited, flag, changed, live string }{
		{"an item is added", "v=0", "", "[v=2]", "v", "[2]", "[0]"},
		{"an item is removed", "v=2", "[v=2]", "[]", "v", "[]", "[2]"},
		{"the loaded config is not known", "v=0", "[v=2]", "[v=2]", "v", "[2]", "[0]"},
		{"a default stays beside an item", "vmodule=a=1 vmodule=b=1", "[vmodule+=b=1]", "[vmodule+=c=1]", "vmodule", "[a=1 c=1]", "[a=1 b=1]"},
		{"a default that is needed was replaced", "kubeconfig=/k", "[kubeconfig=/k]", "[]", "kubeconfig", "[/k]", "[/k]"},
	} {
		got := candidateFor(t, rke2.Scheduler, c.running, "kube-scheduler-arg: "+c.loaded, "kube-scheduler-arg: "+c.edited, nil)
		changed, live := fmt.Sprint(got.changed.flags.All(c.flag).Values()), fmt.Sprint(got.live.flags.All(c.flag).Values())
		if changed != c.changed || live != c.live {
			t.Errorf("%s: the change has %s and what is live %s, want %s and %s", c.why, changed, live, c.changed, c.live)
		}
		if got.changed.sameAs(got.live) != (c.changed == c.live) {
			t.Errorf("%s: sameAs is %t", c.why, got.changed.sameAs(got.live))
		}
	}
}

func TestNoSecretGoesOnTheCommandLine(t *testing.T) {
	const config = `kube-controller-manager-arg: [client-secret=planted, "master=https://me:planted@host", use-service-account-credentials=1]
kube-controller-manager-extra-env: [PASSWORD=planted, GODEBUG=x=1]`
	changed := candidateFor(t, rke2.ControllerManager, "", "", config, nil).changed
	shown := fmt.Sprint(changed.flags.Args(), changed.env)
	if strings.Contains(shown, "planted") || !strings.Contains(shown, "credentials=1") || !strings.Contains(shown, "GODEBUG=x=1") {
		t.Error(shown)
	}
}

func TestTheKubeletKeepsItsLabelsAndLeavesTheCloudAlone(t *testing.T) {
	changed := candidateFor(t, rke2.Kubelet, "cloud-provider=aws", "", "kubelet-arg: [register-with-taints=for=secret:NoSchedule]", nil).changed
	if changed.flags.Has("cloud-provider") || changed.flags.Last("register-with-taints").Value != "for=secret:NoSchedule" {
		t.Error(changed.flags.Args())
	}
}

func TestTheSandboxHasAnAddressToAdvertise(t *testing.T) {
	for item, want := range map[string]string{
		"service-cluster-ip-range=10.43.0.0/16,fd00:43::/112": "192.0.2.1",
		"service-cluster-ip-range=fd00:43::/112,10.43.0.0/16": "2001:db8::1",
		"advertise-address=0.0.0.0":                           "192.0.2.1",
		"advertise-address=10.0.0.7":                          "10.0.0.7",
		"advertise-address=nonsense":                          "nonsense",
	} {
		changed := candidateFor(t, rke2.KubeAPIServer, "", "", "kube-apiserver-arg: "+item, nil).changed
		if got := changed.flags.Last("advertise-address").Value; got != want {
			t.Errorf("%s: %s, want %s", item, got, want)
		}
	}
}

func TestEtcdGetsTheNewItemsAndNothingOfItsData(t *testing.T) {
	running := testtree.Files{dataDir + "/server/db/etcd/config": "data-dir: /live\nname: a\nheartbeat-interval: 900\nquota-backend-bytes: 1\n"}
	got := candidateFor(t, rke2.Etcd, "", "etcd-arg: [heartbeat-interval=900, quota-backend-bytes=1]", "etcd-arg: [wal-dir=/live, log-format=console, 'log-outputs=[/live/log]']", running)
	const want = "data-dir: " + etcdData + "\nheartbeat-interval: 500\nlog-outputs:\n- stderr\n- /tmp/etcd.log\nname: a\n"
	if config := string(got.changed.files[etcdConfig]); config != want || len(got.changed.mounts) > 0 {
		t.Errorf("%s, with the mounts %v", config, got.changed.mounts)
	}
}

func TestTheKubeletGetsItsFilesAsRKE2WouldCopyThem(t *testing.T) {
	const dropIns = dataDir + "/agent/etc/kubelet.conf.d"
	changed := candidateFor(t, rke2.Kubelet, "config-dir="+dropIns+" kubeconfig=/live", "", "kubelet-arg: [config=/mine.yaml, logtostderr=false]", testtree.Files{
		dropIns + "/00-rke2-defaults.conf": "tlsCertFile: /serving.crt\nstaticPodPath: " + dataDir,
		dropIns + "/10-cli-config.conf":    "an earlier copy",
		"/mine.yaml":                       "maxPods: 1",
		"/serving.crt":                     "",
		"/live":                            "",
	}).changed
	if got := string(changed.files[dropIns+"/10-cli-config.conf"]); got != "maxPods: 1" {
		t.Errorf("the copy is %q", got)
	}
	if !slices.Equal(changed.mounts, []rke2.Mount{{Host: "/serving.crt", Pod: "/serving.crt"}}) {
		t.Errorf("the mounts are %v", changed.mounts)
	}
	if changed.flags.Has("config") || changed.flags.Has("logtostderr") {
		t.Errorf("the flags are %v", changed.flags.Args())
	}
}

func TestBlame(t *testing.T) {
	at := func(file string, line int) finding.Place { return finding.Place{File: file, Line: line} }
	flags := []suspect{{at("c", 1), "max-pods", "99"}, {at("c", 2), "controllers", "*,-tidying"}}
	file := []suspect{{at("/etc/k.conf", 0), "", "/etc/k.conf"}, {at("/etc/k.conf", 4), "oomScoreAdj", "5000"}}
	for _, c := range []struct {
		refusal  string
		suspects []suspect
		want     finding.Place
	}{
		{"invalid configuration: maxPods must not be negative", flags, at("c", 1)},
		{`"tidying" is not in the list`, flags, at("c", 2)},
		{"Configuration.Pods must not be negative", flags, at("c", 1)},
		{"something is wrong", flags, at("c", 0)},
		{"something is wrong", flags[:1], at("c", 1)},
		{"something is wrong", slices.Concat(flags, file), finding.Place{}},
		{"cannot decode /etc/k.conf", slices.Concat(flags, file), at("/etc/k.conf", 4)},
		{"something is wrong", nil, finding.Place{}},
	} {
		if got := blame(c.refusal, c.suspects); got != c.want {
			t.Errorf("%q among %v: %v, want %v", c.refusal, c.suspects, got, c.want)
		}
	}
}

func TestOnlyTheObstacleThatWasPutInItsWayPassesAComponent(t *testing.T) {
	kubelet := trial{stopsAt: lacksItsKubeconfig}
	const echoed = `I0101 00:00:00.0 1 flags.go:64] FLAG: --kubeconfig="` + missingKubeconfig + "\"\n"
	for output, want := range map[string]string{
		echoed + `E0101 00:00:00.0 1 run.go:72] "command failed" err="invalid kubeconfig: stat ` + missingKubeconfig + `"`: "",
		echoed + `E0101 00:00:00.0 1 run.go:72] "command failed" err="maxPods is wrong"`:                                   "maxPods is wrong",
	} {
		if got := kubelet.ended(output, false); got != (outcome{refusal: want}) {
			t.Errorf("%s: %+v", output, got)
		}
	}
	if kubelet.ended("", false).err == nil {
		t.Error("silence is taken for an answer")
	}
}

func TestARefusalIsNeverHiddenByAnotherComponentsResult(t *testing.T) {
	results := []store.Rehearsal{{Result: Passed}, {Result: Unavailable, Cause: NoProcess}, {Result: Unavailable, Cause: LiveFlagsFail}, {Result: Failed}}
	for count := 1; count <= len(results); count++ {
		if got, worst := summary(results[:count], rke2.Version{}), results[count-1]; got.Result != worst.Result || got.Cause != worst.Cause {
			t.Errorf("of %v: %v", results[:count], got)
		}
	}
}
