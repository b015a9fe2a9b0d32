package prove

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

func apiServerReady(ctx context.Context, s Subject) Verdict {
	if s.client == nil {
		return verdict(Pending, "%v", s.ClusterErr)
	}
	if err := s.client.Local().Ready(ctx); err != nil {
		return verdict(Pending, "%v", err)
	}
	return passed("the API server is ready")
}

var badSettings = regexp.MustCompile(`unknown flag|invalid argument|invalid configuration|failed to (parse|load|validate|set feature)`)

// kubeletAccepts fails a kubelet that exits on its own settings. The API server outlives it, and would hide that.
func kubeletAccepts(_ context.Context, s Subject) Verdict {
	log := s.FS.Stat(s.Base.DataPath("agent/logs/kubelet.log"))
	if log.Err != nil || log.Modified.Before(s.Service.Started) || s.Verified() {
		return passed()
	}
	// A kubelet that runs has not exited, whatever a pod has made it log.
	if _, err := s.ProcessOf(rke2.Kubelet); err == nil {
		return passed()
	}
	if words, ended := endsInError(tail(log.Path)); ended && badSettings.MatchString(words) && s.Now.Sub(log.Modified) < time.Minute {
		return exited(rke2.Kubelet, "the kubelet exited: %s", words)
	}
	return passed()
}

func kubeletHealthy(ctx context.Context, s Subject) Verdict {
	kubelet := rke2.ComponentNamed(rke2.Kubelet)
	process, err := s.ProcessOf(rke2.Kubelet)
	if err != nil {
		return notRunning(kubelet, err)
	}
	endpoint := kubelet.Health(s.Config.Flags(kubelet.ArgKey))
	if endpoint.Port == "" { // turned off; the Node's condition is all there is
		if s.Cluster == nil || !s.Cluster.Self.Ready {
			return verdict(Pending, "the Node is not Ready")
		}
	} else if err := healthzOf(ctx, process, endpoint, "/healthz"); err != nil {
		return verdict(Pending, "the kubelet is not healthy: %v", err)
	}
	return passed("the kubelet is healthy")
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
	process, err := s.ProcessOf(rke2.Etcd)
	if err != nil {
		return notRunning(rke2.ComponentNamed(rke2.Etcd), err)
	}
	if err := healthzOf(ctx, process, endpoint, "/health"); err != nil {
		return verdict(Pending, "this node's etcd member is not healthy: %v", err)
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

// healthzOf asks a process, at an address where no other one can answer for it.
func healthzOf(ctx context.Context, process rke2.Process, endpoint rke2.Endpoint, path string) error {
	hosts := process.HostsOf(endpoint)
	if len(hosts) == 0 {
		return fmt.Errorf("it does not listen on port %s", endpoint.Port)
	}
	return healthz(ctx, endpoint.Scheme+"://"+net.JoinHostPort(hosts[0], endpoint.Port)+path)
}

func healthz(ctx context.Context, address string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return err
	}
	// These components may make up their own certificates. Like the kubelet's probe, this one sends no credentials.
	anyCertificate := &tls.Config{InsecureSkipVerify: true} //nolint:gosec // see above
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: anyCertificate}}
	response, err := client.Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	defer response.Body.Close()
	// An operator may have closed the path to anonymous callers. Then an answer is all there is to go by.
	isClosed := response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden
	if response.StatusCode != http.StatusOK && !isClosed {
		return errors.New(response.Status)
	}
	return nil
}
