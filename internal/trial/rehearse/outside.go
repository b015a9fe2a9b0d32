package rehearse

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/hostfs"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/format/authn"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
)

// A twin has no network and no sockets. A component that waited there for a KMS or a webhook would fail, and the change
// would be blamed for that. So the twin goes without each such thing, and says so. The component has parsed the setting by itself.

// outsideFlags has the beginnings of the flags that only name something outside, and what that is.
var outsideFlags = []struct{ prefix, what string }{
	{"audit-webhook-", "the audit webhook"},
	{"authentication-token-webhook-", "the token webhook"},
	{"authorization-webhook-", ""},
	{"egress-selector-", ""}, // RKE2's own tunnel, to kubelets and Services of which a twin has none
	{"tracing-", "tracing"},
}

// cutOff takes out of a trial what lies outside the twin.
func (p *plane) cutOff(t *trial) {
	for _, outside := range outsideFlags {
		isOutside := func(flag rke2.Flag) bool { return strings.HasPrefix(flag.Name, outside.prefix) }
		if slices.ContainsFunc(t.flags, isOutside) {
			t.flags = slices.DeleteFunc(t.flags, isOutside)
			p.cannotTry(outside.what)
		}
	}
	if provider := t.flags.Last("cloud-provider").Value; provider != "" && provider != "external" {
		t.flags = t.flags.Without("cloud-provider", "cloud-config")
		p.cannotTry("the cloud provider")
	}

	switch t.name {
	case rke2.KubeAPIServer:
		p.cutOffKMS(t)
		p.cutOffAuthorizers(t)
		p.cutOffPlugins(t)
		if t.flags.Has(authn.FlagIssuer) || len(t.fileOf(authn.FlagFile).Get("jwt").Items) > 0 {
			p.cannotTry("the issuers of tokens")
		}
	case rke2.Scheduler:
		p.hasExtenders = len(t.fileOf("config").Get("extenders").Items) > 0
		if p.hasExtenders {
			p.cannotTry("scheduling, which asks an extender")
		}
	}
}

func (p *plane) cannotTry(what string) {
	if what != "" && !slices.Contains(p.unseen, what) {
		p.unseen = append(p.unseen, what)
	}
}

// fileOf reads the file that a flag names, as the component would find it. It is empty if there is none.
func (t *trial) fileOf(flag string) yamldoc.Node {
	path := t.flags.Last(flag).Value
	if path == "" {
		return yamldoc.Node{}
	}
	for _, mount := range slices.Backward(t.mounts) {
		if hostfs.Within(path, mount.Pod) {
			path = filepath.Join(mount.Host, strings.TrimPrefix(path, mount.Pod))
			break
		}
	}
	doc, _ := yamldoc.Parse(path, t.tree.Read(path).Data) // The component itself has judged the file.
	return doc.Node
}

func (p *plane) cutOffKMS(t *trial) {
	const flag = "encryption-provider-config"
	for _, resources := range t.fileOf(flag).Get("resources").Items {
		if slices.ContainsFunc(resources.Get("providers").Items, func(provider yamldoc.Node) bool { return provider.Has("kms") }) {
			t.flags = t.flags.Without(flag, flag+"-automatic-reload")
			p.cannotTry("the KMS")
		}
	}
}

// cutOffAuthorizers has RBAC stand in for a webhook, which may be all that gives the controllers their rights.
func (p *plane) cutOffAuthorizers(t *trial) {
	const flagMode, flagFile = "authorization-mode", "authorization-config"
	modes := t.flags.Items(flagMode).Values()
	for _, authorizer := range t.fileOf(flagFile).Get("authorizers").Items {
		modes = append(modes, authorizer.Get("type").Text)
	}
	if !slices.Contains(modes, "Webhook") {
		return
	}
	modes = slices.DeleteFunc(modes, func(mode string) bool { return mode == "Webhook" || mode == "RBAC" })
	t.flags = t.flags.Without(flagFile)
	t.set(flagMode, strings.Join(append(modes, "RBAC"), ","))
	p.cannotTry("the authorization webhook")
}

// cutOffPlugins turns off the admission plugins that call out although no object in the cluster asks for that.
func (p *plane) cutOffPlugins(t *trial) {
	config, _ := p.config.APIServer(p.config.Config).Admission()
	for _, plugin := range []string{admission.ImagePolicyWebhook, admission.MutatingAdmissionWebhook, admission.ValidatingAdmissionWebhook} {
		callsOut := plugin == admission.ImagePolicyWebhook || config.Entry(plugin).Settings.Get("staticManifestsDir").Text != ""
		switches := t.flags.Switches()
		if !callsOut || !switches.On(plugin) {
			continue
		}
		others := slices.DeleteFunc(switches.Enable, func(name string) bool { return name == plugin })
		t.set(rke2.FlagEnablePlugins, strings.Join(others, ","))
		t.set(rke2.FlagDisablePlugins, strings.Join(append(switches.Disable, plugin), ","))
		p.cannotTry("the plugin " + plugin)
	}
}
