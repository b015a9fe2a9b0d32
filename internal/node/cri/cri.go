// Package cri asks the node's container runtime about RKE2's static pods. The runtime's word is the
// evidence of which process is a component: any user or pod can copy a name, a flag or a mount.
package cri

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	runtimeapi "k8s.io/cri-api/pkg/apis/runtime/v1"
)

// callTimeout bounds a question, which takes milliseconds, and what a stop takes beyond its grace.
const callTimeout = 5 * time.Second

// largestAnswer has room for a node full of pods that each have the 256 KiB of annotations that Kubernetes allows.
const largestAnswer = 256 << 20

// The kubelet sets these on what it creates, over any value that a pod brings along.
const (
	namespaceLabel   = "io.kubernetes.pod.namespace"
	containerLabel   = "io.kubernetes.container.name"
	sourceAnnotation = "kubernetes.io/config.source"
)

// Runtime is the paths of the sockets at which a container runtime may listen. The first that answers counts.
type Runtime []string

// Pod is one sandbox of a static pod.
type Pod struct {
	UID   string
	Ready bool // the sandbox is up
	// Container and PID are those of the component. They are zero while it does not run.
	Container string
	PID       int
}

// StaticPods lists the sandboxes that the kubelet has made of a component's manifests, earlier ones included.
func (r Runtime) StaticPods(ctx context.Context, component string) ([]Pod, error) {
	var pods []Pod
	err := r.call(ctx, callTimeout, func(ctx context.Context, client runtimeapi.RuntimeServiceClient) error {
		sandboxes, err := client.ListPodSandbox(ctx, &runtimeapi.ListPodSandboxRequest{
			Filter: &runtimeapi.PodSandboxFilter{LabelSelector: map[string]string{namespaceLabel: "kube-system"}},
		})
		if err != nil {
			return err
		}
		for _, sandbox := range sandboxes.Items {
			isStatic := sandbox.Annotations[sourceAnnotation] == "file"
			if !isStatic || !strings.HasPrefix(sandbox.Metadata.GetName(), component+"-") {
				continue
			}
			pod, err := podOf(ctx, client, sandbox, component)
			if err != nil {
				return err
			}
			pods = append(pods, pod)
		}
		return nil
	})
	return pods, err
}

func podOf(ctx context.Context, client runtimeapi.RuntimeServiceClient, sandbox *runtimeapi.PodSandbox, component string) (Pod, error) {
	pod := Pod{UID: sandbox.Metadata.GetUid(), Ready: sandbox.State == runtimeapi.PodSandboxState_SANDBOX_READY}
	running, err := client.ListContainers(ctx, &runtimeapi.ListContainersRequest{Filter: &runtimeapi.ContainerFilter{
		PodSandboxId:  sandbox.Id,
		State:         &runtimeapi.ContainerStateValue{State: runtimeapi.ContainerState_CONTAINER_RUNNING},
		LabelSelector: map[string]string{containerLabel: component},
	}})
	if err != nil {
		return pod, err
	}
	for _, container := range running.Containers {
		pid, err := pidOf(ctx, client, container.Id)
		if err != nil {
			return pod, err
		}
		if pid != 0 {
			pod.Container = container.Id
			pod.PID = pid
		}
	}
	return pod, nil
}

// pidOf is 0 for a container that has ended, or has been removed, since it was listed.
func pidOf(ctx context.Context, client runtimeapi.RuntimeServiceClient, container string) (int, error) {
	answer, err := client.ContainerStatus(ctx, &runtimeapi.ContainerStatusRequest{ContainerId: container, Verbose: true})
	switch {
	case status.Code(err) == codes.NotFound:
		return 0, nil
	case err != nil:
		return 0, err
	case answer.Status.GetState() != runtimeapi.ContainerState_CONTAINER_RUNNING:
		return 0, nil
	}
	var info struct {
		PID int `json:"pid"`
	}
	if json.Unmarshal([]byte(answer.Info["info"]), &info) != nil || info.PID == 0 {
		return 0, errors.New("it names no process for a container that runs")
	}
	return info.PID, nil
}

// Stop sends a container SIGTERM, and SIGKILL after a grace of whole seconds. It returns once the container has ended.
func (r Runtime) Stop(ctx context.Context, container string, grace time.Duration) error {
	return r.call(ctx, grace+callTimeout, func(ctx context.Context, client runtimeapi.RuntimeServiceClient) error {
		request := &runtimeapi.StopContainerRequest{ContainerId: container, Timeout: int64(grace.Seconds())}
		_, err := client.StopContainer(ctx, request)
		return err
	})
}

// call connects anew each time, since the runtime restarts with RKE2.
func (r Runtime) call(ctx context.Context, timeout time.Duration, do func(context.Context, runtimeapi.RuntimeServiceClient) error) error {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	socket, err := r.dial(ctx)
	if err != nil {
		return fmt.Errorf("the container runtime does not answer: %w", err)
	}
	defer socket.Close()
	useSocket := func(context.Context, string) (net.Conn, error) { return socket, nil }
	conn, err := grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(useSocket),
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(largestAnswer)))
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := do(ctx, runtimeapi.NewRuntimeServiceClient(conn)); err != nil {
		return fmt.Errorf("the container runtime does not answer: %s", status.Convert(err).Message())
	}
	return nil
}

func (r Runtime) dial(ctx context.Context) (net.Conn, error) {
	var dialer net.Dialer
	var errs []error
	for _, path := range r {
		socket, err := dialer.DialContext(ctx, "unix", path)
		if err != nil {
			errs = append(errs, err)
			continue
		}
		if isServedByOwnUser(socket.(*net.UnixConn)) {
			return socket, nil
		}
		_ = socket.Close() // Nothing was sent.
		errs = append(errs, fmt.Errorf("another user than root listens on %s", path))
	}
	return nil, errors.Join(errs...)
}

// isServedByOwnUser keeps a user from playing the runtime, where its socket is in a folder that others may write.
func isServedByOwnUser(socket *net.UnixConn) bool {
	raw, err := socket.SyscallConn()
	if err != nil {
		return false
	}
	var isOwn bool
	err = raw.Control(func(fd uintptr) {
		peer, err := unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED)
		isOwn = err == nil && int(peer.Uid) == os.Geteuid()
	})
	return err == nil && isOwn
}
