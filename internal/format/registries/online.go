package registries

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const (
	dockerHubHost = "registry-1.docker.io"
	askTimeout    = 10 * time.Second
)

// Prober asks registries, as containerd on the node would.
type Prober struct {
	Read  func(path string) hostfs.File
	Proxy func(*url.URL) (*url.URL, error)
}

// Ask requests /v2/ of each endpoint that the config names, with exactly its TLS settings and credentials.
func (p Prober) Ask(ctx context.Context, config Config) (found finding.List) {
	var asked []Endpoint
	for _, endpoint := range config.Endpoints() {
		// A host in configs is there for the mirror endpoint of that name, if there is one.
		if !slices.ContainsFunc(asked, func(e Endpoint) bool { return e.URL == endpoint.URL || e.Host == endpoint.Host && !endpoint.Mirror }) {
			asked = append(asked, endpoint)
			found.Add(p.ask(ctx, endpoint, config.Get("configs", endpoint.Host, "auth")))
		}
	}
	return found
}

func (p Prober) client(settings TLS) (*http.Client, error) {
	config := &tls.Config{InsecureSkipVerify: settings.SkipVerify}
	if settings.CA != "" { // containerd adds it to the system's
		if config.RootCAs, _ = x509.SystemCertPool(); config.RootCAs == nil {
			config.RootCAs = x509.NewCertPool()
		}
		if !config.RootCAs.AppendCertsFromPEM(p.Read(settings.CA).Data) {
			return nil, errors.New("ca_file cannot be used")
		}
	}
	if settings.Cert != "" {
		pair, err := tls.X509KeyPair(p.Read(settings.Cert).Data, p.Read(settings.Key).Data)
		if err != nil {
			return nil, errors.New("cert_file and key_file cannot be used")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	proxy := func(request *http.Request) (*url.URL, error) { return p.Proxy(request.URL) }
	return &http.Client{Timeout: askTimeout, Transport: &http.Transport{TLSClientConfig: config, Proxy: proxy, DisableKeepAlives: true}}, nil
}

func (p Prober) ask(ctx context.Context, endpoint Endpoint, auth yamldoc.Node) finding.Finding {
	client, err := p.client(endpoint.TLS)
	if err != nil {
		return finding.RegistryTLSFailed.At(endpoint.Place, "%s was not asked: %v", endpoint.Host, err).Do("fix the file")
	}
	address, _, _ := strings.Cut(strings.Replace(endpoint.URL, "//docker.io/", "//"+dockerHubHost+"/", 1)+"/", "/v2/")
	visit := visit{client, strings.TrimSuffix(address, "/") + "/v2/", auth}
	answer, err := visit.logIn(ctx)
	if err != nil {
		return classify(endpoint, err)
	}
	switch {
	case answer.status == http.StatusOK:
		return finding.RegistryAnswers.At(endpoint.Place, "%s answers", visit.url).Do("nothing")
	case answer.status == http.StatusBadRequest && strings.Contains(string(answer.body), "HTTPS"):
		return finding.RegistryPlainHTTP.At(endpoint.Place, "%s speaks HTTPS, and is asked in plain HTTP", endpoint.Host).Do("write https://%s", endpoint.Host)
	case answer.status != http.StatusUnauthorized && answer.status != http.StatusForbidden:
		return finding.RegistryUnreachable.At(endpoint.Place, "%s answers with status %d, not as a registry", visit.url, answer.status).Do("check the port and the path")
	case endpoint.Login:
		return finding.RegistryLoginFailed.At(auth.Place, "%s refuses the credentials", endpoint.Host).Do("check the user name and the password")
	}
	return finding.RegistryLoginFailed.At(endpoint.Place, "%s asks for a login, and none is set for it", endpoint.Host).Do("add configs.%q.auth", endpoint.Host)
}

func classify(endpoint Endpoint, err error) finding.Finding {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	_, noName := errors.AsType[*net.DNSError](err)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case noName:
		return finding.RegistryNameFailed.At(endpoint.Place, "the name of %s does not resolve: %v", endpoint.Host, err).Do("check the spelling, and the node's DNS")
	case errors.Is(err, http.ErrSchemeMismatch):
		return finding.RegistryPlainHTTP.At(endpoint.Place, "%s speaks plain HTTP, and is asked in HTTPS", endpoint.Host).
			Do("give it the endpoint http://%s under mirrors; insecure_skip_verify does not turn TLS off", endpoint.Host)
	case untrusted:
		return finding.RegistryTLSFailed.At(endpoint.Place, "the certificate of %s is not accepted: %v", endpoint.Host, err).
			Do("set tls.ca_file for it to its issuer, or use a name that the certificate has")
	case strings.Contains(err.Error(), "tls: "):
		return finding.RegistryTLSFailed.At(endpoint.Place, "%s ends the TLS handshake: %v", endpoint.Host, err).Do("check tls.cert_file and key_file, if it asks for a client certificate")
	}
	return finding.RegistryUnreachable.At(endpoint.Place, "no connection to %s: %v", endpoint.Host, err).Do("check the port, the firewall and the proxy")
}

// visit is one conversation with a registry.
type visit struct {
	client *http.Client
	url    string
	auth   yamldoc.Node
}

type answer struct {
	status    int
	challenge string
	body      []byte
}

func (v visit) send(ctx context.Context, address, authorization string, form url.Values) (answer, error) {
	method := http.MethodGet
	if form != nil {
		method = http.MethodPost
	}
	request, err := http.NewRequestWithContext(ctx, method, address, strings.NewReader(form.Encode()))
	if err != nil {
		return answer{}, err
	}
	if form != nil {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	} else if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	response, err := v.client.Do(request)
	if err != nil {
		return answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, 1<<20))
	return answer{response.StatusCode, response.Header.Get("WWW-Authenticate"), body}, err
}

