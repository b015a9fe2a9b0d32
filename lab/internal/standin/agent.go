package standin

import (
	"context"
	"errors"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"time"
)

const (
	criSocket = "/run/k3s/containerd/containerd.sock"

	// PauseImage and EtcdImage name images that the lab builds, and that a node has before its first start.
	PauseImage = "index.docker.io/rancher/mirrored-pause:3.6"
	EtcdImage  = "index.docker.io/rancher/hardened-etcd:lab"
)

// A node may not touch the cgroup controllers, the kernel's settings or iptables.
const (
	containerdConfig = `version = 2
root = "/var/lib/containerd"
state = "/run/k3s/containerd"
[grpc]
  address = "` + criSocket + `"
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "` + PauseImage + `"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  disable_hugetlb_controller = true
[plugins."io.containerd.grpc.v1.cri".cni]
  bin_dir = "/usr/lib/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc.options]
  BinaryName = "/usr/local/bin/runc-rootless"
`
)

func (n *node) startAgent(ctx context.Context) error {
	containerdFile := n.data("agent/etc/containerd/config.toml")
	registries, err := n.readRegistries(ctx)
	if err != nil {
		return err
	}
	registryConfig, err := n.configureRegistries(registries)
	if err := errors.Join(err, writeFile(containerdFile, containerdConfig+registryConfig, 0o600)); err != nil {
		return err
	}
	go supervise(ctx, n.data("agent/containerd/containerd.log"), "containerd", "--config", containerdFile)
	if err := waitFor(ctx, "containerd", func() bool { return listens("unix", criSocket) }); err != nil {
		return err
	}
	n.importImages(ctx)
	return n.startKubelet(ctx)
}

func listens(network, address string) bool {
	conn, err := net.Dial(network, address)
	return err == nil && conn.Close() == nil
}

// supervise keeps a child running for as long as this process lives.
func supervise(ctx context.Context, logPath, program string, args ...string) {
	runtime.LockOSThread() // Pdeathsig follows the thread.
	for ctx.Err() == nil {
		log.Printf("%s exited: %v", filepath.Base(program), runLogged(logPath, program, args))
		time.Sleep(5 * time.Second)
	}
}

func runLogged(logPath, program string, args []string) error {
	if err := os.MkdirAll(filepath.Dir(logPath), 0o700); err != nil {
		return err
	}
	logFile, err := os.OpenFile(logPath, os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer logFile.Close()
	child := exec.Command(program, args...)
	child.Stdout, child.Stderr = logFile, logFile
	child.Env = append([]string{"PATH=" + os.Getenv("PATH")}, FrugalEnv...) // above all, no NOTIFY_SOCKET
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return child.Run()
}

// balance makes a loopback address lead to a port of another node.
func (n *node) balance(address, port string) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go forward(client, net.JoinHostPort(n.joinHost(), port))
		}
	}()
	return nil
}

func forward(client net.Conn, address string) {
	defer client.Close()
	server, err := net.DialTimeout("tcp", address, 3*time.Second)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(server, client)
	}()
	_, _ = io.Copy(client, server)
}
