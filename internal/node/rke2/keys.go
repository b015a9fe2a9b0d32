package rke2

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
)

// Keys that more than one package needs.
const (
	KeyAPIServerArg     = "kube-apiserver-arg"
	KeyAPIServerMount   = "kube-apiserver-extra-mount"
	KeyAuditPolicyFile  = "audit-policy-file"
	KeyDataDir          = "data-dir"
	KeyEtcdArg          = "etcd-arg"
	KeyKubeletArg       = "kubelet-arg"
	KeyNodeLabel        = "node-label"
	KeyNodeTaint        = "node-taint"
	KeyPodSecurityFile  = "pod-security-admission-config-file"
	KeyPrivateRegistry  = "private-registry"
	KeyProfile          = "profile"
	KeySnapshotDir      = "etcd-snapshot-dir"
	KeySnapshotSchedule = "etcd-snapshot-schedule-cron"
)

// KeyType is what a key's values must be.
type KeyType int

// The types of key. An unknown key has type NoKey.
const (
	NoKey KeyType = iota
	TextKey
	ListKey
	BoolKey
	IntKey
)

// keyTypes has the keys of servers and agents alike, from v1.25 to v1.36.
var keyTypes = func() map[string]KeyType {
	types := map[string]KeyType{}
	for keyType, names := range map[KeyType]string{
		TextKey: `advertise-address agent-token agent-token-file audit-policy-file bind-address cloud-controller-manager-image
			cloud-provider-config cloud-provider-name cluster-domain cluster-reset-restore-path config container-runtime-endpoint
			data-dir datastore-cafile datastore-certfile datastore-endpoint datastore-keyfile default-runtime egress-selector-mode
			etcd-image etcd-s3-access-key etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint
			etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-secret-key etcd-s3-session-token etcd-s3-timeout
			etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval etcd-snapshot-schedule-cron helm-job-image
			image-credential-provider-bin-dir image-credential-provider-config kube-apiserver-image kube-controller-manager-image
			kube-proxy-image kube-scheduler-image kubelet-path log node-name pause-image pod-security-admission-config-file
			private-registry profile resolv-conf runtime-image secrets-encryption-provider server service-node-port-range
			servicelb-namespace snapshotter system-default-registry token token-file vmodule write-kubeconfig
			write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name`,
		ListKey: `airgap-extra-registry cloud-controller-manager-extra-env cloud-controller-manager-extra-mount cluster-cidr
			cluster-dns cni control-plane-probe-configuration control-plane-resource-limits control-plane-resource-requests disable
			etcd-arg etcd-extra-env etcd-extra-mount helm-controller-arg ingress-controller kube-apiserver-arg
			kube-apiserver-extra-env kube-apiserver-extra-mount kube-cloud-controller-manager-arg kube-controller-manager-arg
			kube-controller-manager-extra-env kube-controller-manager-extra-mount kube-proxy-arg kube-proxy-extra-env
			kube-proxy-extra-mount kube-scheduler-arg kube-scheduler-extra-env kube-scheduler-extra-mount kubelet-arg
			node-external-dns node-external-ip node-internal-dns node-ip node-label node-taint service-cidr tls-san`,
		BoolKey: `alsologtostderr cluster-reset debug disable-agent disable-apiserver disable-cloud-controller
			disable-controller-manager disable-default-registry-endpoint disable-etcd disable-kube-proxy disable-scheduler
			embedded-registry enable-pprof enable-servicelb etcd-disable-snapshots etcd-expose-metrics etcd-s3 etcd-s3-insecure
			etcd-s3-skip-ssl-verify etcd-snapshot-compress multi-cluster-cidr node-name-from-cloud-provider-metadata nonroot-devices
			prime protect-kernel-defaults secrets-encryption selinux supervisor-metrics tls-san-security with-node-id`,
		IntKey: `etcd-s3-retention etcd-snapshot-retention lb-server-port v`,
	} {
		for name := range strings.FieldsSeq(names) {
			types[name] = keyType
		}
	}
	return types
}()

// TypeOf returns a key's type.
func TypeOf(key string) KeyType { return keyTypes[key] }

// Keys lists every key that some release knows.
func Keys() []string { return slices.Sorted(maps.Keys(keyTypes)) }

