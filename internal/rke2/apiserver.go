package rke2

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/admission"
	"github.com/rke2-steward/rke2-steward/internal/finding"
)

// APIServer is the pod that RKE2 would make of a config.
type APIServer struct {
	Flags  Flags
	Mounts []Mount
	config Config
	node   *Snapshot
}

// fixedDefaults are the flags that RKE2 sets alike on every node and release.
var fixedDefaults = map[string]string{
	"allow-privileged": "true", "anonymous-auth": "false", "authorization-mode": "Node,RBAC", "profiling": "false",
}

// FixedDefault returns the value that RKE2 gives a flag on every node, if it does.
func FixedDefault(name string) (value string, set bool) {
	value, set = fixedDefaults[name]
	return value, set
}

const defaultCiphers = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256," +
	"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"

// nodeDefaults are the other flags that RKE2 sets, with their usual values where the config tells them.
func (c Config) nodeDefaults() map[string]string {
	defaults := map[string]string{
		"advertise-address":                           c.Text("advertise-address"),
		"api-audiences":                               "",
		"bind-address":                                cmp.Or(c.Text("bind-address"), "0.0.0.0"),
		"cloud-config":                                "",
		"cloud-provider":                              "",
		"egress-selector-config-file":                 "",
		"enable-aggregator-routing":                   "true",
		"enable-bootstrap-token-auth":                 "true",
		"encryption-provider-config":                  c.DataPath("server/cred/encryption-config.json"),
		"encryption-provider-config-automatic-reload": "true",
		"etcd-servers":                                "https://127.0.0.1:2379",
		"feature-gates":                               "",
		"kubelet-preferred-address-types":             "InternalIP,ExternalIP,Hostname",
		"requestheader-allowed-names":                 "system:auth-proxy",
		"requestheader-extra-headers-prefix":          "X-Remote-Extra-",
		"requestheader-group-headers":                 "X-Remote-Group",
		"requestheader-username-headers":              "X-Remote-User",
		"secure-port":                                 "6443",
		"service-account-issuer":                      "https://kubernetes.default.svc." + cmp.Or(c.Text("cluster-domain"), "cluster.local"),
		"service-cluster-ip-range":                    cmp.Or(strings.Join(c.Texts("service-cidr"), ","), "10.43.0.0/16"),
		"service-node-port-range":                     cmp.Or(c.Text("service-node-port-range"), "30000-32767"),
		"storage-backend":                             "etcd3",
		"tls-cipher-suites":                           defaultCiphers,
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

// MaySet reports whether RKE2 may pass the API server a flag with this value although nobody asked for it.
func (c Config) MaySet(flag Flag) bool {
	usual, varies := c.nodeDefaults()[flag.Name]
	switch flag.Name {
	case "anonymous-auth", "service-account-extend-token-expiration": // whether it does depends on the release
		return flag.Value == "false"
	case FlagAdmissionFile:
		return flag.Value == DefaultPodSecurityFile
	case "feature-gates": // of old releases
		return hasAnyPrefix(flag.Value, "JobTrackingWithFinalizers=", "CloudDualStackNodeIPs=") && !strings.Contains(flag.Value, ",")
	case "service-node-port-range", "tls-cipher-suites": // people edit these, and their defaults are known
		return flag.Value == usual
	}
	return varies && !c.Flags(KeyAPIServerArg).Has(flag.Name)
}

// APIServer works out the pod for a config, with those of RKE2's own flags that are the same on every node.
func (s *Snapshot) APIServer(config Config) APIServer { return s.apiServer(config, nil) }

// WholeAPIServer also has the flags that depend on the node and the release, taken from the manifest. loaded
// is the config that the manifest was made of, so that its items are not mistaken for RKE2's defaults.
func (s *Snapshot) WholeAPIServer(config, loaded Config) APIServer {
	defaults, before := config.nodeDefaults(), loaded.nodeDefaults()
	for name, usual := range defaults {
		running := s.Manifest.Flags.Last(name)
		if running.Name != "" && !loaded.Flags(KeyAPIServerArg).Has(name) && usual == before[name] {
			defaults[name] = running.Value
		} else if running.Name == "" || usual == "" {
			delete(defaults, name)
		}
	}
	return s.apiServer(config, defaults)
}

func (s *Snapshot) apiServer(config Config, nodeDefaults map[string]string) APIServer {
	items := slices.Concat(Flags{{Name: FlagEnablePlugins, Value: admission.NodeRestriction}}, config.Flags(KeyAPIServerArg))
	defaults := maps.Clone(fixedDefaults)
	maps.Copy(defaults, nodeDefaults)
	if items.Has("authentication-config") {
		delete(defaults, "anonymous-auth")
	}
	if items.Has("authorization-config") {
		delete(defaults, "authorization-mode")
	}
	server := APIServer{Flags: slices.Concat(s.leadingFlags(config, items), items.over(defaults)), config: config, node: s}
	server.Mounts = server.mounts()
	return server
}

// leadingFlags are those that RKE2 puts in front of the rest, where any item of the same name beats them.
func (s *Snapshot) leadingFlags(config Config, items Flags) Flags {
	named := config.Value(KeyPodSecurityFile)
	flags := Flags{{Name: FlagAdmissionFile, Value: cmp.Or(named.Text, DefaultPodSecurityFile), Place: named.Place}}
	if policy := config.AuditPolicy(); policy.Text != "" {
		flags = append(flags, Flag{Name: KeyAuditPolicyFile, Value: policy.Text, Place: policy.Place},
			Flag{Name: "audit-log-maxage", Value: "30"}, Flag{Name: "audit-log-maxbackup", Value: "10"}, Flag{Name: "audit-log-maxsize", Value: "100"})
		if !items.Has("audit-log-path") {
			flags = append(flags, Flag{Name: "audit-log-path", Value: config.DataPath("server/logs/audit.log")})
		}
	}
	if config.CIS() && s.Version.limitsTokenLifetime() {
		flags = append(flags, Flag{Name: "service-account-extend-token-expiration", Value: "false"})
	}
	return flags
}

// AuditPolicy is the audit policy that RKE2 itself names, and creates if it is missing.
func (c Config) AuditPolicy() Value {
	if named := c.Value(KeyAuditPolicyFile); named.Text != "" || !c.CIS() {
		return named
	}
	return Value{Text: defaultAuditPolicyFile, Place: c.Value(KeyProfile).Place}
}

// UsesDefaultAdmission reports whether the admission file is the one that RKE2 writes anew at each start.
func (a APIServer) UsesDefaultAdmission() bool {
	return a.Flags.Last(FlagAdmissionFile).Value == DefaultPodSecurityFile && a.config.Text(KeyPodSecurityFile) == ""
}

// Admission reads the admission file that counts.
func (a APIServer) Admission() (admission.Config, finding.List) {
	flag := a.Flags.Last(FlagAdmissionFile)
	file := a.Read(flag.Value)
	if a.UsesDefaultAdmission() {
		file.Path, file.Data, file.Err = "", a.node.Version.DefaultPodSecurity(a.config.CIS()), nil
	}
	if file.Err != nil {
		return admission.Config{File: flag.Value}, finding.List{admission.Unreadable(flag.Place, "the admission file", file)}
	}
	config, found := admission.Parse(cmp.Or(file.Path, BuiltIn), file.Data, a.node.Version.Minor, a.Read)
	config.File = flag.Value
	return config, found
}

// BuiltIn is the file name in the place of a value that RKE2 supplies by itself.
const BuiltIn = "(RKE2's default)"
