package standin

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

func (n *node) startControllerManager() error {
	const name = "kube-controller-manager"
	if n.flags.on("disable-controller-manager") {
		return os.RemoveAll(n.manifestPath(name))
	}
	defaults := map[string]string{
		"allocate-node-cidrs":              "true",
		"cluster-cidr":                     n.podCIDRs(),
		"configure-cloud-routes":           "false",
		"kubeconfig":                       n.data("server/cred/controller.kubeconfig"),
		"root-ca-file":                     n.tls("server-ca.crt"),
		"service-account-private-key-file": n.tls("service.key"),
		"use-service-account-credentials":  "true",
	}
	if n.release.hasCloudControllers() {
		defaults["controllers"] = "*,-service,-route,-cloud-node-lifecycle"
	}
	for signer, ca := range map[string]string{"kube-apiserver-client": "client-ca", "kubelet-client": "client-ca", "kubelet-serving": "server-ca", "legacy-unknown": "client-ca"} {
		defaults["cluster-signing-"+signer+"-cert-file"] = n.tls(ca + ".crt")
		defaults["cluster-signing-"+signer+"-key-file"] = n.tls(ca + ".key")
	}
	pod := n.controlPlanePod(name, "10257", defaults)
	pod.credentials = []string{n.tls("client-controller.crt")}
	pod.args = append([]string{"--terminated-pod-gc-threshold=1000"}, pod.args...)
	return n.writePod(pod)
}

func (n *node) startScheduler() error {
	const name = "kube-scheduler"
	if n.flags.on("disable-scheduler") {
		return os.RemoveAll(n.manifestPath(name))
	}
	pod := n.controlPlanePod(name, "10259", map[string]string{"kubeconfig": n.data("server/cred/scheduler.kubeconfig")})
	pod.credentials = []string{n.tls("client-scheduler.crt")}
	return n.writePod(pod)
}

// controlPlanePod runs on every server. The one that has the leader's Lease does the work, and exits when it loses that.
func (n *node) controlPlanePod(name, port string, defaults map[string]string) podSpec {
	defaults["bind-address"] = n.serverLoopback()
	defaults["secure-port"] = port
	return podSpec{
		name:  name,
		image: KubernetesImage(n.version),
		args:  append([]string{"--permit-port-sharing=true"}, componentArgs(defaults, n.flags[name+"-arg"])...),
		dirs:  []string{n.data("server")},
		probe: httpProbe(corev1.URISchemeHTTPS, port),
	}
}

func httpProbe(scheme corev1.URIScheme, port string) *corev1.ProbeHandler {
	return &corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Scheme: scheme, Host: "localhost", Port: intstr.Parse(port), Path: "/healthz"}}
}

// startKubeProxy writes the manifest that the start has deleted, unless the servers have turned kube-proxy off.
func (n *node) startKubeProxy(ctx context.Context) error {
	const name = "kube-proxy"
	if err := n.awaitAPIServer(ctx); err != nil {
		return err
	}
	var cluster clusterConfig
	err := waitFor(ctx, "the supervisor", func() bool {
		var err error
		cluster, err = n.askSupervisor()
		return err == nil
	})
	if err != nil || cluster.DisableKubeProxy {
		return err
	}
	defaults := map[string]string{
		"conntrack-max-per-core":            "0",
		"conntrack-tcp-timeout-close-wait":  "0s",
		"conntrack-tcp-timeout-established": "0s",
		"healthz-bind-address":              n.agentLoopback(),
		"hostname-override":                 n.name,
		"kubeconfig":                        n.data("agent/kubeproxy.kubeconfig"),
		"proxy-mode":                        "iptables",
	}
	return n.writePod(podSpec{
		name:        name,
		image:       KubernetesImage(n.version),
		args:        componentArgs(defaults, n.flags["kube-proxy-arg"]),
		dirs:        []string{n.data("agent")},
		probe:       httpProbe(corev1.URISchemeHTTP, "10256"),
		privileged:  true,
		credentials: []string{n.data("agent/client-kube-proxy.crt")},
	})
}