var challengeParameter = regexp.MustCompile(`(\w+)="([^"]*)"`)

// logIn sends credentials only once the registry asks for them, and in the way that it asks.
func (v visit) logIn(ctx context.Context) (answer, error) {
	first, err := v.send(ctx, v.url, "", nil)
	if err != nil || first.status != http.StatusUnauthorized {
		return first, err
	}
	basic := v.auth.Get("auth").Text
	if user := v.auth.Get("username").Text; user != "" {
		basic = base64.StdEncoding.EncodeToString([]byte(user + ":" + v.auth.Get("password").Text))
	}
	if basic != "" {
		basic = "Basic " + basic
	}
	if !strings.HasPrefix(strings.ToLower(first.challenge), "bearer") {
		return v.send(ctx, v.url, basic, nil)
	}

	parameters := map[string]string{}
	for _, match := range challengeParameter.FindAllStringSubmatch(first.challenge, -1) {
		parameters[match[1]] = match[2]
	}
	realm, form := parameters["realm"], url.Values{"service": {parameters["service"]}}
	if strings.HasPrefix(v.url, "https:") && !strings.HasPrefix(realm, "https:") {
		return first, nil // credentials that were meant for TLS do not travel without it
	}
	if token := v.auth.Get("identity_token").Text; token != "" {
		form["grant_type"], form["refresh_token"], form["client_id"] = []string{"refresh_token"}, []string{token}, []string{"rke2-steward"}
	} else {
		realm, form = realm+"?"+form.Encode(), nil
	}
	granted, err := v.send(ctx, realm, basic, form)
	var token struct {
		Token       string `json:"token"`
		AccessToken string `json:"access_token"`
	}
	if err != nil || granted.status != http.StatusOK || json.Unmarshal(granted.body, &token) != nil {
		return first, err
	}
	return v.send(ctx, v.url, "Bearer "+cmp.Or(token.Token, token.AccessToken), nil)
}
