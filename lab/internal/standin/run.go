package standin

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
)

// Where the lab puts what a real rke2 carries inside itself or gets from its first server.
const (
	BundleDir    = "/usr/local/lib/rke2-lab"
	BootstrapDir = "/usr/local/share/rke2-lab"
)

// FrugalEnv has Go programs spend memory to save processor time, since a dozen control planes may share two cores.
// Kubernetes, etcd and containerd get it, and the steward never does.
var FrugalEnv = []string{"GOMAXPROCS=1", "GOGC=400"}

// Authorities are the certificate authorities that all nodes of a cluster share.
var Authorities = []string{"server-ca", "client-ca", "request-header-ca", "service", "etcd/server-ca", "etcd/peer-ca"}

const (
	pollInterval = 200 * time.Millisecond
	readyTimeout = 15 * time.Minute // then RKE2 exits, and systemd starts it again
)

type node struct {
	flags   Flags
	version string
	release
	server   bool
	name, ip string
}

func (n *node) data(elem ...string) string {
	return filepath.Join(append([]string{n.flags.last("data-dir", "/var/lib/rancher/rke2")}, elem...)...)
}

func (n *node) tls(name string) string { return n.data("server/tls", name) }
func (n *node) runsEtcd() bool         { return n.server && !n.flags.on("disable-etcd") }
func (n *node) runsAPIServer() bool    { return n.server && !n.flags.on("disable-apiserver") }

// Run is `rke2 server` or `rke2 agent`. When ctx ends it returns, and leaves the pods running.
func Run(ctx context.Context, version, role string, args []string) error {
	flags, err := loadFlags(args)
	if err != nil {
		return err
	}
	n := &node{flags: flags, version: version, server: role == "server"}
	if n.release, err = parseRelease(version); err != nil {
		return err
	}
	// Like RKE2, it prefers the programs that it has brought.
	if err := os.Setenv("PATH", BundleDir+"/bin:"+os.Getenv("PATH")); err != nil {
		return err
	}
	join := func() error { return n.join(ctx) }
	for _, step := range []func() error{n.identify, n.checkProfile, n.writePodSecurity, join, n.writeCredentials, n.linkPrograms} {
		if err := step(); err != nil {
			return err
		}
	}
	if err := n.start(ctx); err != nil {
		return err
	}
	log.Print("rke2 is up and running")
	if _, err := daemon.SdNotify(false, daemon.SdNotifyReady); err != nil {
		return err
	}
	if n.server {
		go n.labelNode(ctx)
	}
	<-ctx.Done()
	return nil
}

// linkPrograms makes <data>/bin lead to the programs that it has brought, kubectl among them.
func (n *node) linkPrograms() error {
	if err := os.RemoveAll(n.data("bin")); err != nil {
		return err
	}
	return os.Symlink(BundleDir+"/bin", n.data("bin"))
}

func (n *node) identify() error {
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	addresses, err := net.LookupHost(hostname)
	if err != nil {
		return err
	}
	n.name = strings.ToLower(n.flags.last("node-name", hostname))
	n.ip = cmp.Or(n.flags.first("node-ip"), addresses[0])
	return nil
}

// start returns when RKE2 would say that it is ready. The agent, the control plane and the
// watch over the static pods start side by side, and none of them waits for another.
func (n *node) start(ctx context.Context) error {
	if err := os.MkdirAll(n.data("agent/pod-manifests"), 0o700); err != nil {
		return err
	}
	if n.deletesKubeProxy() || n.flags.on("disable-kube-proxy") {
		if err := os.RemoveAll(n.manifestPath("kube-proxy")); err != nil {
			return err
		}
	}
	if !n.runsAPIServer() {
		if err := n.balance(n.apiAddress(), "6443"); err != nil {
			return err
		}
	}
	if !n.server {
		if err := n.balance(n.supervisorBalancer(), supervisorPort); err != nil {
			return err
		}
	}
	parts := []func(context.Context) error{n.startAgent}
	if n.server {
		parts = append(parts, n.startServer, n.syncPods)
	}
	results := make(chan error, len(parts))
	for _, part := range parts {
		go func() { results <- part(ctx) }()
	}
	for range parts {
		if err := <-results; err != nil {
			return err
		}
	}
	// RKE2 does not wait for kube-proxy before it says that it is ready.
	go func() {
		if err := n.startKubeProxy(ctx); err != nil {
			log.Printf("Failed to start kube-proxy: %v", err)
		}
	}()
	if n.server && !n.runsAPIServer() {
		return nil
	}
	return n.awaitAPIServer(ctx)
}

// awaitAPIServer takes whichever process answers, the one from before this start included.
func (n *node) awaitAPIServer(ctx context.Context) error {
	client, err := pki.ClientConfig(n.data("agent/client-kubelet"), n.data("agent/server-ca"))
	if err != nil {
		return err
	}
	return waitFor(ctx, "the API server", func() bool { return answers("https://"+n.apiAddress()+"/readyz", client) })
}

func (n *node) startServer(ctx context.Context) error {
	if err := n.serveSupervisor(); err != nil {
		return err
	}
	if n.cleansUp() {
		if err := os.RemoveAll(n.manifestPath("kube-apiserver")); err != nil {
			return err
		}
	}
	if n.runsEtcd() {
		if err := n.startEtcd(ctx); err != nil {
			return err
		}
	}
	if !n.runsAPIServer() {
		return nil
	}
	return n.startControlPlane(ctx)
}

func waitFor(ctx context.Context, what string, done func() bool) error {
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return fmt.Errorf("waiting for %s: %w", what, ctx.Err())
		case <-time.After(pollInterval):
		}
	}
	return nil
}

func answers(url string, config *tls.Config) bool {
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	response, err := client.Get(url)
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK
}

// writeFile replaces a file by rename, from a name that the kubelet ignores.
func writeFile(path, content string, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	temporary := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".tmp")
	if err := os.WriteFile(temporary, []byte(content), mode); err != nil {
		return err
	}
	return os.Rename(temporary, path)
}
