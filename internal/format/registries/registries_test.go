package registries

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"io/fs"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
)

func parse(text string) (Config, finding.List) { return Parse("/registries.yaml", []byte(text)) }

func codes(t *testing.T, found finding.List) string {
	var all []string
	for _, one := range found {
		all = append(all, fmt.Sprint(one.Severity, " ", one.Code))
	}
	if strings.Contains(fmt.Sprint(found), "hunter2") {
		t.Errorf("a secret in %v", found)
	}
	return strings.Join(all, ", ")
}

// registry is a TLS server whose own certificate and key are at /cert and /key.
func registry(t *testing.T, clientAuth tls.ClientAuthType, handler http.HandlerFunc) (host string, read func(string) hostfs.File) {
	server := httptest.NewUnstartedServer(handler)
	server.TLS, server.Config.ErrorLog = &tls.Config{ClientAuth: clientAuth, MaxVersion: tls.VersionTLS12}, log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	key, _ := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	files := map[string][]byte{
		"/cert": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
		"/key":  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}),
	}
	return server.Listener.Addr().String(), func(path string) hostfs.File {
		if files[path] == nil {
			return hostfs.File{Err: fs.ErrNotExist}
		}
		return hostfs.File{Data: files[path]}
	}
}

func TestKindsOfFault(t *testing.T) {
	_, read := registry(t, tls.NoClientCert, nil)
	const mirror = "mirrors: {docker.io: {endpoint: ['https://cache.test:5000']}}\n"
	for text, want := range map[string]string{
		"configs: {r.test: {tls: {insecure_skip_verify: true}}}":                                                                          "",
		"configs: {r.test: {auth: {username: u, password: 0123}}}":                                                                        "",
		mirror + "configs: {'cache.test:5000': {tls: {ca_file: /cert, cert_file: /cert, key_file: /key}}, quay.io: {auth: {auth: dTpw}}}": "",
		"configs: {r.test: {insecure_skip_verify: true}}":                                                                                 "warning unknown-key",
		"configs: {r.test: {auth: {token: hunter2}}}":                                                                                     "warning unknown-key",
		"configs: {r.test: {auth: {password:hunter2}}}":                                                                                   "warning unknown-key",
		"mirrors: {a.test: {endpoint: b.test}}":                                                                                           "error wrong-type",
		`configs: {r.test: {tls: {insecure_skip_verify: "true"}}}`:                                                                        "error wrong-type",
		"mirrors:\n  *:\n":                                                         "error yaml-invalid",
		"mirrors: {'https://u:hunter2@a.test': {}}":                                "warning registry-invalid",
		"mirrors: {a.test/project: {}}":                                            "warning registry-invalid",
		"mirrors: {a.test: {rewrite: {'(': x}}}":                                   "warning registry-invalid",
		"mirrors: {a.test: {rewrite: {'^a/.*': b/$1}}}":                            "warning registry-invalid",
		"configs: {r.test: {auth: {auth: hunter2}}}":                               "warning registry-invalid",
		mirror + "configs: {docker.io: {tls: {insecure_skip_verify: true}}}":       "warning registry-setting-unused",
		mirror + "configs: {cache.test: {auth: {username: u, password: hunter2}}}": "warning registry-setting-unused",
		"configs: {r.test: {tls: {ca_file: /gone}}}":                               "warning registry-certificate-unusable",
		"configs: {r.test: {tls: {ca_file: /key}}}":                                "warning registry-certificate-unusable",
		"configs: {r.test: {tls: {cert_file: /cert}}}":                             "warning registry-certificate-unusable",
		"configs: {r.test: {tls: {cert_file: /cert, key_file: /cert}}}":            "warning registry-certificate-unusable",
	} {
		config, found := parse(text)
		if got := codes(t, append(found, config.Judge(read, time.Now())...)); got != want {
			t.Errorf("%s: %q, want %q", text, got, want)
		}
	}
	config, _ := parse("configs: {r.test: {tls: {ca_file: /cert}}}")
	if found := config.Judge(read, time.Now().AddDate(200, 0, 0)); !strings.Contains(fmt.Sprint(found), "expired on") {
		t.Error(found)
	}
}

func TestACertificateWithCRLineEndsIsRefusedForThem(t *testing.T) {
	_, read := registry(t, tls.NoClientCert, nil)
	readWithCR := func(path string) hostfs.File {
		file := read(path)
		file.Data = []byte(strings.ReplaceAll(string(file.Data), "\n", "\r"))
		return file
	}
	for _, settings := range []string{"ca_file: /cert", "cert_file: /cert, key_file: /key"} {
		config, _ := parse("configs: {r.test: {tls: {" + settings + "}}}")
		if found := config.Judge(readWithCR, time.Now()); !strings.Contains(fmt.Sprint(found), "end in CR alone") {
			t.Errorf("%s: %v", settings, found)
		}
	}
}

