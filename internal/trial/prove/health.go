package prove

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func apiServerReady(ctx context.Context, s Subject) Verdict {
	if s.client == nil {
		return verdict(Pending, "%v", s.dialErr)
	}
	if err := s.client.Local().Ready(ctx); err != nil {
		return verdict(Pending, "%v", err)
	}
	return passed("the API server is ready")
}

var runtimeIsStarting = regexp.MustCompile(`validate service connection|rpc error: code = (Unavailable|Unknown desc = server is not initialized)`)

// kubeletAccepts fails a kubelet that has exited since RKE2 started. The API server outlives it, and would hide that.
func kubeletAccepts(_ context.Context, s Subject) Verdict {
	log := s.target.Files.Stat(s.Base.DataPath("agent/logs/kubelet.log"))
	if log.Err != nil || log.Modified.Before(s.Service.Started) || s.Verified() || s.Now.Sub(log.Modified) > time.Minute {
		return passed()
	}
	// A kubelet that runs has not exited, whatever a pod has made it log.
	if _, err := s.target.ProcessOf(rke2.Kubelet); !errors.Is(err, rke2.ErrNoProcess) {
		return passed()
	}
	lines := s.tail(log.Path)
	words, ended := endsInError(lines)
	// The processes were listed after s.Now. So whatever wrote the log before that has ended, and was no kubelet that is just starting.
	if !ended && log.Modified.Before(s.Now.Add(-clockSlack)) {
		words, ended = rke2.LastComplaint(lines)
	}
	if ended && !passingTrouble.MatchString(words) && !runtimeIsStarting.MatchString(words) {
		return exited(rke2.Kubelet, "the kubelet exited: %s", words)
	}
	return passed()
}

func kubeletHealthy(ctx context.Context, s Subject) Verdict {
	kubelet := rke2.ComponentNamed(rke2.Kubelet)
	process, err := s.target.ProcessOf(rke2.Kubelet)
	if err != nil {
		return notRunning(kubelet, err)
	}
	endpoint := kubelet.Health(process.Flags)
	// A config file may name another port. It may also have been edited since this very process was seen healthy.
	wasSeenHealthy := s.Verified() && process.Started.Before(s.State.Inputs.Taken)
	isElsewhere := len(s.target.HostsOf(process, endpoint)) == 0 && (wasSeenHealthy || movesKubeletHealth(s))
	if endpoint.Port != "" && !isElsewhere {
		return s.askHealth(ctx, kubelet.Title, process, endpoint, "/healthz")
	}
	// The health check is turned off or cannot be found, so the Node's condition is all there is.
	if ready := nodeReady(ctx, s); !ready.Healthy() {
		return ready
	}
	return passed("the kubelet is healthy")
}

func movesKubeletHealth(s Subject) bool {
	return slices.ContainsFunc(s.Kubelet().Files(), func(file rke2.KubeletFile) bool {
		config, _ := yamldoc.Parse(file.Path, s.Files.Read(file.Path).Data) // `check` reports a file that does not parse.
		return !file.IsGenerated && (config.Has("healthzPort") || config.Has("healthzBindAddress"))
	})
}

func nodeReady(_ context.Context, s Subject) Verdict {
	if s.Cluster == nil || !s.Cluster.Self.Ready {
		return verdict(Pending, "the Node is not Ready")
	}
	return passed("the Node is Ready")
}

// hasEtcdHealthPort is false where the operator has moved the port, perhaps behind TLS.
func hasEtcdHealthPort(s Subject) bool {
	return s.Role.HasEtcd() && !s.Config.Flags("etcd-arg").Has("listen-metrics-urls")
}

func etcdHealthy(ctx context.Context, s Subject) Verdict {
	if !hasEtcdHealthPort(s) { // /readyz covers etcd too
		return passed()
	}
	endpoint := rke2.Endpoint{Scheme: "http", Hosts: rke2.Loopbacks(), Port: "2381"}
	process, err := s.target.ProcessOf(rke2.Etcd)
	if err != nil {
		return notRunning(rke2.ComponentNamed(rke2.Etcd), err)
	}
	if health := s.askHealth(ctx, "this node's etcd member", process, endpoint, "/health"); !health.Healthy() {
		return health
	}
	return passed("the etcd member is healthy")
}

// notRunning is the verdict on a component whose process was not found.
func notRunning(component rke2.Component, why error) Verdict {
	if errors.Is(why, rke2.ErrNoProcess) {
		return verdict(Pending, "%s is not running", component.Title)
	}
	return verdict(Pending, "%v", why)
}

// askHealth asks a process, at an address where no other process can answer for it.
func (s Subject) askHealth(ctx context.Context, title string, process rke2.Process, endpoint rke2.Endpoint, path string) Verdict {
	hosts := s.target.HostsOf(process, endpoint)
	if len(hosts) == 0 {
		return verdict(Pending, "%s is not healthy: it does not listen on port %s", title, endpoint.Port)
	}
	if err := s.target.Healthz(ctx, endpoint.Scheme+"://"+net.JoinHostPort(hosts[0], endpoint.Port)+path); err != nil {
		return verdict(Pending, "%s is not healthy: %v", title, err)
	}
	return passed(title + " is healthy")
}
