package rig

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
	"github.com/rke2-steward/rke2-steward/lab/internal/standin"
)

// Bench runs bare API servers on loopback, for questions that need no node.
type Bench struct {
	dir, etcdURL string
	etcd         *process
}

// NewBench starts an etcd that keeps its data in dir.
func (l Lab) NewBench(ctx context.Context, dir string) (*Bench, error) {
	base, err := l.baseTree(ctx)
	if err != nil {
		return nil, err
	}
	b := &Bench{dir: dir, etcdURL: "http://127.0.0.1:" + freePort()}
	leaf := pki.Leaf{User: "admin", Group: "system:masters", Hosts: []string{"127.0.0.1", "localhost"}}
	if err := errors.Join(pki.NewCA(dir+"/ca"), pki.Issue(dir+"/admin", dir+"/ca", leaf)); err != nil {
		return nil, err
	}
	b.etcd, err = start(dir+"/etcd.log", base+"/usr/bin/etcd", "--data-dir="+dir+"/etcd", "--listen-peer-urls=http://127.0.0.1:"+freePort(),
		"--listen-client-urls="+b.etcdURL, "--advertise-client-urls="+b.etcdURL)
	return b, err
}

// Close ends etcd.
func (b *Bench) Close() { b.etcd.Stop() }

// APIServer is a bare API server with an empty cluster of its own.
type APIServer struct {
	*process
	API
}

// ErrExited is the error of an API server that exits instead of becoming ready.
var ErrExited = errors.New("the API server exited")

// Start runs the kube-apiserver in a folder of binaries, and waits until it is ready.
func (b *Bench) Start(ctx context.Context, binaries string, flags ...string) (*APIServer, error) {
	port := freePort()
	config, err := pki.ClientConfig(b.dir+"/admin", b.dir+"/ca")
	if err != nil {
		return nil, err
	}
	server := &APIServer{API: API{url: "https://127.0.0.1:" + port, client: &http.Client{Timeout: 30 * time.Second, Transport: &http.Transport{TLSClientConfig: config}}}}
	logPath := filepath.Join(b.dir, port+".log")
	server.process, err = start(logPath, binaries+"/kube-apiserver", append([]string{
		"--etcd-servers=" + b.etcdURL, "--etcd-prefix=/" + rand.Text(), "--bind-address=127.0.0.1", "--secure-port=" + port,
		"--advertise-address=" + BridgeAddress, "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.43.0.0/16", "--allow-privileged",
		"--tls-cert-file=" + b.dir + "/admin.crt", "--tls-private-key-file=" + b.dir + "/admin.key", "--client-ca-file=" + b.dir + "/ca.crt",
		"--service-account-issuer=https://localhost", "--service-account-key-file=" + b.dir + "/ca.key", "--service-account-signing-key-file=" + b.dir + "/ca.key",
	}, flags...)...)
	if err != nil {
		return nil, err
	}
	var exit error
	err = Until(ctx, 2*time.Minute, func() error {
		select {
		case <-server.done:
			log, _ := os.ReadFile(logPath)
			exit = fmt.Errorf("%w: %s", ErrExited, log[max(0, len(log)-400):])
			return nil
		default:
			return errors.Join(server.Get("/readyz"), server.Get("/api/v1/namespaces/default"))
		}
	})
	if err := errors.Join(err, exit); err != nil {
		if server.Stop(); strings.Contains(err.Error(), "address already in use") {
			return b.Start(ctx, binaries, flags...) // someone took the port after freePort let go of it
		}
		return nil, err
	}
	return server, nil
}

type process struct {
	command *exec.Cmd
	done    chan struct{}
}

func start(logPath, program string, args ...string) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{command: exec.Command(program, args...), done: make(chan struct{})}
	p.command.Env = append(os.Environ(), standin.FrugalEnv...)
	p.command.Stdout, p.command.Stderr = log, log
	p.command.SysProcAttr = ownSession()
	p.command.SysProcAttr.Pdeathsig = syscall.SIGKILL
	if err := p.command.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.done)
		_ = p.command.Wait()
	}()
	return p, nil
}

// Stop kills the process and waits for it.
func (p *process) Stop() {
	_ = p.command.Process.Kill()
	<-p.done
}

func freePort() string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "0" // whoever uses it fails, and says why
	}
	defer listener.Close()
	return fmt.Sprint(listener.Addr().(*net.TCPAddr).Port)
}
