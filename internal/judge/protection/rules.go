package protection

import (
	"slices"
	"strings"

	registration "k8s.io/api/admissionregistration/v1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/policy/deploy"
	"github.com/rke2-steward/rke2-steward/internal/policy/section/ownrules"
)

// images takes any prefix that reaches beyond those in force for a loss, since a prefix that is cut short is a wider one.
func (c *comparison) images() {
	before, after := c.before.objects.Images, c.after.objects.Images
	place := c.after.policy.PlaceOf(ownrules.ImagesSubject)
	if !slices.Equal(before.Allow, after.Allow) {
		isWithin := func(prefix string) bool {
			return slices.ContainsFunc(before.Allow, func(wider string) bool { return strings.HasPrefix(prefix+"/", wider+"/") })
		}
		gained := slices.DeleteFunc(slices.Clone(after.Allow), isWithin)
		allowsMore := len(before.Allow) > 0 && (len(after.Allow) == 0 || len(gained) > 0)
		change := Change{Topic: OfImages, Subject: "Allowed images", Before: someOrAny(before.Allow), After: someOrAny(after.Allow), Place: place, detail: gained}
		c.add(change, allowsMore, "Pods could run images that are refused now.")
	}
	if before.DenyLatest != after.DenyLatest {
		change := Change{Topic: OfImages, Subject: "Refusing the tag latest", Before: onOrOff(before.DenyLatest), After: onOrOff(after.DenyLatest), Place: place}
		c.add(change, before.DenyLatest, "A pod could run another image at each start.")
	}
}

func someOrAny(prefixes []string) string {
	if len(prefixes) == 0 {
		return "any"
	}
	return finding.Some(prefixes)
}

// ownRules cannot tell what an expression refuses. So every change of a rule that refuses is a loss, unless it only adds validations.
func (c *comparison) ownRules() {
	const lapses = "Requests that the rule refuses now could be let through."
	before, after := c.before.objects.Rules, c.after.objects.Rules
	for _, old := range before {
		rule := deploy.RuleNamed(after, old.Name)
		change := c.ofRule(old.Name, string(old.Action), string(rule.Action))
		switch {
		case rule.Action != old.Action:
			c.add(change, old.Refuses() || rule.Name == "", lapses)
		case rule.Digest() != old.Digest():
			change.Before, change.After = "as in force", "changed"
			change.detail = []string{string(old.Digest()), string(rule.Digest())}
			c.add(change, old.Refuses() && !keepsAllOf(rule, old), lapses)
		}
	}
	for _, rule := range after {
		if deploy.RuleNamed(before, rule.Name).Name == "" {
			c.note(c.ofRule(rule.Name, none, string(rule.Action)))
		}
	}
}

func (c *comparison) ofRule(name, before, after string) Change {
	return Change{Topic: OfRules, Subject: "Rule " + name, Before: before, After: after, Place: c.after.policy.PlaceOf(finding.OfRule.Named(name))}
}

// keepsAllOf reports whether a rule has every expression of an older one, and matches the same requests.
func keepsAllOf(rule, old deploy.Rule) bool {
	for _, validation := range old.Spec.Validations {
		isSame := func(other registration.Validation) bool { return other.Expression == validation.Expression }
		if !slices.ContainsFunc(rule.Spec.Validations, isSame) {
			return false
		}
	}
	rule.Spec.Validations = old.Spec.Validations
	return rule.Digest() == old.Digest()
}