func TestOver(t *testing.T) {
	base, _ := parse("{mirrors: {a: {endpoint: [x, 'y']}, '*': }, configs: {h: {auth: {auth: old}, tls: {ca_file: /ca}}}}")
	ours, _ := parse("{mirrors: {a: {endpoint: ['y', z]}}, configs: {h: {auth: {username: u, password: 0123}, tls: {insecure_skip_verify: yes}}}}")
	want := `configs: h: auth: password: "0123" username: u tls: ca_file: /ca insecure_skip_verify: true mirrors: '*': null a: endpoint: - "y" - z - x`
	if got := strings.Join(strings.Fields(string(ours.Over(base).Bytes())), " "); got != want {
		t.Error(got)
	}
}

func TestHostsFile(t *testing.T) {
	const file = "server = \"https://quay.io/v2\"\nca = [\"/own\"]\n[host]\n[host.\"https://cache:5000/v2\"]\n  client = [[\"/c\", \"/k\"]]\n  skip_verify = true\n"
	for endpoint, want := range map[Endpoint]bool{
		{Host: "quay.io", TLS: TLS{CA: "/own"}}:                                               true,
		{Host: "quay.io", TLS: TLS{SkipVerify: true}}:                                         false,
		{Host: "cache:5000", Mirror: true, TLS: TLS{Cert: "/c", Key: "/k", SkipVerify: true}}: true,
		{Host: "cache:5000", Mirror: true, TLS: TLS{CA: "/own"}}:                              false,
		{Host: "other", Mirror: true}:                                                         false,
	} {
		if err := endpoint.In([]byte(file)); (err == nil) != want {
			t.Errorf("%+v: %v", endpoint, err)
		}
	}
}

func TestAskTellsFaultsApart(t *testing.T) {
	guarded := func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/token" && password == "hunter2":
			fmt.Fprint(w, `{"token": "granted"}`)
		case r.Header.Get("Authorization") != "Bearer granted":
			w.Header().Set("WWW-Authenticate", `Bearer realm="https://`+r.Host+`/token",service="s"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	}
	host, read := registry(t, tls.NoClientCert, guarded)
	mutual, _ := registry(t, tls.RequireAnyClientCert, func(http.ResponseWriter, *http.Request) {})
	plain, closed := httptest.NewServer(http.NotFoundHandler()), httptest.NewServer(http.NotFoundHandler())
	defer plain.Close()
	closed.Close()
	const login = "auth: {username: u, password: hunter2}"
	for _, c := range [][3]string{
		{"https://" + host, "tls: {ca_file: /cert}, " + login, "info registry-answers"},
		{"https://" + host, "tls: {insecure_skip_verify: true}, " + login, "info registry-answers"},
		{"https://" + host, login, "error registry-certificate-failed"},
		{"https://" + host, "tls: {ca_file: /cert}", "error registry-login-failed"},
		{"https://" + host, "tls: {ca_file: /cert}, auth: {username: u, password: hunter22}", "error registry-login-failed"},
		{"http://" + host, "", "error registry-plain-http"},
		{"https://" + mutual, "tls: {ca_file: /cert}", "error registry-certificate-failed"},
		{"https://" + mutual, "tls: {ca_file: /cert, cert_file: /cert, key_file: /key}", "info registry-answers"},
		{"https://" + plain.Listener.Addr().String(), "tls: {insecure_skip_verify: true}", "error registry-plain-http"},
		{closed.URL, "", "error registry-connection-failed"},
	} {
		config, _ := parse(fmt.Sprintf("{mirrors: {r.test: {endpoint: [%q]}}, configs: {%q: {%s}}}", c[0], strings.Split(c[0], "//")[1], c[1]))
		prober := Prober{Read: read, Proxy: func(*url.URL) (*url.URL, error) { return nil, nil }}
		if got := codes(t, prober.Ask(t.Context(), config)); got != c[2] {
			t.Errorf("%s with %s: %s", c[0], c[1], got)
		}
	}
	if got := classify(Endpoint{}, &url.Error{Err: &net.OpError{Err: &net.DNSError{}}}); got.Code != finding.RegistryNameFailed {
		t.Error(got)
	}
}
