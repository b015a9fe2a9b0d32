// Package protection says what a node protects, as one value, and what a change would gain and lose of that.
package protection

import (
	"cmp"
	"maps"
	"strconv"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/audit"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/format/registries"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/admit"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

// Protection is what a node refuses, records and checks under one config. On a node with no API server, most of it is empty.
type Protection struct {
	// admission is the file in which the levels, exemptions and selectors have their places.
	admission admission.Config
	// security has no levels, and selectors is empty, if their plugin is off.
	security  admission.Security
	selectors admission.Selectors
	// plugins has the settings of each admission plugin that runs.
	plugins map[string]yamldoc.Node
	objects deploy.Objects
	// auditRules is nil if nothing is recorded.
	auditRules audit.Policy
	flags      map[rke2.Program]rke2.Reading
	registries registries.Config

	// These tell what was asked for by name, and what came from the policy.
	policy *policy.Policy
	asked  admit.Settings
	parts  part.List
	config rke2.Config
	minor  int
}

// Source is all that a Protection is computed from.
type Source struct {
	// Node has the steward's block in its config, and the revision's files.
	Node    *rke2.Snapshot
	Objects deploy.Objects
	// Policy is the one that the block and the objects were rendered from, or nil.
	Policy *policy.Policy
	// Admission, if set, stands in for the node's admission file, so that a loss points at the line that it came from.
	Admission *admission.Config
	// Parts, if set, do the same for the flags in the block.
	Parts part.List
}

// Of computes what a node protects.
func Of(source Source) Protection {
	node := source.Node
	p := Protection{
		flags:  map[rke2.Program]rke2.Reading{},
		policy: cmp.Or(source.Policy, &policy.Policy{File: policy.Path}),
		asked:  policy.Settings[admit.Settings](source.Policy),
		parts:  source.Parts,
		config: node.Config,
		minor:  node.Version.Minor,
	}
	p.registries, _ = node.Registries(node.Config)
	p.flags[rke2.Kubelet] = kubeletSettings(node)
	for _, program := range []rke2.Program{rke2.ControllerManager, rke2.Scheduler} {
		if node.Runs(program) {
			p.flags[program] = program.Read(node.ItemsOf(rke2.ComponentNamed(program)).AsPassed())
		}
	}
	if node.Role.HasAPIServer() {
		server := node.APIServer(node.Config)
		p.objects = source.Objects
		p.flags[rke2.KubeAPIServer] = apiServerSettings(server)
		p.auditRules = auditRulesOf(server)
		p.addAdmission(server, source.Admission)
	}
	return p
}

func (p *Protection) addAdmission(server rke2.APIServer, rendered *admission.Config) {
	if rendered != nil {
		p.admission = *rendered
	} else {
		p.admission, _ = server.Admission()
	}
	switches := server.Flags.Switches()
	p.plugins = map[string]yamldoc.Node{}
	for name := range admission.Plugins() {
		if switches.On(name) {
			p.plugins[name] = p.admission.Entry(name).Settings
		}
	}
	if p.runs(admission.PodSecurity) {
		p.security = p.admission.Security()
	}
	if p.runs(admission.PodNodeSelector) {
		p.selectors = p.admission.Selectors()
	}
}

func (p Protection) issuers() decode.Value { return policy.Settings[signon.Settings](p.policy).JWT }

func (p Protection) runs(plugin string) bool {
	_, isOn := p.plugins[plugin]
	return isOn
}

// Enforce is the Pod Security level of a namespace that has no labels.
func (p Protection) Enforce() admission.Level { return p.security.Enforce() }

// Some settings can be given as a flag or in a file. Both are put as flags here, so that they compare.

func apiServerSettings(server rke2.APIServer) rke2.Reading {
	reading := rke2.KubeAPIServer.Read(server.Flags)
	fileOf := func(flag string) (doc yamldoc.Node, isNamed bool) {
		path := reading.Text(flag)
		if path == "" {
			return yamldoc.Node{}, false
		}
		parsed, _ := yamldoc.Parse(path, server.Read(path).Data) // A file with mistakes is reported elsewhere.
		return parsed.Node, true
	}
	if file, isNamed := fileOf(authn.FlagFile); isNamed && reading[authn.FlagAnonymous] == nil {
		anonymous := file.Get("anonymous")
		isOn := anonymous.Kind == yamldoc.Null || anonymous.Get("enabled").Value() == true
		reading[authn.FlagAnonymous] = rke2.Flags{{Value: strconv.FormatBool(isOn), Place: anonymous.Place}}
	}
	if file, isNamed := fileOf("authorization-config"); isNamed {
		var modes rke2.Flags
		for _, authorizer := range file.Get("authorizers").Items {
			modes = append(modes, rke2.Flag{Value: authorizer.Get("type").Text, Place: authorizer.Place})
		}
		reading[flagAuthorization] = modes
	}
	return reading
}

// kubeletFields are the fields of the kubelet's config that a guard is about, by their flags.
var kubeletFields = map[string]string{
	authn.FlagAnonymous:       "authentication.anonymous.enabled",
	flagAuthorization:         "authorization.mode",
	"read-only-port":          "readOnlyPort",
	"protect-kernel-defaults": "protectKernelDefaults",
	"seccomp-default":         "seccompDefault",
	flagTLSVersion:            "tlsMinVersion",
	flagCiphers:               "tlsCipherSuites",
}

// kubeletSettings lays the kubelet's flags over its files, and those over RKE2's own key.
func kubeletSettings(node *rke2.Snapshot) rke2.Reading {
	protects := node.Config.CIS() || node.Config.On("protect-kernel-defaults")
	reading := rke2.Reading{"protect-kernel-defaults": {{Value: strconv.FormatBool(protects)}}}
	setup := node.Kubelet()
	for _, file := range setup.Files() {
		if !file.IsRead() || file.IsGenerated {
			continue
		}
		doc, _ := yamldoc.Parse(file.Path, node.Files.Read(file.Path).Data)
		for flag, field := range kubeletFields {
			if value := doc.Get(strings.Split(field, ".")...); value.Kind != yamldoc.Null {
				reading[flag] = asFlags(value)
			}
		}
	}
	maps.Copy(reading, rke2.Kubelet.Read(setup.Flags.AsPassed()))
	return reading
}

func asFlags(field yamldoc.Node) rke2.Flags {
	var flags rke2.Flags
	for _, element := range field.Elements() {
		text := element.Text
		if isOn, isBoolean := element.Value().(bool); isBoolean {
			text = strconv.FormatBool(isOn)
		}
		flags = append(flags, rke2.Flag{Value: text, Place: element.Place})
	}
	return flags
}
