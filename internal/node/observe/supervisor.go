package observe

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"
)

// ServersWantKubeProxy asks RKE2's supervisor whether the node is to run kube-proxy, as RKE2 itself does. Nothing on the
// node's disk tells: every start deletes kube-proxy's manifest, and writes it again only if all goes well.
func ServersWantKubeProxy(ctx context.Context, n *Node) (bool, error) {
	credentials, err := n.credentials("agent/server-ca.crt", "agent/client-kubelet")
	if err != nil {
		return false, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+n.LocalSupervisor()+"/v1-rke2/config", nil)
	if err != nil {
		return false, err
	}
	body, err := fetch(request, &http.Transport{TLSClientConfig: credentials, DisableKeepAlives: true})
	if err != nil {
		return false, fmt.Errorf("RKE2's supervisor at %s does not answer: %w", request.URL.Host, err)
	}
	var config struct{ DisableKubeProxy bool }
	if json.Unmarshal(body, &config) != nil {
		return false, fmt.Errorf("the answer of RKE2's supervisor at %s is not its config", request.URL.Host)
	}
	return !config.DisableKubeProxy, nil
}

// fetch makes one request of a supervisor, and returns the body of a 200.
func fetch(request *http.Request, transport *http.Transport) ([]byte, error) {
	const timeout, largest = 5 * time.Second, 1 << 20
	response, err := (&http.Client{Timeout: timeout, Transport: transport}).Do(request)
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return nil, failed.Err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("status %d", response.StatusCode)
	}
	return io.ReadAll(io.LimitReader(response.Body, largest))
}
