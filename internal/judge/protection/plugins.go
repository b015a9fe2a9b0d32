package protection

import (
	"maps"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/admission"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/signon"
)

func (c *comparison) plugins() {
	for _, name := range slices.Sorted(maps.Keys(admission.Plugins())) {
		ran, runs := c.before.runs(name), c.after.runs(name)
		change := Change{Topic: OfPlugins, Subject: "Admission plugin " + name, Setting: finding.OfPlugin.Named(name), Before: onOrOff(ran), After: onOrOff(runs)}
		switch {
		case ran && runs:
			c.pluginSettings(name)
		case ran:
			change.Place = c.after.placeOfDisabling(name)
			c.add(change, c.protectsNow(name), "Nothing that it refuses or sets now would be refused or set.")
		case runs:
			c.note(change)
		}
	}
}

// placeOfDisabling is where a person has turned a plugin off, if one has.
func (p Protection) placeOfDisabling(plugin string) finding.Place {
	for _, item := range p.asked.Disable.Items {
		if item.Text == plugin {
			return item.Place
		}
	}
	for _, item := range p.flags[rke2.KubeAPIServer][rke2.FlagDisablePlugins] {
		if item.Value == plugin {
			return item.Place
		}
	}
	return finding.Place{}
}

// protectsNow reports whether anything goes with a plugin, beside what is reported by itself.
func (c *comparison) protectsNow(plugin string) bool {
	if plugin != admission.PodNodeSelector {
		return plugin != "AlwaysAdmit" && plugin != admission.AlwaysDeny
	}
	// The policy turns it on for its own selectors, and others may have come to rely on it.
	if c.Namespaces == nil || slices.Contains(c.before.asked.Enable.Texts(), plugin) {
		return true
	}
	for _, namespace := range c.Namespaces {
		if namespace.IsForeign(deploy.SelectorAnnotation) && namespace.Fields[deploy.SelectorAnnotation] != "" {
			return true
		}
	}
	return false
}

func (c *comparison) pluginSettings(name string) {
	if name == admission.PodSecurity || name == admission.PodNodeSelector {
		return // Their settings are compared by what they mean.
	}
	subject := "Admission plugin " + name
	before := c.before.plugins[name].Without("apiVersion").Without("kind")
	after := c.after.plugins[name]
	switch name {
	case admission.ImagePolicyWebhook:
		c.imagePolicyDefault(before.Get("imagePolicy", "defaultAllow"), after.Get("imagePolicy", "defaultAllow"))
		before = before.With(before.Get("imagePolicy").Without("defaultAllow"), "imagePolicy")
	case admission.PodTolerationRestriction:
		c.tolerationWhitelist(before.Get("whitelist"), after.Get("whitelist"))
		before = before.Without("whitelist")
	}
	c.loseVanished(OfPlugins, subject, before, after, "The plugin would go on without it.")
}

func (c *comparison) imagePolicyDefault(before, after yamldoc.Node) {
	if before.Value() != true && after.Value() == true {
		change := Change{Topic: OfPlugins, Subject: "ImagePolicyWebhook's defaultAllow", Before: "false", After: "true", Place: placeOf(after)}
		c.lose(change, "Every image would be admitted while the webhook is down.")
	}
}

// tolerationWhitelist finds a whitelist that goes or gains an item. With none, every toleration is allowed.
func (c *comparison) tolerationWhitelist(before, after yamldoc.Node) {
	allowed := map[string]bool{}
	for _, item := range before.Items {
		allowed[string(item.Bytes())] = true
	}
	isNew := func(item yamldoc.Node) bool { return !allowed[string(item.Bytes())] }
	if len(allowed) > 0 && (len(after.Items) == 0 || slices.ContainsFunc(after.Items, isNew)) {
		change := Change{Topic: OfPlugins, Subject: "Allowed tolerations", Before: "limited", After: "more", Place: placeOf(after), detail: []string{string(after.Bytes())}}
		c.lose(change, "Pods could tolerate taints that keep them off nodes now.")
	}
}

func (c *comparison) signOn() {
	before, after := c.before.issuers().Node, c.after.issuers().Node
	change := Change{Topic: OfSignOn, Subject: "Sign-on", Before: issuersOf(before), After: issuersOf(after)}
	const effect = "Those who log in by it would be locked out, or let in with fewer checks."
	switch {
	case len(before.Items) > 0 && len(after.Items) == 0:
		change.Setting = signon.Subject
		c.lose(change, effect)
		return
	case change.Before != change.After:
		c.note(change)
	}
	c.loseVanished(OfSignOn, "Sign-on", before, after, effect)
}

func issuersOf(jwt yamldoc.Node) string {
	var urls []string
	for _, item := range jwt.Items {
		urls = append(urls, item.Get("issuer", "url").Text)
	}
	slices.Sort(urls)
	return strings.Join(urls, ", ")
}
