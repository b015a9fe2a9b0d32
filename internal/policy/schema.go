package policy

import (
	"maps"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/nodeconfig"
)

// JSONSchema describes the policy to editors, from the schema that Decode checks it against.
// It knows keys, types and choices. What a value means for a node is for `check` to judge.
func JSONSchema() ([]byte, error) { return schema().JSONSchema() }

var targets = []string{"auto", string(ConfigYAML), string(DropIn)}

var amounts = yamldoc.Object(yamldoc.Fields{
	"cpu":               decode.Setting.About("Such as 100m."),
	"memory":            decode.Setting.About("Such as 64Mi."),
	"ephemeral-storage": decode.Setting.About("Such as 1Gi."),
})

// commonKeys are those that render to nothing.
var commonKeys = yamldoc.Fields{
	"version": yamldoc.Text.With(yamldoc.Hints{Pattern: "1", Least: 1, Most: 1}).About("The version of this format: 1."),
	"restart": restart.Schema,
	"proof": yamldoc.Object(yamldoc.Fields{
		"image":     decode.Setting.About("An image that the cluster's own rules allow. It is never pulled."),
		"labels":    yamldoc.MapOf(yamldoc.Text).About("Labels that those rules require."),
		"namespace": decode.Setting.About("A namespace with no level or selector of its own, in which the defaults are tried."),
		"resources": yamldoc.Object(yamldoc.Fields{
			"requests": amounts.About("As in a pod."),
			"limits":   amounts.About("As in a pod."),
		}).About("Resources that those rules, or a quota, require."),
	}).About("The dry-run pods with which a change is proven."),
	"accept": yamldoc.MapOf(decode.Setting).About("Losses of protection that may go through once, each by the name that plan gives it, with your reason."),
	"waive":  yamldoc.MapOf(yamldoc.Text).WithLazy(waiverHints).About("Findings that become advice, each with your reason."),
	"target": decode.OneOf(targets).About("The file that gets the steward's block."),
}

func schema() yamldoc.Schema {
	keys := maps.Clone(commonKeys)
	for _, one := range Sections {
		maps.Copy(keys, one.Keys)
	}
	return yamldoc.Object(keys).Advising(nodeconfig.HomeOf).About("The policy of rke2-steward, " + Path + ". What it does not name stays as RKE2's own config has it.")
}

func waiverHints() yamldoc.Hints {
	codes := yamldoc.Fields{}
	for _, code := range finding.Codes() {
		if code.Waivable() {
			codes[string(code)] = decode.Setting
		}
	}
	return yamldoc.Hints{Keys: codes}
}
