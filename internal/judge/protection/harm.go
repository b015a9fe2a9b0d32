package protection

import (
	"cmp"
	"net"
	"regexp"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// Harm is what a flag would do to the cluster, beyond what a proof on this node can see.
type Harm struct {
	Deed, Consequence string
	// IsFatal is set where no cluster is meant to run so. A policy may not ask for that at all.
	IsFatal bool
}

// HarmOf reports whether a flag of the API server, or one item of its list, is a risk in itself.
func HarmOf(flag rke2.Flag) (Harm, bool) {
	sets := "sets " + flag.Shown()
	switch flag.Name {
	case rke2.FlagDisablePlugins:
		consequence := cmp.Or(withoutPlugin[flag.Value], "Kubernetes and the software on it count on what it does.")
		return Harm{Deed: "turns off " + flag.Value + ", which is on by default", Consequence: consequence}, admission.Plugins()[flag.Value].OnByDefault
	case "runtime-config":
		return harmOfAPI(flag.Value)
	case "bind-address":
		address := net.ParseIP(flag.Value)
		const consequence = "RKE2's probes and clients dial localhost, and other machines dial the node's address. One of the two would no longer reach this API server."
		return Harm{Deed: sets, Consequence: consequence, IsFatal: true}, address != nil && !address.IsUnspecified()
	}
	if consequence := harmOfValue(flag); consequence != "" {
		return Harm{Deed: sets, Consequence: consequence}, true
	}
	consequence := cmp.Or(addressFlags[flag.Name], trustFlags[flag.Name])
	return Harm{Deed: sets, Consequence: consequence}, consequence != ""
}

// harmOfValue is for flags that are harmless with most values. It returns the consequence, or "".
func harmOfValue(flag rke2.Flag) string {
	switch flag.Name {
	case "enable-garbage-collector":
		if flag.IsOff() {
			return "A deletion that should wait for its dependents, or leave them, does neither."
		}
	case "default-not-ready-toleration-seconds", "default-unreachable-toleration-seconds":
		if seconds, err := strconv.ParseInt(flag.Value, 0, 64); err == nil && seconds <= 0 {
			return withoutPlugin[admission.DefaultTolerationSeconds]
		}
	}
	return ""
}

var withoutPlugin = map[string]string{
	"ServiceAccount":                     "New pods get no token, so whatever in them talks to the API server fails.",
	"NamespaceLifecycle":                 "kube-system can be deleted, and objects can be made in namespaces that are being deleted.",
	admission.MutatingAdmissionWebhook:   "Every mutating webhook is bypassed, so no sidecar or default is added.",
	admission.ValidatingAdmissionWebhook: "Every validating webhook is bypassed, so Kyverno, Gatekeeper and Rancher's guard refuse nothing.",
	"ValidatingAdmissionPolicy":          "No ValidatingAdmissionPolicy refuses anything.",
	admission.PodSecurity:                "Any pod is admitted, whatever its namespace's labels say.",
	admission.ResourceQuota:              "No quota is enforced.",
	"LimitRanger":                        "No LimitRange gives defaults or sets bounds.",
	"Priority":                           "New pods get no priority, so system pods can be evicted like any other.",
	"DefaultStorageClass":                "A claim that names no class is not given the default one when it is made.",
	admission.DefaultTolerationSeconds:   "New pods are evicted the moment their node is not ready.",
	"StorageObjectInUseProtection":       "A volume can be deleted while it is in use.",
	"TaintNodesByCondition":              "Pods can be scheduled on a new node before it is ready.",
	"CertificateApproval":                "Whoever may approve one certificate request may approve those of every signer.",
	"CertificateSigning":                 "Whoever may sign one certificate request may sign those of every signer.",
	"CertificateSubjectRestriction":      "A client certificate can be requested for the group system:masters.",
}

var addressFlags = map[string]string{
	"advertise-address":            "The kubernetes Service then sends pods to that address, whether or not an API server is there.",
	"endpoint-reconciler-type":     "It decides whether the kubernetes Service lists this API server.",
	"kubernetes-service-node-port": "It opens the API on a port of every node.",
	"peer-advertise-ip":            "The other API servers then pass requests to that address.",
}

var trustFlags = map[string]string{
	"kubelet-certificate-authority": "If that CA has not signed the kubelets' certificates, `kubectl logs` and `exec` fail.",
	"kubelet-client-certificate":    "If the kubelets do not trust that certificate, `kubectl logs` and `exec` fail.",
	"kubelet-client-key":            "If the kubelets do not trust its certificate, `kubectl logs` and `exec` fail.",
	"egress-selector-config-file":   "It replaces RKE2's tunnel to the nodes, through which webhooks and `kubectl logs` are reached.",
	"peer-ca-file":                  "It decides which other API servers this one trusts.",
	"tls-sni-cert-key":              "Whoever dials the API by one of its names must trust that certificate. Pods and nodes trust only RKE2's CA.",
	"tls-cert-file":                 "Every node and pod must trust that certificate, under each name by which it dials the API.",
}

// IsTrustFlag reports whether a flag names a file that decides whom the API server trusts, or who trusts it.
func IsTrustFlag(name string) bool { return trustFlags[name] != "" }

// vitalAPI matches the keys of runtime-config that the control plane, or the steward's own lock, cannot do without.
var vitalAPI = regexp.MustCompile(`^(api/(all|ga)|(api/|/)?v1|(apps|batch|(coordination|discovery|rbac\.authorization)\.k8s\.io)/v1)(/|$)`)

func harmOfAPI(item string) (Harm, bool) {
	key, text, _ := strings.Cut(item, "=")
	key = strings.TrimSpace(key)
	on, err := strconv.ParseBool(strings.TrimSpace(text))
	// No alpha API is on unless someone has turned it on.
	isTurnedOff := err == nil && !on && !strings.Contains(key, "alpha")
	risk := Harm{Deed: "turns off the API " + key + " in runtime-config", Consequence: "Its objects can no longer be read or changed, and whatever uses them fails."}
	if vitalAPI.MatchString(key) {
		risk.Consequence, risk.IsFatal = "The control plane cannot work without it, and a corrected policy could not be rolled out safely.", true
	}
	return risk, isTurnedOff
}
