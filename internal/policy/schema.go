package policy

import (
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/restart"
)

// JSONSchema describes the policy to editors, from the schema that Decode checks it against.
// It knows keys, types and choices. What a value means for a node is for `check` to judge.
func JSONSchema() ([]byte, error) { return schema.JSONSchema() }

var (
	levelNames = []string{"privileged", "baseline", "restricted"}
	driftModes = []string{"report", restoreDrift}
	targets    = []string{"auto", string(ConfigYAML), string(DropIn)}
)

var (
	// custom marks values that have several forms, and are checked where they are decoded.
	custom   = yamldoc.Anything
	selector = custom.NeedsValue()

	amounts = yamldoc.Object(yamldoc.Fields{
		"cpu": decode.Setting.About("Such as 100m."), "memory": decode.Setting.About("Such as 64Mi."), "ephemeral-storage": decode.Setting.About("Such as 1Gi."),
	})

	level   = decode.Setting.WithLazy(levelHints)
	plugins = yamldoc.ListOf(yamldoc.Text.WithLazy(pluginHints))
)

var (
	enforceLevel = level.About("Pods below this level are refused. restricted:v1.31 pins a version.")
	auditLevel   = level.About("Pods below this level are marked in the audit log.")
	warnLevel    = level.About("Whoever creates a pod below this level gets a warning.")
)

var schema = yamldoc.Object(yamldoc.Fields{
	"version": yamldoc.Text.With(yamldoc.Hints{Pattern: "1", Least: 1, Most: 1}).About("The version of this format: 1."),
	"podSecurity": yamldoc.Object(yamldoc.Fields{
		"enforce": enforceLevel,
		"audit":   auditLevel,
		"warn":    warnLevel,
		"exempt": yamldoc.Object(yamldoc.Fields{
			"presets":        yamldoc.ListOf(yamldoc.Text.WithLazy(presetHints)).About("Software whose namespaces are exempt."),
			"namespaces":     decode.Texts.About("Namespaces that are exempt, each named in full."),
			"usernames":      decode.Texts.About("Users whose own requests are exempt."),
			"runtimeClasses": decode.Texts.About("Runtime classes whose pods are exempt."),
			"remove":         decode.Texts.About("Namespaces taken out of RKE2's own exemptions and those of the presets."),
		}).About("What Pod Security leaves alone, beside what RKE2's own config exempts."),
	}).About("The cluster's default Pod Security levels."),
	"podNodeSelector": yamldoc.Object(yamldoc.Fields{
		"default": selector.About("The node selector, as label=value, of namespaces that have none of their own."),
		"exempt":  decode.Texts.About("Namespaces kept out of the default, beside the system's."),
	}).About("The cluster's default node selector."),
	"namespaces": yamldoc.MapOf(yamldoc.Object(yamldoc.Fields{
		"nodeSelector":     selector.About("Given to every new pod here, as label=value,label=value."),
		"allowedSelectors": selector.About("A whitelist for a pod's whole selector, with one value for each label."),
		"podSecurity": yamldoc.Object(yamldoc.Fields{"enforce": enforceLevel, "audit": auditLevel, "warn": warnLevel}).
			OrShort(enforceLevel).NeedsValue().About("The levels here, instead of the defaults. A level by itself is enforced."),
	}).NeedsValue()).About("Settings of namespaces, by name or by a pattern such as team-*."),
	"namespaceDrift": decode.OneOf(driftModes).About("With restore, a namespace's label or annotation that someone else changes is put back."),
	"admission": yamldoc.Object(yamldoc.Fields{
		"enable":    plugins.About("Admission plugins to turn on."),
		"disable":   plugins.About("Admission plugins to turn off."),
		"configure": yamldoc.MapOf(custom).WithLazy(pluginSettingsHints).About("Upstream's own settings, by plugin. Configuring a plugin enables it."),
	}).About("Other admission plugins."),
	"apiServer": yamldoc.Object(yamldoc.Fields{
		"args": custom.About("Flags, as name: value. Storage and encryption flags are refused."),
	}).About("The API server's own settings."),
	"audit":          auditSchema,
	"authentication": authenticationSchema,
	"rancher": yamldoc.Object(yamldoc.Fields{
		"updatePSA": decode.Texts.About("Service accounts, as namespace/name, that may set Pod Security labels."),
	}).About("For clusters that Rancher manages."),
	"registries": registries.Schema(yamldoc.Fields{PasswordFile: decode.Setting}).About("RKE2's own registries.yaml schema, plus auth.password_file. It is merged with that file."),
	"restart":    restart.Schema,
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
}).About("The policy of rke2-steward, " + Path + ". What it does not name stays as RKE2's own config has it.")
