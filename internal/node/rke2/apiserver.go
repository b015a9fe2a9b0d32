package rke2

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
)

// APIServer is the pod that RKE2 would make of a config.
type APIServer struct {
	Flags  Flags
	Mounts []Mount
	config Config
	node   *Snapshot
}

// APIServer works out the pod for a config, with those of RKE2's own flags that are the same on every node.
func (s *Snapshot) APIServer(config Config) APIServer { return s.apiServer(config, nil) }

// WholeAPIServer also has the flags that depend on the node and the release, taken from the manifest. loaded
// is the config that the manifest was made of, so that its items are not mistaken for RKE2's defaults.
func (s *Snapshot) WholeAPIServer(config, loaded Config) APIServer {
	defaults, before := config.nodeDefaults(), loaded.nodeDefaults()
	items := loaded.Flags(KeyAPIServerArg)
	for name, usual := range defaults {
		own, known := s.Manifest.ownValue(name, items)
		if known && usual == before[name] {
			defaults[name] = own
		}
		if defaults[name] == "" {
			delete(defaults, name)
		}
	}
	return s.apiServer(config, defaults)
}

func (s *Snapshot) apiServer(config Config, nodeDefaults map[string]string) APIServer {
	items := slices.Concat(Flags{{Name: FlagEnablePlugins, Value: admission.NodeRestriction}}, config.Flags(KeyAPIServerArg))
	defaults := maps.Clone(fixedDefaults)
	maps.Copy(defaults, nodeDefaults)
	if s.Version.Has(YieldsToAuthFiles) && len(items.spelled("authentication-config")) > 0 {
		delete(defaults, "anonymous-auth")
	}
	if s.Version.Has(YieldsToAuthFiles) && len(items.spelled("authorization-config")) > 0 {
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
	if policy := config.auditPolicy(); policy.Text != "" {
		flags = append(flags, Flag{Name: KeyAuditPolicyFile, Value: policy.Text, Place: policy.Place},
			Flag{Name: "audit-log-maxage", Value: "30"}, Flag{Name: "audit-log-maxbackup", Value: "10"}, Flag{Name: "audit-log-maxsize", Value: "100"})
		replaced := len(items.spelled("audit-log-path")) > 0 && s.Version.Has(HeedsAuditLogPath)
		if !replaced && !s.Version.Has(OmitsAuditLogPath) {
			flags = append(flags, Flag{Name: "audit-log-path", Value: config.DefaultAuditLog()})
		}
	}
	if config.CIS() && s.Version.Has(LimitsTokenLifetime) {
		flags = append(flags, Flag{Name: "service-account-extend-token-expiration", Value: "false"})
	}
	return flags
}

// DefaultAuditLog is where RKE2 has the audit log written, in a folder that every release mounts.
func (c Config) DefaultAuditLog() string { return c.DataPath("server/logs/audit.log") }

// auditPolicy is the audit policy that RKE2 itself names, and creates if it is missing.
func (c Config) auditPolicy() Value {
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
