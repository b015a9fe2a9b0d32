package policy

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

const takeOver = "`rke2-steward adopt --config` prints a node's own settings as a policy"

// fixOfKind says what to do with a file of Kubernetes' that has been taken for a policy.
var fixOfKind = map[string]string{
	"AdmissionConfiguration":      takeOver,
	"PodSecurityConfiguration":    "write its levels and exemptions under podSecurity",
	"Policy":                      "put its rules under audit.rules",
	"AuthenticationConfiguration": "put its jwt under authentication.jwt",
	"ValidatingAdmissionPolicy":   "put its spec under admission.policies.NAME",
	"KubeletConfiguration":        "put the file on the nodes, and name it with rke2: {all: {kubelet-arg: [config=PATH]}}",
}

// foreignFile has one finding for a file of a known other kind, in place of one for each key. It is nil for a policy.
func foreignFile(root yamldoc.Node) finding.List {
	notPolicy := func(what, fix string) finding.List {
		return finding.List{finding.UnknownKey.At(root.Fields[0].Place, "this is %s, and not a policy", what).Do("%s", fix)}
	}
	kind := root.Get("kind").Text
	isOfOther := func(field yamldoc.Field) bool { return nodeconfig.HomeOf(field.Key) == "" }
	switch {
	case root.Has("apiVersion") && fixOfKind[kind] != "":
		return notPolicy("a file of the kind "+kind, fixOfKind[kind])
	case root.Has("apiVersion") && kind != "":
		return notPolicy("a Kubernetes object", "name the right file; `rke2-steward init` prints a first policy")
	case len(root.Fields) > 1 && !slices.ContainsFunc(root.Fields, isOfOther):
		return notPolicy("a config.yaml of RKE2's", takeOver+"; RKE2's keys go under rke2.all there")
	}
	return nil
}
