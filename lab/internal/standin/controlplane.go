package standin

import (
	"context"
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// KubernetesImage names the image that holds a release's control plane.
func KubernetesImage(version string) string {
	return "index.docker.io/rancher/hardened-kubernetes:" + strings.Replace(version, "+", "-", 1) + "-build20260101"
}

func (n *node) startControlPlane(ctx context.Context) error {
	apiServer, err := n.apiServerPod()
	if err != nil {
		return err
	}
	if err := n.writePod(apiServer); err != nil {
		return err
	}
	if err := n.awaitAPIServer(ctx); err != nil {
		return err
	}
	return errors.Join(n.startControllerManager(), n.startScheduler())
}

func (n *node) apiServerDefaults() map[string]string {
	etcdHost := n.serverLoopback()
	if !n.runsEtcd() {
		etcdHost = n.joinHost()
	}
	defaults := map[string]string{
		"allow-privileged":                   "true",
		"anonymous-auth":                     "false",
		"api-audiences":                      "https://kubernetes.default.svc.cluster.local,rke2",
		"authorization-mode":                 "Node,RBAC",
		"bind-address":                       "0.0.0.0", // RKE2's key of this name is the supervisor's
		"cert-dir":                           n.tls("temporary-certs"),
		"client-ca-file":                     n.tls("client-ca.crt"),
		"encryption-provider-config":         n.data("server/cred/encryption-config.json"),
		"etcd-cafile":                        n.tls("etcd/server-ca.crt"),
		"etcd-certfile":                      n.tls("etcd/client.crt"),
		"etcd-keyfile":                       n.tls("etcd/client.key"),
		"etcd-servers":                       httpsURL(etcdHost, "2379"),
		"kubelet-certificate-authority":      n.tls("server-ca.crt"),
		"kubelet-client-certificate":         n.tls("client-kube-apiserver.crt"),
		"kubelet-client-key":                 n.tls("client-kube-apiserver.key"),
		"profiling":                          "false",
		"proxy-client-cert-file":             n.tls("client-auth-proxy.crt"),
		"proxy-client-key-file":              n.tls("client-auth-proxy.key"),
		"requestheader-allowed-names":        "system:auth-proxy",
		"requestheader-client-ca-file":       n.tls("request-header-ca.crt"),
		"requestheader-extra-headers-prefix": "X-Remote-Extra-",
		"requestheader-group-headers":        "X-Remote-Group",
		"requestheader-username-headers":     "X-Remote-User",
		"secure-port":                        "6443",
		"service-account-issuer":             "https://kubernetes.default.svc.cluster.local",
		"service-account-key-file":           n.tls("service.key"),
		"service-account-signing-key-file":   n.tls("service.key"),
		"service-cluster-ip-range":           n.serviceCIDRs(),
		"service-node-port-range":            "30000-32767",
		"storage-backend":                    "etcd3",
		"tls-cert-file":                      n.tls("serving-kube-apiserver.crt"),
		"tls-private-key-file":               n.tls("serving-kube-apiserver.key"),
	}
	given := componentArgs(nil, n.flags["kube-apiserver-arg"])
	defaults["tls-cipher-suites"] = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256," +
		"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305"
	if address := n.advertisedAddress(); address != "" {
		defaults["advertise-address"] = address
	}
	if n.heedsAuthFiles() && lastValue(given, "authentication-config") != "" {
		delete(defaults, "anonymous-auth")
	}
	if n.heedsAuthFiles() && lastValue(given, "authorization-config") != "" {
		delete(defaults, "authorization-mode")
	}
	return defaults
}

func lastValue(args []string, name string) string {
	for _, arg := range slices.Backward(args) {
		if value, found := strings.CutPrefix(arg, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

func (n *node) apiServerPod() (podSpec, error) {
	items := append([]string{"enable-admission-plugins=NodeRestriction"}, n.flags["kube-apiserver-arg"]...)
	egress, err := n.egressFlags()
	if err != nil {
		return podSpec{}, err
	}
	defaults := n.apiServerDefaults()
	maps.Copy(defaults, egress)
	args := componentArgs(defaults, items)
	prepend := func(flags ...string) { args = append(flags, args...) }

	if lastValue(args, "kubelet-preferred-address-types") == "" {
		prepend("--kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname")
	}
	auditPolicy := n.flags.last("audit-policy-file", "")
	if n.cis() && n.minor >= 34 {
		prepend("--service-account-extend-token-expiration=false")
	}
	if n.cis() && auditPolicy == "" {
		auditPolicy = "/etc/rancher/rke2/audit-policy.yaml"
	}
	if auditPolicy != "" {
		if _, err := os.Stat(auditPolicy); errors.Is(err, os.ErrNotExist) {
			if err := writeFile(auditPolicy, "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:\n- level: None\n", 0o600); err != nil {
				return podSpec{}, err
			}
		}
		if lastValue(args, "audit-log-path") == "" || !n.heedsAuditLogPath() {
			prepend("--audit-log-path=" + n.data("server/logs/audit.log"))
		}
		prepend("--audit-policy-file="+auditPolicy, "--audit-log-maxage=30", "--audit-log-maxbackup=10", "--audit-log-maxsize=100")
	}
	podSecurityFile := n.flags.last("pod-security-admission-config-file", "")
	if podSecurityFile == "" {
		podSecurityFile = defaultPodSecurityFile
	}
	prepend("--admission-control-config-file=" + podSecurityFile)

	pod := podSpec{
		name: "kube-apiserver", image: KubernetesImage(n.version), args: args,
		extraMounts: n.flags["kube-apiserver-extra-mount"],
		extraEnv:    n.flags["kube-apiserver-extra-env"],
		probe: &corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{
			"kubectl", "get", "--server=https://localhost:6443/", "--certificate-authority=" + n.tls("server-ca.crt"),
			"--client-certificate=" + n.tls("client-kube-apiserver.crt"), "--client-key=" + n.tls("client-kube-apiserver.key"), "--raw=/livez",
		}}},
	}
	auditLog := lastValue(args, "audit-log-path")
	if !n.heedsAuditLogPath() {
		auditLog = n.data("server/logs/audit.log")
	}
	if auditLog != "" && auditLog != "-" {
		pod.dirs, pod.unhashed = []string{filepath.Dir(auditLog)}, append(pod.unhashed, auditLog)
	}
	if n.mountsServerDir() {
		pod.dirs = append(pod.dirs, n.data("server"))
		pod.unhashed = append(pod.unhashed, n.data("server/cred/encryption-config.json"))
	}
	if n.runsEtcd() {
		pod.files = []string{n.data("server/db/etcd/name")}
	}
	return pod, nil
}

// labelNode gives the Node its roles, which a kubelet may not do for itself.
func (n *node) labelNode(ctx context.Context) {
	args := []string{"--kubeconfig=/etc/rancher/rke2/rke2.yaml", "label", "--overwrite", "node", n.name}
	if n.runsAPIServer() {
		args = append(args, "node-role.kubernetes.io/control-plane=true")
	}
	if n.runsEtcd() {
		args = append(args, "node-role.kubernetes.io/etcd=true")
	}
	_ = waitFor(ctx, "the Node", func() bool { return exec.CommandContext(ctx, BundleDir+"/bin/kubectl", args...).Run() == nil })
}
