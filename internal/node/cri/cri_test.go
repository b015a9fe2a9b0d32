package cri

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

type fakePod struct {
	name, uid, source, container string
	pid                          int
}

// fakeRuntime has one sandbox and at most one running container for each pod, both with the pod's uid as their id.
type fakeRuntime struct {
	runtimeapi.UnimplementedRuntimeServiceServer
	pods    []fakePod
	stopped chan string
}

func (f *fakeRuntime) ListPodSandbox(context.Context, *runtimeapi.ListPodSandboxRequest) (*runtimeapi.ListPodSandboxResponse, error) {
	answer := &runtimeapi.ListPodSandboxResponse{}
	for _, pod := range f.pods {
		answer.Items = append(answer.Items, &runtimeapi.PodSandbox{
			Id:          pod.uid,
			Metadata:    &runtimeapi.PodSandboxMetadata{Name: pod.name, Uid: pod.uid},
			Annotations: map[string]string{"kubernetes.io/config.source": pod.source},
		})
	}
	return answer, nil
}

func (f *fakeRuntime) ListContainers(_ context.Context, request *runtimeapi.ListContainersRequest) (*runtimeapi.ListContainersResponse, error) {
	answer := &runtimeapi.ListContainersResponse{}
	for _, pod := range f.pods {
		if pod.uid == request.Filter.PodSandboxId && pod.container == request.Filter.LabelSelector["io.kubernetes.container.name"] {
			answer.Containers = append(answer.Containers, &runtimeapi.Container{Id: pod.uid})
		}
	}
	return answer, nil
}

func (f *fakeRuntime) ContainerStatus(_ context.Context, request *runtimeapi.ContainerStatusRequest) (*runtimeapi.ContainerStatusResponse, error) {
	pod := f.pods[slices.IndexFunc(f.pods, func(pod fakePod) bool { return pod.uid == request.ContainerId })]
	state := runtimeapi.ContainerState_CONTAINER_RUNNING
	if strings.HasPrefix(pod.uid, "ended") {
		state = runtimeapi.ContainerState_CONTAINER_EXITED
	}
	return &runtimeapi.ContainerStatusResponse{
		Status: &runtimeapi.ContainerStatus{State: state},
		Info:   map[string]string{"info": fmt.Sprintf(`{"pid": %d}`, pod.pid)},
	}, nil
}

func (f *fakeRuntime) StopContainer(_ context.Context, request *runtimeapi.StopContainerRequest) (*runtimeapi.StopContainerResponse, error) {
	f.stopped <- fmt.Sprint(request.ContainerId, " ", request.Timeout)
	return &runtimeapi.StopContainerResponse{}, nil
}

// serve returns a Runtime whose first socket does not exist.
func serve(t *testing.T, fake *fakeRuntime) Runtime {
	dir := t.TempDir()
	listener, err := net.Listen("unix", dir+"/s")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	runtimeapi.RegisterRuntimeServiceServer(server, fake)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return Runtime{dir + "/missing", dir + "/s"}
}

func TestOnlyStaticPodsCount(t *testing.T) {
	runtime := serve(t, &fakeRuntime{pods: []fakePod{
		{"etcd-decoy", "decoy", "api", "etcd", 1},
		{"etcd-a", "real", "file", "etcd", 2},
		{"etcd-backup-a", "backup", "file", "backup", 3},
		{"etcd-a", "ended", "file", "etcd", 4},
		{"kube-proxy-a", "other", "file", "etcd", 5},
	}})
	pods, err := runtime.StaticPods(t.Context(), "etcd")
	want := []Pod{{UID: "real", Ready: true, Container: "real", PID: 2}, {UID: "backup", Ready: true}, {UID: "ended", Ready: true}}
	if err != nil || !slices.Equal(pods, want) {
		t.Errorf("%v, %v; want %v", pods, err, want)
	}
}

func TestAContainerWithNoProcessIsNotTakenForOneThatHasEnded(t *testing.T) {
	pods, err := serve(t, &fakeRuntime{pods: []fakePod{{"etcd-a", "real", "file", "etcd", 0}}}).StaticPods(t.Context(), "etcd")
	if err == nil || !strings.Contains(err.Error(), "names no process") {
		t.Errorf("%v, %v", pods, err)
	}
}

func TestLargePodsHideNoComponent(t *testing.T) {
	large := fakePod{name: strings.Repeat("x", 5<<20)}
	pods, err := serve(t, &fakeRuntime{pods: []fakePod{large, {"etcd-a", "real", "file", "etcd", 2}}}).StaticPods(t.Context(), "etcd")
	if err != nil || len(pods) != 1 {
		t.Errorf("%v, %v", pods, err)
	}
}

func TestAStopHasItsGrace(t *testing.T) {
	fake := &fakeRuntime{stopped: make(chan string, 1)}
	if err := serve(t, fake).Stop(t.Context(), "old", 2*time.Second); err != nil {
		t.Fatal(err)
	}
	if got := <-fake.stopped; got != "old 2" {
		t.Errorf("the runtime was asked to stop %q", got)
	}
}

func TestARuntimeThatIsDownIsNamed(t *testing.T) {
	socket := t.TempDir() + "/s"
	_, err := Runtime{socket}.StaticPods(t.Context(), "etcd")
	if err == nil || !strings.Contains(err.Error(), "the container runtime does not answer: dial unix "+socket) {
		t.Error(err)
	}
}
