// Package ownrules is the keys images and admission.policies of the policy: the operator's own rules, which the API server enforces with no webhook.
package ownrules

import (
	"slices"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
	"github.com/rke2-steward/rke2-steward/internal/format/images"
	"github.com/rke2-steward/rke2-steward/internal/node/rke2"
	"github.com/rke2-steward/rke2-steward/internal/policy/decode"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/part"
	"github.com/rke2-steward/rke2-steward/internal/policy/section"
)

// Section is for the list in package policy. The key admission is another section's, which takes in the schema Policies.
var Section = section.Section{
	Keys: yamldoc.Fields{
		"images": yamldoc.Object(yamldoc.Fields{
			"allow":      decode.Texts.NeedsValue().About("Registries, with or without a path, such as registry.example.com/team. Any other image is refused."),
			"denyLatest": decode.Toggle.About("Refuse an image that has the tag latest or none, unless it has a digest."),
		}).About("Which images pods may run, outside the system namespaces."),
	},
	Decode:  decodeSettings,
	Effects: effects,
}

// Settings are what a policy says under those keys.
type Settings struct {
	Images images.Rules  `json:"images,omitzero"`
	Rules  []deploy.Rule `json:"rules,omitempty"`

	imagesPlace finding.Place
	rulePlaces  map[string]finding.Place
}

// mostPrefixes keeps their regular expression within the length that CEL allows.
const mostPrefixes = 200

func decodeSettings(d *decode.Decoder, root yamldoc.Node, _ section.Given) section.Settings {
	settings := Settings{Images: decodeImages(d, root.Get("images")), imagesPlace: root.Get("images").Place}
	settings.Rules, settings.rulePlaces = decodeRules(d, root.Get("admission", "policies"))
	if settings.Images.IsZero() && len(settings.Rules) == 0 {
		return nil
	}
	return settings
}

func decodeImages(d *decode.Decoder, given yamldoc.Node) images.Rules {
	rules := images.Rules{DenyLatest: given.Get("denyLatest").Value() == true}
	allow := given.Get("allow")
	items := decode.Words(allow)
	if allow.Kind == yamldoc.List && len(items) == 0 {
		d.Invalid(allow, "name a registry, or remove the line to allow all", "images.allow is empty")
	}
	if len(items) > mostPrefixes {
		d.Found.Add(finding.InputTooLarge.At(allow.Place, "images.allow has %d items, and may have %d", len(items), mostPrefixes).Do("use shorter prefixes"))
		return rules
	}
	for _, item := range items {
		prefix, err := images.Prefix(item.Text)
		if err != nil {
			// The item is not quoted, since an address may have a login in it.
			d.Invalid(item, "write a registry, with or without a path, such as registry.example.com/team or docker.io/library/nginx",
				"this item of images.allow is not a prefix of images: %v", err)
		}
		rules.Allow = append(rules.Allow, prefix)
	}
	slices.Sort(rules.Allow)
	rules.Allow = slices.Compact(rules.Allow)
	return rules
}

// Target is the cluster.
func (Settings) Target() rke2.Program { return part.Cluster }

// Render asks for the rules, if the API server can enforce them.
func (s Settings) Render(r *section.Renderer) {
	if obstacle := r.WhyNoRules(); obstacle != "" {
		s.refuse(r, obstacle)
		return
	}
	r.Objects(deploy.Objects{Images: s.Images, Rules: s.Rules})
}

func (s Settings) refuse(r *section.Renderer, obstacle string) {
	code, cure := finding.PluginConflict, "leave that plugin on"
	if !r.Node.Version.Has(rke2.HasAdmissionPolicies) {
		code, cure = finding.ReleaseTooOld, "upgrade RKE2"
	}
	add := func(place finding.Place, key string) {
		r.Findings.Add(code.At(place, "%s cannot be enforced: %s", key, obstacle).So("It would refuse nothing.").Do("%s, or take %s out of the policy", cure, key))
	}
	if !s.Images.IsZero() {
		add(s.imagesPlace, "images")
	}
	if len(s.Rules) > 0 {
		add(s.rulePlaces[s.Rules[0].Name], "admission.policies")
	}
}

// ImagesSubject is what a finding on the key images is about.
var ImagesSubject = finding.OfSection.Named("images")

// PlaceOf finds a rule, or the key images.
func (s Settings) PlaceOf(subject finding.Subject) finding.Place {
	switch {
	case subject.Kind == finding.OfRule:
		return s.rulePlaces[subject.Name]
	case subject == ImagesSubject && !s.Images.IsZero():
		return s.imagesPlace
	}
	return finding.Place{}
}

func effects(rollback section.Rollback) []string {
	from, to := rollback.From.Objects, rollback.To.Objects
	all := slices.Concat(
		section.GainsAndLosses("the rule", ruleNames(from), ruleNames(to)),
		section.GainsAndLosses("the rule of", imageKeys(from.Images), imageKeys(to.Images)),
	)
	if len(from.Images.Allow) > 0 && len(to.Images.Allow) > 0 {
		all = append(all, section.GainsAndLosses("the allowed prefix", from.Images.Allow, to.Images.Allow)...)
	}
	for _, rule := range to.Rules {
		if old := deploy.RuleNamed(from.Rules, rule.Name); old.Name != "" && old.Digest() != rule.Digest() {
			all = append(all, "takes the rule "+rule.Name+" back to its earlier text")
		}
	}
	return all
}

func ruleNames(objects deploy.Objects) (names []string) {
	for _, rule := range objects.Rules {
		names = append(names, rule.Name)
	}
	return names
}

func imageKeys(rules images.Rules) (keys []string) {
	if len(rules.Allow) > 0 {
		keys = append(keys, "images.allow")
	}
	if rules.DenyLatest {
		keys = append(keys, "images.denyLatest")
	}
	return keys
}
