package authn

import (
	"regexp"
	"slices"
	"strings"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

const reserved = "system:"

// prefixInExpression finds the literal that a mapping begins each name with, in the two usual forms.
var prefixInExpression = regexp.MustCompile(`^\s*(?:[\w.()]+(?:\.split\([^)]*\))?\.map\(\s*\w+\s*,\s*)?["']([^"']*)["']\s*\+[^?]*$`)

// SystemClaims finds mappings by which a token could name one of Kubernetes' own users or groups.
func SystemClaims(jwt yamldoc.Node) (found finding.List) {
	for _, one := range []struct{ key, noun, effect string }{
		{"username", "user", "Whoever can choose that claim at the issuer can act as a component, such as system:kube-controller-manager."},
		{"groups", "group", "Whoever can name a group at the issuer can join system:masters, which may do anything."},
	} {
		mapping := jwt.Get("claimMappings", one.key)
		isRuledOut := slices.ContainsFunc(jwt.Get("userValidationRules").Items, func(rule yamldoc.Node) bool {
			expression := rule.Get("expression").Text
			return strings.Contains(expression, "user."+one.key) && strings.Contains(expression, reserved)
		})
		if mayBeReserved(mapping) && !isRuledOut {
			found.Add(finding.TokenClaimsSystem.At(mapping.Place, "a token of %s could claim a %s whose name begins with %s", jwt.Get("issuer", "url").Text, one.noun, reserved).
				So("%s", one.effect).Do(`give %s a prefix such as "oidc:", or refuse such names in userValidationRules`, one.key))
		}
	}
	return found
}

func mayBeReserved(mapping yamldoc.Node) bool {
	prefix, expression := mapping.Get("prefix").Text, mapping.Get("expression").Text
	if mapping.Get("claim").Text == "" && expression == "" {
		return false
	}
	if match := prefixInExpression.FindStringSubmatch(expression); match != nil {
		prefix = match[1]
	}
	return strings.HasPrefix(reserved, prefix) || strings.HasPrefix(prefix, reserved)
}
