package rehearse

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func manifestOf(name rke2.Program) string {
	return dataDir + "/agent/pod-manifests/" + string(name) + ".yaml"
}

const manifest = `{metadata: {uid: u}, spec: {containers: [{image: "k:v1.34.3-rke2r1", args: [--v=0]}]}}`

func TestWhichComponentsAreRehearsed(t *testing.T) {
	// The test's own process stands for every pod. Its program is opened, and never started.
	running := []cri.Pod{{UID: "u", PID: os.Getpid()}}
	for _, c := range []struct {
		name, edited string
		pods         []cri.Pod
		err          error
		want         []string
	}{
		{"nothing has changed", "", running, nil, []string{"kube-apiserver"}},
		{"the scheduler has a new flag", "kube-scheduler-arg: [v=2]", running, nil, []string{"kube-apiserver", "kube-scheduler"}},
		{"a component with flags is down", "kube-proxy-arg: [v=2]", running, nil, []string{"kube-apiserver", "no-process: no kube-proxy runs here to take the binary from"}},
		{"the runtime is down", "", nil, errors.New("no runtime"), []string{"no-process: it is not known which process is kube-apiserver, since no runtime"}},
		{"processes are hidden", "", nil, rke2.ErrHidden, []string{"process-hidden: " + rke2.ErrHidden.Error()}},
	} {
		list := func(cri.Runtime, context.Context, string) ([]cri.Pod, error) { return c.pods, c.err }
		tree := testtree.New(t, testtree.Files{"config.yaml": c.edited, manifestOf(rke2.KubeAPIServer): manifest, manifestOf(rke2.Scheduler): manifest})
		after := rke2.Read(hostfs.NewView(tree), rke2.Hints{Machine: rke2.NewMachine(list, 0)})
		candidates, absent := choose(after, after.With(hostfs.Edit{Path: rke2.DefaultConfigFile, After: []byte("\n")}))
		var got []string
		for _, candidate := range candidates {
			got = append(got, string(candidate.Name))
			if err := candidate.live.program.Close(); err != nil {
				t.Errorf("%s: %v", c.name, err)
			}
		}
		for _, result := range absent {
			got = append(got, string(result.Cause)+": "+result.Detail)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%s: %q, want %q", c.name, got, c.want)
		}
	}
}

func TestAnotherReleaseIsNotRehearsedOnTheBinariesThatRun(t *testing.T) {
	installed, _ := rke2.ParseVersion("v1.35.0+rke2r1")
	tree := testtree.New(t, testtree.Files{manifestOf(rke2.KubeAPIServer): manifest})
	node := rke2.Read(hostfs.NewView(tree), rke2.Hints{Version: func(string) rke2.Version { return installed }})
	if !node.Version.Differs(node.RunningVersion()) {
		t.Fatal("the releases are the same, so Run would go on to this machine's /run")
	}
	if got := Run(t.Context(), node, node); got.Result != Unavailable || got.Cause != OtherRelease {
		t.Errorf("%+v", got)
	}
}

func TestWhatATrialChangesSoThatAComponentCanStartAlone(t *testing.T) {
	newer := testtree.Files{manifestOf(rke2.KubeAPIServer): strings.Replace(manifest, "1.34", "1.36", 1)}
	for _, c := range []struct {
		name   rke2.Program
		config string
		files  testtree.Files
		want   string
	}{
		{rke2.KubeProxy, "kube-proxy-arg: [healthz-bind-address=127.0.0.1]", nil, "--healthz-bind-address=127.0.0.1:10256"},
		{rke2.KubeProxy, "", nil, "--write-config-to=" + writtenConfig},
		{rke2.Scheduler, "kube-scheduler-arg: [bind-address=10.0.0.7]", nil, "--bind-address=127.0.0.1"},
		{rke2.KubeAPIServer, "kube-apiserver-arg: [audit-log-path=/live.log]", nil, "--audit-log-path=/tmp/rehearsal-audit-log-path"},
		{rke2.KubeAPIServer, "", newer, "--feature-gates=UnknownVersionInteroperabilityProxy=false"},
		{rke2.KubeAPIServer, "kube-apiserver-arg: ['feature-gates=kube:A=true']", newer, "--feature-gates=kube:UnknownVersionInteroperabilityProxy=false"},
	} {
		if args := candidateFor(t, c.name, "", "", c.config, c.files).changed.flags.Args(); !slices.Contains(args, c.want) {
			t.Errorf("%s lacks %s: %q", c.name, c.want, args)
		}
	}
}

func TestAnErrorIsBlamedOnTheLineOfANewlyNamedFile(t *testing.T) {
	files := testtree.Files{"/scheduler.yaml": "kind: KubeSchedulerConfiguration\nparallelism: -1\nburst: 7\n"}
	got := candidateFor(t, rke2.Scheduler, "", "", "kube-scheduler-arg: [config=/scheduler.yaml]", files)
	want := finding.Place{File: "/scheduler.yaml", Line: 2}
	if place := blame("KubeSchedulerConfiguration: parallelism must be positive", got.suspects); place != want {
		t.Errorf("%v among %v", place, got.suspects)
	}
}
