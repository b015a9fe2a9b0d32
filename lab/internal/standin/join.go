package standin

import (
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"os"
	"time"
)

// join asks `server` for the cluster's CA. A server with no etcd data of its own exits if that fails, and an agent waits.
func (n *node) join(ctx context.Context) error {
	url := n.flags.last("server", "")
	_, err := os.Stat(n.data("server/db/etcd/member/wal"))
	isMember := err == nil
	if url == "" || isMember {
		return nil
	}
	if !n.server {
		return waitFor(ctx, url, func() bool { return fetchCACerts(url) == nil })
	}
	if err := fetchCACerts(url); err != nil {
		return fmt.Errorf("preparing server: failed to validate token: failed to get CA certs: %w", err)
	}
	return nil
}

func fetchCACerts(url string) error {
	untrusting := &tls.Config{InsecureSkipVerify: true} // the CA is what is being fetched
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: untrusting, DisableKeepAlives: true}}
	response, err := client.Get(url + "/cacerts")
	if err != nil {
		return err
	}
	return response.Body.Close()
}
