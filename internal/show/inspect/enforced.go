package inspect

import (
	"maps"
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/cluster/rules"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/node/observe"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
)

// Enforcement is what a node's API server is set to enforce. It is read from flags and files; only a proof sends requests.
type Enforcement struct {
	// Unseen is why it is not known whether an API server runs, or "".
	Unseen   string    `json:"-"`
	Basis    Basis     `json:"basis"`
	Settings []Setting `json:"settings"`
}

// Basis says which API server an Enforcement is of.
type Basis string

// The bases.
const (
	OfRunning   Basis = "running"       // the process that runs now
	OfConfig    Basis = "config"        // none runs from the manifest, or this is a tree: the one that RKE2's config gives
	OfPolicy    Basis = "policy"        // the one that the policy would give
	NoAPIServer Basis = "no-api-server" // the node's role has none
)

// Setting is the values of one thing that come from one source.
type Setting struct {
	Name   SettingName `json:"name"`
	Values []string    `json:"values"`
	Source string      `json:"source"`
	// Level is that of the namespaces of an OwnLevel.
	Level string `json:"level,omitempty"`
}

// SettingName says what a Setting is of. One that has no values is left out.
type SettingName string

// The names.
const (
	EnforceLevel SettingName = admission.Enforce
	AuditLevel   SettingName = admission.Audit
	WarnLevel    SettingName = admission.Warn
	// PodSecurityOff and PodSecurityUnknown stand in for the levels and the exemptions. Their value is the reason.
	PodSecurityOff     SettingName = "podSecurityOff"
	PodSecurityUnknown SettingName = "podSecurityUnknown"

	ExemptNamespaces     SettingName = "exempt.namespaces"
	ExemptUsernames      SettingName = "exempt.usernames"
	ExemptRuntimeClasses SettingName = "exempt.runtimeClasses"
	// OwnLevel has the namespaces whose labels enforce one level that is not the default.
	OwnLevel SettingName = "namespacesWithOwnLevel"

	// EnabledPlugins and DisabledPlugins are those that flags name, beside the ones that Kubernetes turns on by itself.
	EnabledPlugins  SettingName = "plugins.enabled"
	DisabledPlugins SettingName = "plugins.disabled"

	// Rules are the steward's ValidatingAdmissionPolicies.
	Rules SettingName = "rules"

	// AuditLog has where events go. The other two stand in for it, and their value is the reason.
	AuditLog        SettingName = "auditLog"
	AuditLogOff     SettingName = "auditLogOff"
	AuditLogUnknown SettingName = "auditLogUnknown"
)

// Named returns the settings of some names, in that order.
func (e Enforcement) Named(names ...SettingName) (settings []Setting) {
	for _, name := range names {
		for _, setting := range e.Settings {
			if setting.Name == name {
				settings = append(settings, setting)
			}
		}
	}
	return settings
}

func (e *Enforcement) add(name SettingName, value, source string) {
	i := slices.IndexFunc(e.Settings, func(setting Setting) bool { return setting.Name == name && setting.Source == source })
	switch {
	case i < 0:
		e.Settings = append(e.Settings, Setting{Name: name, Values: []string{value}, Source: source})
	case !slices.Contains(e.Settings[i].Values, value):
		e.Settings[i].Values = append(e.Settings[i].Values, value)
	}
}

// Enforced says what the node enforces now.
func Enforced(node *observe.Node) Enforcement { return enforcementOf(node, presentServer) }

// EnforcedByPolicy says what the node would enforce once its policy is applied.
func EnforcedByPolicy(node *observe.Node) Enforcement { return enforcementOf(node, plannedServer) }

func enforcementOf(node *observe.Node, find func(*observe.Node) server) Enforcement {
	if !node.Role.HasAPIServer() {
		return Enforcement{Basis: NoAPIServer, Settings: []Setting{}}
	}
	server := find(node)
	found := Enforcement{Basis: server.basis, Unseen: server.unseen}
	if server.basis != OfRunning && server.origin.Config.Problems.HasErrors() {
		const reason = "RKE2's config has errors"
		found.add(PodSecurityUnknown, reason, "")
		found.add(AuditLogUnknown, reason, "")
		return found
	}
	found.addPodSecurity(server)
	found.addPlugins(server)
	found.addRules(server)
	found.addAuditLog(server)
	return found
}

