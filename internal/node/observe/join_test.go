package observe

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rke2-steward/rke2-steward/internal/base/clock"
	"github.com/rke2-steward/rke2-steward/internal/base/testtree"
)

func certificate(content string) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(content)}))
}

func TestCanJoin(t *testing.T) {
	supervisor := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/cacerts" || r.Header.Get("Authorization") != "" {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, certificate("the new CA"), certificate("the CA"))
	}))
	defer supervisor.Close()
	gone := httptest.NewTLSServer(nil)
	gone.Close()
	withLogin := func(url string) string { return strings.Replace(url, "://", "://user:hunter2@", 1) }

	for _, c := range []struct{ url, ca, want string }{
		{supervisor.URL, "the CA", "<nil>"},
		{withLogin(supervisor.URL) + "/", "the CA", "<nil>"},
		{supervisor.URL, "another CA", "serves another cluster CA"},
		{supervisor.URL + "/elsewhere", "the CA", "status 404"},
		{withLogin(gone.URL), "the CA", "connection refused"},
	} {
		node, err := (&Observer{Clock: clock.System{}, FS: testtree.New(t, testtree.Files{
			"config.yaml": "disable-etcd: true\nserver: " + c.url, "/var/lib/rancher/rke2/agent/server-ca.crt": certificate(c.ca),
		})}).Files(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		if got := fmt.Sprint(CanJoin(t.Context(), node)); !strings.Contains(got, c.want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s: %s, want %s", c.url, got, c.want)
		}
	}
}