// workerKeys are those that have an effect on a worker. It takes a few more, and does nothing with them.
var workerKeys = strings.Fields(`airgap-extra-registry alsologtostderr bind-address cloud-provider-config cloud-provider-name config
	container-runtime-endpoint control-plane-probe-configuration control-plane-resource-limits control-plane-resource-requests data-dir
	debug default-runtime disable-default-registry-endpoint enable-pprof image-credential-provider-bin-dir
	image-credential-provider-config kube-proxy-arg kube-proxy-extra-env kube-proxy-extra-mount kube-proxy-image kubelet-arg
	kubelet-path lb-server-port log node-external-dns node-external-ip node-internal-dns node-ip node-label node-name
	node-name-from-cloud-provider-metadata node-taint nonroot-devices pause-image private-registry profile protect-kernel-defaults
	resolv-conf runtime-image selinux server snapshotter token token-file v vmodule with-node-id`)

// Uses reports whether a key has any effect on a node of this role.
func (r Role) Uses(key string) bool {
	return TypeOf(key) != NoKey && (r != Worker || slices.Contains(workerKeys, key))
}

// shortKeys are the one-letter forms.
var shortKeys = map[string]string{
	"c": "config", "d": KeyDataDir, "i": "node-ip", "l": "log", "o": "write-kubeconfig", "s": "server", "t": "token",
}

// keyVariables are the environment variables behind the keys that the steward acts on or must guard.
var keyVariables = map[string]string{
	KeyAPIServerMount:          "RKE2_KUBE_APISERVER_EXTRA_MOUNT",
	KeyAuditPolicyFile:         "RKE2_AUDIT_POLICY_FILE",
	KeyDataDir:                 "RKE2_DATA_DIR",
	KeyPodSecurityFile:         "RKE2_POD_SECURITY_ADMISSION_CONFIG_FILE",
	KeyProfile:                 "RKE2_CIS_PROFILE",
	"agent-token":              "RKE2_AGENT_TOKEN",
	"agent-token-file":         "RKE2_AGENT_TOKEN_FILE",
	"cluster-reset":            "RKE2_CLUSTER_RESET",
	"cni":                      "RKE2_CNI",
	"datastore-endpoint":       "RKE2_DATASTORE_ENDPOINT",
	"kube-apiserver-extra-env": "RKE2_KUBE_APISERVER_EXTRA_ENV",
	"node-name":                "RKE2_NODE_NAME",
	"selinux":                  "RKE2_SELINUX",
	"server":                   "RKE2_URL",
	"token":                    "RKE2_TOKEN",
	"token-file":               "RKE2_TOKEN_FILE",
}

// IsIdentityKey reports whether a key says who the node is or where its data lives.
// Going back to an earlier value of one is as dangerous as changing it.
func IsIdentityKey(key string) bool {
	return hasAnyPrefix(key, "datastore-", "cluster-", "secrets-encryption") ||
		slices.Contains([]string{
			"token", "token-file", "agent-token", "agent-token-file", "server", KeyDataDir, "service-cidr", "cni", "node-name",
			"with-node-id", "node-ip", "advertise-address", "disable-etcd", "disable-apiserver", "snapshotter",
		}, key)
}

var ofOneNode = regexp.MustCompile(`(^|-)(address|ip|urls)$|^(hostname-override|provider-id|name|node-labels|register-with-taints|initial-cluster(-state)?)$`)

// IsFlagOfOneNode reports whether a flag's value is meant to differ from node to node.
func IsFlagOfOneNode(name string) bool { return ofOneNode.MatchString(name) }

// SubjectOf is what an item of a list is about: its flag, label, taint with its effect, variable or path in the pod, or else all of it.
func SubjectOf(key, item string) string {
	name, _, _ := strings.Cut(strings.TrimPrefix(item, "--"), "=")
	flag := ParseFlag(name, finding.Place{})
	for _, component := range Components() {
		switch {
		case key == component.ArgKey && component.Name.TakesOneValue(flag.Name):
			return flag.Name
		case key == component.EnvKey():
			return name
		case key == component.MountKey() && strings.Contains(item, ":"):
			return strings.Split(item, ":")[1]
		}
	}
	if taint, effect, hasEffect := strings.Cut(item, ":"); key == KeyNodeTaint && hasEffect && !strings.Contains(item, ",") {
		name, _, _ = strings.Cut(taint, "=")
		return name + ":" + effect
	}
	isNamed := key == KeyNodeLabel || strings.HasPrefix(key, "control-plane-")
	if isNamed && !strings.Contains(item, ",") {
		return name
	}
	return item
}
