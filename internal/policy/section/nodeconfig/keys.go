package nodeconfig

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/secret"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
)

// refusal says why a setting cannot be in the section, and where it belongs. The zero refusal allows the setting.
type refusal struct{ why, instead string }

func (r refusal) refuses() bool { return r.instead != "" }

const inOwnConfig = "set it in the node's own config.yaml"

var (
	ofIdentity = refusal{"It says who the node is, how it is reached or where its data lives, and no rollback could take that back.", inOwnConfig}
	ofMakeUp   = refusal{"It says what the cluster is made of, which cannot change one node at a time.", "set it in config.yaml itself"}
	ofOneTime  = refusal{"It is a switch for one start, and the policy would repeat it at every start.", "run `rke2 server --cluster-reset` by hand, as RKE2's docs say"}
	ofSecret   = refusal{"It is a credential, and the steward keeps and shows its block.", inOwnConfig}
	ofS3Secret = refusal{ofSecret.why, "name a Secret with etcd-s3-config-secret, or " + inOwnConfig}
)

// sectionOfKey has the keys that another section of the policy sets.
var sectionOfKey = map[string]string{
	rke2.KeyAPIServerArg:    "apiServer.args, or admission for the plugins",
	rke2.KeyPodSecurityFile: "podSecurity and admission",
	rke2.KeyAuditPolicyFile: "audit",
	rke2.KeyPrivateRegistry: "registries",
}

var (
	identityKeys = strings.Fields(`bind-address cloud-provider-config cloud-provider-name config container-runtime-endpoint kubelet-path
		lb-server-port node-external-dns node-external-ip node-internal-dns node-name-from-cloud-provider-metadata`)
	// A server does not start if it differs from the one that it joins in some of these.
	makeUpKeys = strings.Fields(`cluster-cidr cluster-dns cluster-domain cni disable-agent disable-apiserver disable-cloud-controller
		disable-controller-manager disable-etcd disable-kube-proxy disable-scheduler egress-selector-mode embedded-registry
		ingress-controller multi-cluster-cidr secrets-encryption secrets-encryption-provider service-cidr supervisor-metrics`)
)

func refusalOfKey(key string) refusal {
	switch {
	case sectionOfKey[key] != "":
		return refusal{"Another section of the policy owns it.", "use " + sectionOfKey[key]}
	case strings.HasPrefix(key, "cluster-reset"):
		return ofOneTime
	case slices.Contains(makeUpKeys, key):
		return ofMakeUp
	case rke2.IsIdentityKey(key) || slices.Contains(identityKeys, key):
		return ofIdentity
	case secret.IsName(key) && key != "etcd-s3-config-secret":
		return ofS3Secret
	}
	return refusal{}
}

// Takes reports whether the section may have a key of RKE2's.
func Takes(key string) bool { return rke2.TypeOf(key) != rke2.NoKey && !refusalOfKey(key).refuses() }

// identityFlags say in a component's own words what the keys of identity say.
var identityFlags = map[rke2.Program]string{
	rke2.Kubelet:           "cert-dir cluster-domain container-runtime-endpoint hostname-override kubeconfig node-ip provider-id root-dir",
	rke2.KubeProxy:         "cluster-cidr hostname-override kubeconfig",
	rke2.Scheduler:         "kubeconfig",
	rke2.ControllerManager: `cluster-cidr kubeconfig root-ca-file service-account-private-key-file service-cluster-ip-range`,
	rke2.Etcd: `advertise-client-urls data-dir initial-advertise-peer-urls initial-cluster initial-cluster-state initial-cluster-token
		name wal-dir`,
}

func refusalOfFlag(program rke2.Program, name string) refusal {
	switch {
	case program == rke2.Etcd && name == "force-new-cluster":
		return ofOneTime
	case slices.Contains(strings.Fields(identityFlags[program]), name):
		return ofIdentity
	}
	return refusal{}
}

// TakesItem reports whether the section may have one value of a key.
func TakesItem(key, item string) bool {
	flag := rke2.ParseFlag(item, finding.Place{})
	return Takes(key) && !refusalOfFlag(rke2.ComponentWithArgs(key).Name, flag.Name).refuses() && !hasSecret(key, item)
}

// hasSecret is true of a login in a URL, and of a variable or a flag whose name says that its value is a secret.
// A label, a taint or a path may have such a word in it, and is no secret.
func hasSecret(key, item string) bool {
	_, value, _ := strings.Cut(item, "=")
	isPublic := key == rke2.KeyNodeLabel || key == rke2.KeyNodeTaint
	isPath := filepath.IsAbs(item) || filepath.IsAbs(value)
	return !isPublic && !isPath && secret.Mask(item) != item
}

func schemaOfKey(key string) yamldoc.Schema {
	switch rke2.TypeOf(key) {
	case rke2.ListKey:
		return decode.Texts.NeedsValue()
	case rke2.BoolKey:
		return decode.Toggle
	case rke2.IntKey:
		return decode.Number
	}
	return decode.Setting
}

// entrySchema lets every key through to the decoder, which knows where a refused one belongs. Editors are offered only those that a role takes.
func entrySchema(role rke2.Role) yamldoc.Schema {
	return yamldoc.MapOf(yamldoc.Anything).WithLazy(func() yamldoc.Hints {
		keys := yamldoc.Fields{}
		for _, key := range rke2.Keys() {
			if !Takes(key) || !role.Uses(key) {
				continue
			}
			keys[key] = schemaOfKey(key).About("As in RKE2's config.yaml.")
			if rke2.TypeOf(key) == rke2.ListKey {
				keys[key+"+"] = schemaOfKey(key).About("The same as without the +, since a list is always joined with the node's own.")
			}
		}
		return yamldoc.Hints{Keys: keys}
	})
}

// HomeOf says where in a policy a key of RKE2's goes. It is "" for any other word.
func HomeOf(key string) string {
	key = strings.TrimSuffix(key, "+")
	switch refused := refusalOfKey(key); {
	case rke2.TypeOf(key) == rke2.NoKey:
		return ""
	case refused.refuses():
		return "it is a key of RKE2's; " + refused.instead
	case rke2.Worker.Uses(key):
		return "it is a key of RKE2's; put it under rke2.all, rke2.servers or rke2.workers"
	}
	return "it is a key of RKE2's; put it under rke2.servers"
}
