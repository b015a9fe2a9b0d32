package rke2

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
)

// pose starts a shell under a component's name, and returns its PID once it runs. It ends with the test.
func pose(t *testing.T, name Program, args ...string) int {
	program := filepath.Join(t.TempDir(), string(name))
	if err := os.Symlink("/bin/sh", program); err != nil {
		t.Fatal(err)
	}
	command := exec.Command(program, append([]string{"-c", "echo; read line", "sh"}, args...)...)
	input, _ := command.StdinPipe()
	output, _ := command.StdoutPipe()
	if err := command.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		_ = input.Close()
		_ = command.Wait()
	})
	if _, err := output.Read(make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	return command.Process.Pid
}

// onMachine is a node with manifests of the uid "now". Its runtime gives the answers in turn, and then keeps to the last.
func onMachine(t *testing.T, mainPID int, answers ...[]cri.Pod) *Snapshot {
	const manifest = "metadata: {uid: now}\nspec: {containers: [{args: [--v=1]}]}\n"
	const dir = "/var/lib/rancher/rke2/agent/pod-manifests/"
	tree := testtree.New(t, files{dir + "kube-scheduler.yaml": manifest, dir + "kube-apiserver.yaml": manifest})
	list := func(cri.Runtime, context.Context, string) ([]cri.Pod, error) {
		answer := answers[0]
		if len(answers) > 1 {
			answers = answers[1:]
		}
		return answer, nil
	}
	return Read(hostfs.NewView(tree), Hints{Machine: NewMachine(list, mainPID)})
}

func TestAStaticPodIsTheProcessThatTheRuntimeNames(t *testing.T) {
	pose(t, Scheduler, "--v=1")
	earlier, own := pose(t, Scheduler), pose(t, Scheduler)

	found, err := onMachine(t, 0, []cri.Pod{{UID: "earlier", PID: earlier}, {UID: "now", PID: own}}).ProcessOf(Scheduler)
	if err != nil || found.PID != own {
		t.Errorf("process %d, %v; want %d", found.PID, err, own)
	}
	_, err = onMachine(t, 0, []cri.Pod{{UID: "earlier", PID: earlier}, {UID: "now"}}).ProcessOf(Scheduler)
	if !errors.Is(err, ErrNoProcess) {
		t.Errorf("while the pod has no process: %v", err)
	}
}

func TestTheKubeletIsRKE2sOwnChild(t *testing.T) {
	kubelet := pose(t, Kubelet, "--kubeconfig=/var/lib/rancher/rke2/agent/kubelet.kubeconfig")
	if found, err := onMachine(t, os.Getpid(), nil).ProcessOf(Kubelet); err != nil || found.PID != kubelet {
		t.Errorf("process %d, %v; want %d", found.PID, err, kubelet)
	}
	replaced := onMachine(t, os.Getpid(), nil)
	replaced.machine.main.ticks--
	if found, err := replaced.ProcessOf(Kubelet); !errors.Is(err, ErrNoProcess) {
		t.Errorf("where another process has got RKE2's PID: process %d, %v", found.PID, err)
	}
	for name, mainPID := range map[string]int{"is another process": pose(t, Supervisor), "does not run": 0} {
		if found, err := onMachine(t, mainPID, nil).ProcessOf(Kubelet); !errors.Is(err, ErrNoProcess) {
			t.Errorf("where RKE2 %s: process %d, %v", name, found.PID, err)
		}
	}
}

func TestAProgramIsNotTakenFromAProcessThatTheRuntimeNoLongerNames(t *testing.T) {
	running := []cri.Pod{{UID: "now", PID: pose(t, Scheduler)}}
	program, err := onMachine(t, 0, running).OpenProgram(Scheduler)
	if err != nil {
		t.Fatal(err)
	}
	defer program.Close()
	opened, _ := program.Stat()
	if shell, _ := os.Stat("/bin/sh"); !os.SameFile(opened, shell) {
		t.Error("another file was opened")
	}
	if _, err := onMachine(t, 0, running, []cri.Pod{{UID: "now"}}).OpenProgram(Scheduler); !errors.Is(err, ErrNoProcess) {
		t.Errorf("once the PID may be someone else's: %v", err)
	}
}

func TestOnlyAnAPIServerOfTheNodesIsARival(t *testing.T) {
	own := cri.Pod{UID: "now", PID: pose(t, KubeAPIServer, "--secure-port=6443")}
	samePort := cri.Pod{UID: "earlier", PID: pose(t, KubeAPIServer, "--secure-port=6443")}
	otherPort := cri.Pod{UID: "earlier", PID: pose(t, KubeAPIServer, "--secure-port=7443")}
	for name, c := range map[string]struct {
		pods []cri.Pod
		want bool
	}{
		"one that the runtime does not know": {[]cri.Pod{own}, false},
		"an earlier pod":                     {[]cri.Pod{own, samePort}, true},
		"an earlier pod that has ended":      {[]cri.Pod{own, {UID: "earlier"}}, false},
		"one on another port":                {[]cri.Pod{own, otherPort}, false},
	} {
		node := onMachine(t, 0, c.pods)
		server, err := node.ProcessOf(KubeAPIServer)
		if err != nil || node.HasRival(server) != c.want {
			t.Errorf("%s: want a rival: %t; %v", name, c.want, err)
		}
	}
}

func TestOnlyTheProcessThatListensAnswersForAPort(t *testing.T) {
	other := Process{PID: pose(t, Kubelet)}
	for bound, want := range map[string][]string{"127.0.0.1": {"127.0.0.1"}, "0.0.0.0": {"127.0.0.1"}, "127.0.0.2": nil} {
		listener, err := net.Listen("tcp4", bound+":0")
		if err != nil {
			t.Fatal(err)
		}
		defer listener.Close()
		endpoint := Endpoint{Hosts: Loopbacks(), Port: fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)}
		if got := (Sockets{}).HostsOf(Process{PID: os.Getpid()}, endpoint); !slices.Equal(got, want) {
			t.Errorf("bound to %s, it answers at %v", bound, got)
		}
		if got := (Sockets{}).HostsOf(other, endpoint); got != nil {
			t.Errorf("bound to %s, another process answers at %v", bound, got)
		}
	}
}
