package kube

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func clientOf(t *testing.T, handler http.HandlerFunc) *Client {
	server := httptest.NewTLSServer(handler)
	t.Cleanup(server.Close)
	trusting := &tls.Config{RootCAs: server.Client().Transport.(*http.Transport).TLSClientConfig.RootCAs}
	return NewClient(trusting, server.Listener.Addr().String())
}

func TestAnAPIThatIsOffHoldsUpNoCorrection(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.URL.Path, "/apis/") {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"items": [{"metadata": {"name": "web"}}]}`)
	})
	var seen []string
	err := client.Workloads(t.Context(), func(workload Workload) { seen = append(seen, workload.Name) })
	if err != nil || fmt.Sprint(seen) != "[Pod/web]" {
		t.Errorf("the workloads are %v, %v", seen, err)
	}
	if err := client.SaveLock(t.Context(), Lock{Holder: "a"}); !errors.Is(err, errNoLeases) || IsOvertaken(err) {
		t.Errorf("taking the lock gives %v", err)
	}
}

func TestReloadsAreReadFromTheMetrics(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `apiserver_authorization_config_controller_last_config_info{apiserver_id_hash="sha256:aa",hash="sha256:bb"} 1
apiserver_authentication_config_controller_automatic_reload_last_timestamp_seconds{apiserver_id_hash="sha256:aa",status="failure"} 2e+09
apiserver_authentication_config_controller_automatic_reload_last_timestamp_seconds{apiserver_id_hash="sha256:aa",status="success"} 1e+09
`)
	})
	got, err := client.Reloads(t.Context())
	authn := got["authentication-config"]
	if err != nil || got["authorization-config"].Hash != "bb" || authn.Hash != "" || authn.Succeeded.Unix() != 1e9 || authn.Failed.Unix() != 2e9 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestNewNamespacesAreWatchedWhileTheCacheIsBehindEtcd(t *testing.T) {
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Get("resourceVersion") == "" {
			fmt.Fprint(w, `{"type": "ERROR", "object": {"message": "Timeout: Too large resource version: 338, current: 31"}}`)
			return
		}
		fmt.Fprint(w, `{"type": "ADDED", "object": {"metadata": {"name": "new"}}}`)
	})
	var seen []string
	err := client.WatchUnready(t.Context(), func(name string) { seen = append(seen, name) })
	if fmt.Sprint(seen) != "[new]" {
		t.Errorf("the namespaces are %v, %v", seen, err)
	}
}
