// Package handover ends the old API server of a restart at the moment when the new one is about to start.
//
// Left alone, the kubelet starts the new API server some seconds before it ends the old one. The new one then finds
// its port taken, exits, and waits out the kubelet's back-off, with the old one gone. If the two share the port
// instead, they also share the audit log, and the old one overwrites the new one's events.
//
// A handover only ever stops a container that the kubelet and RKE2 are both about to stop.
package handover

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/node/cri"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

const (
	// pollInterval is short, since the old API server must let its port go in the time that the new container takes to start.
	pollInterval = 40 * time.Millisecond
	// grace is what the old API server gets to finish its requests and flush its audit events. The kubelet gives it no more.
	grace = 2 * time.Second
)

// runtime is the part of cri.Runtime that a handover needs.
type runtime interface {
	StaticPods(ctx context.Context, component string) ([]cri.Pod, error)
	Stop(ctx context.Context, container string, grace time.Duration) error
}

// Watcher makes handovers in the background, for as long as it is armed. Its methods are for one goroutine.
type Watcher struct {
	cancel context.CancelFunc
}

// Arm starts to watch a node, unless the watcher does so already.
func (w *Watcher) Arm(node *rke2.Snapshot) {
	if w.cancel != nil {
		return
	}
	h := handover{
		runtime:  node.Runtime(),
		manifest: manifestReader(node.Base.ManifestPath(rke2.KubeAPIServer)),
		listens:  listens,
		lingers:  lingers,
	}
	ctx, cancel := context.WithCancel(context.Background())
	w.cancel = cancel
	go h.run(ctx)
}

// Disarm ends the watch, if there is one.
func (w *Watcher) Disarm() {
	if w.cancel != nil {
		w.cancel()
		w.cancel = nil
	}
}

// manifestReader returns a function that reads the manifest as it is then, and parses it only if it has changed.
func manifestReader(path string) func() rke2.Manifest {
	tree := hostfs.New("/")
	var data []byte
	var manifest rke2.Manifest
	return func() rke2.Manifest {
		if file := tree.Read(path); !hostfs.Same(file.Data, data) {
			data = file.Data
			manifest = rke2.ParseManifest(file)
		}
		return manifest
	}
}

func listens(pid int) bool {
	process, err := rke2.ProcessAt(pid)
	return err == nil && len(rke2.Sockets{}.Listeners(process)) > 0
}

// lingers reports whether an API server keeps its port for longer than its grace after SIGTERM.
func lingers(pid int) bool {
	process, _ := rke2.ProcessAt(pid)
	delay, _ := time.ParseDuration(process.Flags.Last("shutdown-delay-duration").Value)
	return delay >= grace
}

type handover struct {
	runtime  runtime
	manifest func() rke2.Manifest
	listens  func(pid int) bool
	lingers  func(pid int) bool

	// settled is the uid of a manifest for which no old API server is left.
	settled string
	// asked has the stops that the runtime has been asked for.
	asked []stop
}

func (h *handover) run(ctx context.Context) {
	wait.NonSlidingUntilWithContext(ctx, h.stopWhatIsDue, pollInterval)
}

func (h *handover) stopWhatIsDue(ctx context.Context) {
	for _, stop := range h.look(ctx) {
		// A stop that fails leaves the old API server to the kubelet, as if there were no handover.
		go func() { _ = h.runtime.Stop(ctx, stop.container, stop.grace) }()
	}
}

type stop struct {
	container string
	grace     time.Duration
}

// look returns the containers that are to be stopped now.
func (h *handover) look(ctx context.Context) []stop {
	manifest := h.manifest()
	if manifest.UID == "" || manifest.UID == h.settled {
		return nil
	}
	pods, err := h.runtime.StaticPods(ctx, string(rke2.KubeAPIServer))
	hasMoved := h.manifest().UID != manifest.UID
	if err != nil || hasMoved {
		return nil
	}

	var old []cri.Pod
	var next *cri.Pod
	for _, pod := range pods {
		if pod.UID == manifest.UID && pod.Ready {
			next = &pod
		} else if pod.UID != manifest.UID && pod.PID != 0 {
			old = append(old, pod)
		}
	}
	if next == nil {
		return nil
	}
	if len(old) == 0 {
		h.settled = manifest.UID
		return nil
	}

	// The new API server takes its port before it can write its first audit event. From then on the old one must write none.
	isAboutToAudit := manifest.Flags.AuditLogFile() != "" && next.PID != 0 && h.listens(next.PID)
	var stops []stop
	for _, pod := range old {
		due := stop{container: pod.Container, grace: grace}
		// One that lingers would be killed anyway, and only after it has kept the port from the new one.
		if isAboutToAudit || h.lingers(pod.PID) {
			due.grace = 0
		}
		if !slices.Contains(h.asked, due) {
			h.asked = append(h.asked, due)
			stops = append(stops, due)
		}
	}
	return stops
}
