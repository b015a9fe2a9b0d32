package rig

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"runtime"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
)

// API is one API server, as one user reaches it.
type API struct {
	url     string
	client  *http.Client
	auditID string
}

// Unkept returns the API through a new connection for each request, as kubectl makes them.
func (a API) Unkept() API {
	transport := a.client.Transport.(*http.Transport).Clone()
	transport.DisableKeepAlives = true
	a.client = &http.Client{Timeout: a.client.Timeout, Transport: transport}
	return a
}

// WithAuditID returns the API with an id by which its requests can be found in the audit log.
func (a API) WithAuditID(id string) API {
	a.auditID = id
	return a
}

// Send makes a request with a JSON body.
func (a API) Send(method, path, body string) (status int, answer string, err error) {
	request, err := http.NewRequest(method, a.url+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	if a.auditID != "" {
		request.Header.Set("Audit-ID", a.auditID)
	}
	response, err := a.client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	return response.StatusCode, string(data), err
}

// Get fails unless a path answers with 200.
func (a API) Get(path string) error {
	status, _, err := a.Send(http.MethodGet, path, "")
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: status %d", path, status)
	}
	return err
}

// API returns the node's API server, for a user in a group. A lab node's is reached from the lab's bridge.
func (n Node) API(user, group string) (API, error) {
	authorities := hostTLS
	address := "127.0.0.1"
	transport := &http.Transport{}
	if !n.isHost {
		saved, err := os.ReadFile(n.dir(addressFile))
		if err != nil {
			return API{}, err
		}
		authorities = n.lab.dir("bootstrap")
		address = string(saved)
		transport.DialContext = n.lab.dial
	}
	dir, err := os.MkdirTemp("", "credentials")
	if err != nil {
		return API{}, err
	}
	defer os.RemoveAll(dir)
	if err := pki.Issue(dir+"/user", authorities+"/client-ca", pki.Leaf{User: user, Group: group}); err != nil {
		return API{}, err
	}
	transport.TLSClientConfig, err = pki.ClientConfig(dir+"/user", authorities+"/server-ca")
	client := &http.Client{Timeout: 20 * time.Second, Transport: transport}
	return API{url: "https://" + net.JoinHostPort(address, "6443"), client: client}, err
}

// dial connects from inside the bridge's network namespace, and from nowhere else.
func (l Lab) dial(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = l.onBridge(func() error {
		conn, err = (&net.Dialer{Timeout: 2 * time.Second}).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// Listen opens a port that the nodes reach at BridgeAddress.
func (l Lab) Listen(port int) (listener net.Listener, err error) {
	err = l.onBridge(func() error {
		listener, err = net.Listen("tcp", fmt.Sprint(BridgeAddress, ":", port))
		return err
	})
	return listener, err
}

func (l Lab) onBridge(do func() error) error {
	holder, err := l.networkHolder("bridge")
	if err != nil {
		return err
	}
	bridge, err := os.Open(fmt.Sprintf("/proc/%d/ns/net", holder))
	if err != nil {
		return err
	}
	defer bridge.Close()
	// The thread goes back rather than ending, which would kill any child that was started from it with Pdeathsig.
	runtime.LockOSThread()
	own, err := os.Open("/proc/thread-self/ns/net")
	if err != nil {
		runtime.UnlockOSThread()
		return err
	}
	defer own.Close()
	if err = unix.Setns(int(bridge.Fd()), unix.CLONE_NEWNET); err == nil {
		err = do()
	}
	if err := unix.Setns(int(own.Fd()), unix.CLONE_NEWNET); err != nil {
		return err
	}
	runtime.UnlockOSThread()
	return err
}
