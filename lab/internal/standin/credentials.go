package standin

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/lab/internal/pki"
)

func authority(name string) string { return filepath.Join(BootstrapDir, name) }

func (n *node) writeCredentials() error {
	hosts := []string{"localhost", "127.0.0.1", "::1", n.name, n.ip}
	agent := func(name string) string { return n.data("agent", name) }
	// An agent fetches new certificates at every start.
	fetch := func(name, ca string, leaf pki.Leaf) error {
		leaf.RenewWithin = pki.Lifetime
		return pki.Issue(agent(name), authority(ca), leaf)
	}
	// An older agent copies kube-proxy's from a server, so it changes only when it nears its end.
	kubeProxy := pki.Leaf{User: "system:kube-proxy", RenewWithin: n.renewalWindow()}
	if n.issuesKubeProxyCertificate() {
		kubeProxy.RenewWithin = pki.Lifetime
	}
	err := errors.Join(
		copyFile(authority("server-ca.crt"), agent("server-ca.crt")),
		copyFile(authority("client-ca.crt"), agent("client-ca.crt")),
		fetch("client-kubelet", "client-ca", pki.Leaf{User: "system:node:" + n.name, Group: "system:nodes"}),
		fetch("serving-kubelet", "server-ca", pki.Leaf{User: n.name, Hosts: hosts}),
		n.writeKubeconfig(agent("kubelet.kubeconfig"), agent("server-ca"), agent("client-kubelet")),
		pki.Issue(agent("client-kube-proxy"), authority("client-ca"), kubeProxy),
		n.writeKubeconfig(agent("kubeproxy.kubeconfig"), agent("server-ca"), agent("client-kube-proxy")),
	)
	if err != nil || !n.server {
		return err
	}

	errs := []error{copyFile(authority("encryption-config.json"), n.data("server/cred/encryption-config.json"))}
	for _, name := range Authorities {
		errs = append(errs, copyFile(authority(name+".crt"), n.tls(name+".crt")), copyFile(authority(name+".key"), n.tls(name+".key")))
	}
	for _, cert := range []struct {
		name, ca string
		leaf     pki.Leaf
	}{
		{"serving-kube-apiserver", "server-ca", pki.Leaf{User: "kube-apiserver", Hosts: slices.Concat([]string{"10.43.0.1", "kubernetes.default.svc"}, hosts, n.extraNames())}},
		{"client-kube-apiserver", "client-ca", pki.Leaf{User: "system:apiserver", Group: "system:masters"}},
		{"client-admin", "client-ca", pki.Leaf{User: "system:admin", Group: "system:masters"}},
		{"client-controller", "client-ca", pki.Leaf{User: "system:kube-controller-manager"}},
		{"client-scheduler", "client-ca", pki.Leaf{User: "system:kube-scheduler"}},
		{"client-auth-proxy", "request-header-ca", pki.Leaf{User: "system:auth-proxy"}},
		{"etcd/client", "etcd/server-ca", pki.Leaf{User: "etcd-client"}},
		{"etcd/server-client", "etcd/server-ca", pki.Leaf{User: "etcd-server", Hosts: hosts}},
		{"etcd/peer-server-client", "etcd/peer-ca", pki.Leaf{User: "etcd-peer", Hosts: hosts}},
	} {
		cert.leaf.RenewWithin = n.renewalWindow()
		errs = append(errs, pki.Issue(n.tls(cert.name), authority(cert.ca), cert.leaf))
	}
	for _, path := range []string{"/etc/rancher/rke2/rke2.yaml", n.data("server/cred/admin.kubeconfig")} {
		errs = append(errs, n.writeKubeconfig(path, n.tls("server-ca"), n.tls("client-admin")))
	}
	for _, name := range []string{"controller", "scheduler"} {
		errs = append(errs, n.writeKubeconfig(n.data("server/cred", name+".kubeconfig"), n.tls("server-ca"), n.tls("client-"+name)))
	}
	return errors.Join(errs...)
}

// extraNames are those of tls-san, whose items RKE2 splits at commas.
func (n *node) extraNames() []string {
	return strings.FieldsFunc(strings.Join(n.flags["tls-san"], ","), func(r rune) bool { return r == ',' })
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return writeFile(to, string(content), 0o600)
}

func (n *node) writeKubeconfig(path, caStem, clientStem string) error {
	return writeFile(path, fmt.Sprintf(`apiVersion: v1
kind: Config
clusters: [{name: default, cluster: {server: "https://%[3]s", certificate-authority: %[1]s.crt}}]
users: [{name: default, user: {client-certificate: %[2]s.crt, client-key: %[2]s.key}}]
contexts: [{name: default, context: {cluster: default, user: default}}]
current-context: default
`, caStem, clientStem, n.apiAddress()), 0o600)
}