func (e *Enforcement) addPodSecurity(server server) {
	if !server.flags.Switches().On(admission.PodSecurity) {
		e.add(PodSecurityOff, "its plugin is disabled", server.sourceOfFlag(rke2.FlagDisablePlugins, admission.PodSecurity))
		return
	}
	config, err := server.admission()
	if err != nil {
		e.add(PodSecurityUnknown, err.Error(), "")
		return
	}
	security, settings := config.Security(), config.Entry(admission.PodSecurity).Settings
	for _, mode := range []string{admission.Enforce, admission.Warn, admission.Audit} {
		if level := security.Levels[mode]; mode == admission.Enforce || !level.Privileged() {
			e.add(SettingName(mode), level.Short(), server.sourceOfValue(settings.Get("defaults", mode), config))
		}
	}
	for _, kind := range admission.ExemptionKinds {
		for _, name := range settings.Get("exemptions", kind).Items {
			e.add(SettingName("exempt."+kind), name.Text, server.sourceOfValue(name, config))
		}
	}
	e.addOwnLevels(server, security)
}

// addOwnLevels goes by the cluster. Where that cannot be seen, the policy's entries are all that is known.
func (e *Enforcement) addOwnLevels(server server, security admission.Security) {
	source, labels := "the policy", server.objects.ByKey()
	if cluster := server.node.Cluster; cluster != nil {
		source, labels = "their labels", map[string]deploy.Fields{}
		for name, namespace := range cluster.Namespaces {
			labels[name] = namespace.Fields
		}
	}
	namesByLevel := map[string][]string{}
	for _, name := range slices.Sorted(maps.Keys(labels)) {
		level := security.LevelsIn(name, labels[name])[admission.Enforce].Short()
		if !security.Exempts(name) && level != security.Enforce().Short() {
			namesByLevel[level] = append(namesByLevel[level], name)
		}
	}
	for _, level := range slices.Sorted(maps.Keys(namesByLevel)) {
		e.Settings = append(e.Settings, Setting{Name: OwnLevel, Values: namesByLevel[level], Source: source, Level: level})
	}
}

func (e *Enforcement) addPlugins(server server) {
	switches := server.flags.Switches()
	for _, name := range switches.Enable {
		e.add(EnabledPlugins, name, server.sourceOfFlag(rke2.FlagEnablePlugins, name))
	}
	for _, name := range switches.Disable {
		if !switches.On(name) {
			e.add(DisabledPlugins, name, server.sourceOfFlag(rke2.FlagDisablePlugins, name))
		}
	}
}

// addRules goes by the cluster too. It leaves out a rule that someone has edited.
func (e *Enforcement) addRules(server server) {
	if !server.flags.Switches().On(admission.ValidatingAdmissionPolicy) {
		return
	}
	cluster := server.node.Cluster
	if cluster == nil {
		for _, rule := range rules.Of(server.objects) {
			e.add(Rules, rule.Name, "the policy")
		}
		return
	}
	for _, name := range slices.Sorted(maps.Keys(cluster.Rules)) {
		if stored := cluster.Rules[name]; stored.Is != "" && stored.Is == stored.Written {
			e.add(Rules, name, "the cluster")
		}
	}
}

func (e *Enforcement) addAuditLog(server server) {
	path := server.flags.Last(audit.FlagPolicyFile).Value
	if path == "" {
		e.add(AuditLogOff, "there is no audit policy", "")
		return
	}
	source := server.sourceOfFlag(audit.FlagPolicyFile, path)
	sinks := sinksOf(server.flags)
	file, err := server.read(path)
	isYetToBeCreated := file.Missing() && server.expected.Creates(path) && !server.node.CannotSee(path)
	_, mistakes := yamldoc.Parse(path, file.Data)
	switch {
	case len(sinks) == 0:
		e.add(AuditLogOff, "there is an audit policy, and no log", source)
	case err != nil && !isYetToBeCreated:
		e.add(AuditLogUnknown, err.Error(), source)
	case mistakes != nil:
		e.add(AuditLogUnknown, path+" has errors", source)
	case !audit.ParsePolicy(file.Data).LogsAnything():
		e.add(AuditLogOff, path+" logs nothing", source)
	default:
		for _, sink := range sinks {
			e.add(AuditLog, sink, source)
		}
	}
}

func sinksOf(flags rke2.Flags) (sinks []string) {
	switch path := flags.Last(audit.FlagPath).Value; path {
	case "":
	case audit.StandardOutput:
		sinks = append(sinks, "the API server's own output")
	default:
		sinks = append(sinks, rke2.MaskValue(path))
	}
	if flags.Last(audit.FlagWebhook).Value != "" {
		sinks = append(sinks, "a webhook")
	}
	return sinks
}
