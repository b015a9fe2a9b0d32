package standin

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
)

const supervisorPort = "9345"

// clusterConfig is the part of the servers' config that the stand-in's agents ask for.
type clusterConfig struct{ DisableKubeProxy bool }

// serveSupervisor serves what other nodes and the API server need of RKE2's own process. So all of it is gone during a restart.
func (n *node) serveSupervisor() error {
	listener, err := net.Listen("tcp", net.JoinHostPort(n.flags.last("bind-address", ""), supervisorPort))
	if err != nil {
		return err
	}
	clients, err := pki.ClientConfig(n.tls("client-admin"), n.tls("client-ca"))
	if err != nil {
		return err
	}
	server := http.Server{
		Handler:           http.HandlerFunc(n.route),
		TLSConfig:         &tls.Config{ClientAuth: tls.VerifyClientCertIfGiven, ClientCAs: clients.RootCAs},
		ReadHeaderTimeout: 10 * time.Second,
	}
	go func() {
		log.Print(server.ServeTLS(listener, n.tls("serving-kube-apiserver.crt"), n.tls("serving-kube-apiserver.key")))
	}()
	return nil
}

func (n *node) route(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path == "/cacerts":
		http.ServeFile(w, r, n.tls("server-ca.crt"))
	case r.Method == http.MethodConnect && isInGroup(r, "system:masters"):
		tunnel(w, r)
	case !isInGroup(r, "system:nodes"):
		http.Error(w, "not authorized", http.StatusUnauthorized)
	case r.URL.Path == "/v1-rke2/config":
		_ = json.NewEncoder(w).Encode(clusterConfig{DisableKubeProxy: n.flags.on("disable-kube-proxy")})
	default:
		http.NotFound(w, r)
	}
}

func isInGroup(r *http.Request, group string) bool {
	return len(r.TLS.PeerCertificates) > 0 && slices.Contains(r.TLS.PeerCertificates[0].Subject.Organization, group)
}

// tunnel carries the API server's connection to a kubelet, a webhook or an aggregated API.
func tunnel(w http.ResponseWriter, r *http.Request) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	forward(client, r.Host)
}

// egressFlags send the API server's traffic to the cluster through the supervisor, unless the operator has turned that off.
func (n *node) egressFlags() (map[string]string, error) {
	if n.flags.last("egress-selector-mode", "agent") == "disabled" {
		return nil, nil
	}
	const config = `{"kind":"EgressSelectorConfiguration","apiVersion":"apiserver.k8s.io/v1beta1","egressSelections":[{"name":"cluster",` +
		`"connection":{"proxyProtocol":"HTTPConnect","transport":{"tcp":{"url":%q,"tlsConfig":{"caBundle":%q,"clientKey":%q,"clientCert":%q}}}}}]}`
	path := n.data("server/etc/egress-selector-config.yaml")
	content := fmt.Sprintf(config, n.supervisorURL(), n.tls("server-ca.crt"), n.tls("client-kube-apiserver.key"), n.tls("client-kube-apiserver.crt"))
	flags := map[string]string{"egress-selector-config-file": path, "enable-aggregator-routing": "true"}
	return flags, writeFile(path, content, 0o600)
}

// supervisorURL is a server's own supervisor, or a worker's load balancer for those of the servers.
func (n *node) supervisorURL() string {
	if !n.server {
		return "https://" + n.supervisorBalancer()
	}
	if bound := net.ParseIP(n.flags.last("bind-address", "")); bound != nil && !bound.IsUnspecified() {
		return httpsURL(bound.String(), supervisorPort)
	}
	return httpsURL(n.serverLoopback(), supervisorPort)
}

func (n *node) supervisorBalancer() string { return net.JoinHostPort(n.agentLoopback(), "6444") }

// askSupervisor is how every node learns whether it is to run kube-proxy.
func (n *node) askSupervisor() (clusterConfig, error) {
	var config clusterConfig
	credentials, err := pki.ClientConfig(n.data("agent/client-kubelet"), n.data("agent/server-ca"))
	if err != nil {
		return config, err
	}
	client := http.Client{Timeout: 10 * time.Second, Transport: &http.Transport{TLSClientConfig: credentials, DisableKeepAlives: true}}
	response, err := client.Get(n.supervisorURL() + "/v1-rke2/config")
	if err != nil {
		return config, err
	}
	defer response.Body.Close()
	err = json.NewDecoder(response.Body).Decode(&config)
	return config, err
}
