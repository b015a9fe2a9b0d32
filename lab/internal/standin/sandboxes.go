package standin

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	corev1 "k8s.io/api/core/v1"
	cri "k8s.io/cri-api/pkg/apis/runtime/v1"
	"sigs.k8s.io/yaml"
)

const (
	syncTimeout = 30 * time.Minute
	podUIDLabel = "io.kubernetes.pod.uid"
)

// QuickPollFile, where a node has it, makes the stand-in look at the sandboxes more often than RKE2 does.
const QuickPollFile = "/etc/rke2-lab/quick-poll"

// syncInterval is RKE2's own, of which most starts take two. A quick one leaves the order of events as it is, and says READY sooner.
func syncInterval() time.Duration {
	if _, err := os.Stat(QuickPollFile); err == nil {
		return 3 * time.Second
	}
	return 20 * time.Second
}

// syncPods returns once etcd and the API server have the sandboxes that their manifests ask for.
func (n *node) syncPods(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	for {
		err := n.syncPodsOnce(ctx)
		if err == nil {
			return nil
		}
		log.Printf("Static pods not synced (%v), retrying", err)
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for static pods to sync: %w", ctx.Err())
		case <-time.After(syncInterval()):
		}
	}
}

func (n *node) syncPodsOnce(ctx context.Context) error {
	conn, err := grpc.NewClient("unix://"+criSocket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := cri.NewRuntimeServiceClient(conn)
	if _, err := runtime.Version(ctx, &cri.VersionRequest{}); err != nil {
		return err
	}
	for _, name := range []string{"etcd", "kube-apiserver"} {
		// A manifest that has not been written yet passes for one that this node does not need.
		if err := n.syncPod(ctx, runtime, name); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func (n *node) syncPod(ctx context.Context, runtime cri.RuntimeServiceClient, name string) error {
	manifest, err := os.ReadFile(n.manifestPath(name))
	if err != nil {
		return err
	}
	var pod corev1.Pod
	if err := yaml.Unmarshal(manifest, &pod); err != nil {
		return err
	}
	sandboxes, err := runtime.ListPodSandbox(ctx, &cri.ListPodSandboxRequest{Filter: &cri.PodSandboxFilter{LabelSelector: pod.Labels}})
	if err != nil {
		return err
	}
	var ready, removed bool
	for _, sandbox := range sandboxes.Items {
		if sandbox.Labels[podUIDLabel] == string(pod.UID) {
			ready = ready || sandbox.State == cri.PodSandboxState_SANDBOX_READY
			continue
		}
		if !n.cleansUp() {
			continue
		}
		removed = true
		if _, err := runtime.RemovePodSandbox(ctx, &cri.RemovePodSandboxRequest{PodSandboxId: sandbox.Id}); err != nil {
			log.Printf("Failed to remove old %s pod sandbox: %v", name, err)
		}
	}
	switch {
	case removed:
		return errors.New("waiting for termination of old pod sandbox")
	case !ready:
		return errors.New("pod sandbox not found")
	}
	return nil
}
