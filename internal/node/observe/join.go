package observe

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"

	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// CanJoin makes the first request of RKE2's next start, if that start depends on the `server` URL. It sends no token.
func CanJoin(ctx context.Context, n *Node) error {
	server := n.ServerNeededAtStart()
	if server == "" {
		return nil
	}
	shown := rke2.Mask("server", server)
	served, err := fetchCA(ctx, server)
	if err != nil {
		return fmt.Errorf("the server URL, %s, does not answer: %w", shown, err)
	}
	own := n.FS.Read(n.Base.DataPath("agent/server-ca.crt"))
	if own.Err == nil && !shareCertificate(served, own.Data) {
		return fmt.Errorf("the server URL, %s, serves another cluster CA than this node has", shown)
	}
	return nil
}

// shareCertificate is true also during a rotation of the CA, when one bundle has more certificates than the other.
func shareCertificate(a, b []byte) bool {
	for ours, rest := pem.Decode(a); ours != nil; ours, rest = pem.Decode(rest) {
		for theirs, more := pem.Decode(b); theirs != nil; theirs, more = pem.Decode(more) {
			if bytes.Equal(ours.Bytes, theirs.Bytes) {
				return true
			}
		}
	}
	return false
}

func fetchCA(ctx context.Context, server string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server+"/cacerts", nil)
	if err != nil {
		return nil, errors.New("it is not a URL") // the parser's error would quote any password in it
	}
	request.URL.User = nil
	// Like RKE2, this trusts no CA yet and uses no proxy.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	return fetch(request, transport)
}
