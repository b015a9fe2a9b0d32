package rke2

import (
	"cmp"
	"slices"
	"strings"
)

// fixedDefaults are the flags that RKE2 sets alike on every node and release.
var fixedDefaults = map[string]string{
	"allow-privileged": "true", "anonymous-auth": "false", "authorization-mode": "Node,RBAC", "profiling": "false",
}

// FixedDefault returns the value that RKE2 gives a flag on every node, if it does.
func FixedDefault(name string) (value string, set bool) {
	value, set = fixedDefaults[name]
	return value, set
}

// DefaultCiphers are the suites that RKE2 gives the API server.
const DefaultCiphers = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256," +
	"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"

// nodeDefaults are the other flags that RKE2 sets, with their usual values where the config tells them.
func (c Config) nodeDefaults() map[string]string {
	issuer := "https://kubernetes.default.svc." + cmp.Or(c.Text("cluster-domain"), "cluster.local")
	defaults := map[string]string{
		"advertise-address":                           cmp.Or(c.Text("advertise-address"), c.firstItem("node-external-ip"), c.firstItem("node-ip")),
		"api-audiences":                               issuer + ",rke2",
		"bind-address":                                "0.0.0.0", // RKE2's key of this name is the supervisor's
		"cloud-config":                                "",
		"cloud-provider":                              "",
		"egress-selector-config-file":                 "",
		"enable-aggregator-routing":                   "true",
		"enable-bootstrap-token-auth":                 "true",
		"encryption-provider-config":                  c.EncryptionConfig(),
		"encryption-provider-config-automatic-reload": "true",
		"etcd-servers":                                "https://127.0.0.1:2379",
		"feature-gates":                               "",
		"kubelet-preferred-address-types":             "InternalIP,ExternalIP,Hostname",
		"requestheader-allowed-names":                 "system:auth-proxy",
		"requestheader-extra-headers-prefix":          "X-Remote-Extra-",
		"requestheader-group-headers":                 "X-Remote-Group",
		"requestheader-username-headers":              "X-Remote-User",
		"secure-port":                                 "6443",
		"service-account-issuer":                      issuer,
		"service-cluster-ip-range":                    cmp.Or(strings.Join(c.Texts("service-cidr"), ","), "10.43.0.0/16"),
		"service-node-port-range":                     cmp.Or(c.Text("service-node-port-range"), "30000-32767"),
		"storage-backend":                             "etcd3",
		"tls-cipher-suites":                           DefaultCiphers,
		"v":                                           "",
		"vmodule":                                     "",
	}
	for name, file := range map[string]string{
		"cert-dir": "temporary-certs", "client-ca-file": "client-ca.crt", "requestheader-client-ca-file": "request-header-ca.crt",
		"etcd-cafile": "etcd/server-ca.crt", "etcd-certfile": "etcd/client.crt", "etcd-keyfile": "etcd/client.key",
		"kubelet-certificate-authority": "server-ca.crt",
		"kubelet-client-certificate":    "client-kube-apiserver.crt", "kubelet-client-key": "client-kube-apiserver.key",
		"proxy-client-cert-file": "client-auth-proxy.crt", "proxy-client-key-file": "client-auth-proxy.key",
		"service-account-key-file": "service.key", "service-account-signing-key-file": "service.key",
		"tls-cert-file": "serving-kube-apiserver.crt", "tls-private-key-file": "serving-kube-apiserver.key",
	} {
		defaults[name] = c.DataPath("server/tls/" + file)
	}
	return defaults
}

// EncryptionConfig is the file in which RKE2 keeps the keys for Secrets.
func (c Config) EncryptionConfig() string { return c.DataPath("server/cred/encryption-config.json") }

// MaySet reports whether RKE2 may pass the API server a flag with this value although nobody asked for it.
func (c Config) MaySet(flag Flag) bool {
	usual, varies := c.nodeDefaults()[flag.Spelling()]
	switch flag.Spelling() {
	case "anonymous-auth", "service-account-extend-token-expiration": // whether it does depends on the release
		return flag.Value == "false"
	case FlagAdmissionFile:
		return flag.Value == DefaultPodSecurityFile
	case "feature-gates": // of old releases
		return hasAnyPrefix(flag.Value, "JobTrackingWithFinalizers=", "CloudDualStackNodeIPs=") && !strings.Contains(flag.Value, ",")
	case "service-node-port-range", "tls-cipher-suites": // people edit these, and their defaults are known
		return flag.Value == usual
	}
	return varies && c.Flags(KeyAPIServerArg).KeepsDefault(flag.Name)
}

// firstItem is the first of a key's values, which may also be given with commas between them.
func (c Config) firstItem(key string) string {
	first, _, _ := strings.Cut(strings.Join(c.Texts(key), ","), ",")
	return first
}

// ownValue is the value that RKE2 itself gave a flag, in a manifest that it made with these items.
// It is not known where an item replaced it.
func (m Manifest) ownValue(name string, items Flags) (value string, known bool) {
	if !items.KeepsDefault(name) {
		return "", false
	}
	values, given := m.Flags.spelled(name).Values(), items.spelled(name).Values()
	for _, value := range values {
		if !slices.Contains(given, value) {
			return value, true
		}
	}
	if len(values) > 0 { // an item repeats it
		return values[0], true
	}
	return "", true
}
