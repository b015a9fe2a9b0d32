// Package authn knows Kubernetes' JWT authenticators: as a file and as flags, what they let
// a token claim, and what the API server's answer to a token means.
package authn

import (
	"regexp"
	"slices"
	"strings"

	apiserverconfig "k8s.io/apiserver/pkg/apis/apiserver/v1beta1"

	"github.com/rke2-steward/rke2-steward/internal/base/finding"
	"github.com/rke2-steward/rke2-steward/internal/base/yamldoc"
)

// The API server's flags for authentication.
const (
	FlagFile       = "authentication-config"
	FlagAnonymous  = "anonymous-auth"
	FlagIssuer     = "oidc-issuer-url"
	FlagAlgorithms = "oidc-signing-algs"
	FlagCAFile     = "oidc-ca-file"
)

// The keys of an issuer for its CA. The second is the steward's own.
const (
	KeyCA     = "certificateAuthority"
	KeyCAFile = "certificateAuthorityFile"
)

// FirstWithFile is the first minor that reads an authentication file without a feature gate.
const FirstWithFile = 30

// IsOIDCFlag reports whether a flag is one of those that an authentication file replaces.
func IsOIDCFlag(name string) bool { return strings.HasPrefix(name, "oidc-") }

// OwnsFlag reports whether a flag is for the policy's authentication section to set.
func OwnsFlag(name string) bool { return IsOIDCFlag(name) || name == FlagFile || name == FlagAnonymous }

// JWTSchema is upstream's shape of one authenticator.
func JWTSchema() yamldoc.Schema { return yamldoc.SchemaOf[apiserverconfig.JWTAuthenticator]() }

// File puts a list of authenticators in an authentication file. It has the one version that every release with such a file reads.
func File(jwt yamldoc.Node) yamldoc.Node {
	doc := yamldoc.Node{Place: jwt.Place}
	doc = doc.With(yamldoc.String(apiserverconfig.ConfigSchemeGroupVersion.String(), finding.Place{}), "apiVersion")
	doc = doc.With(yamldoc.String("AuthenticationConfiguration", finding.Place{}), "kind")
	return doc.With(jwt, "jwt")
}

// Issuer is how the API server finds one issuer, and which of its tokens it takes.
type Issuer struct {
	URL, DiscoveryURL, CA string
	// Audience is the first of those that are accepted.
	Audience string
}

// Issuers lists those of an authentication file.
func Issuers(file []byte) []Issuer {
	doc, _ := yamldoc.Parse("", file) // One that does not parse has none.
	var issuers []Issuer
	for _, jwt := range doc.Get("jwt").Items {
		given := jwt.Get("issuer")
		issuer := Issuer{URL: given.Get("url").Text, DiscoveryURL: given.Get("discoveryURL").Text, CA: given.Get(KeyCA).Text}
		if audiences := given.Get("audiences").Items; len(audiences) > 0 {
			issuer.Audience = audiences[0].Text
		}
		issuers = append(issuers, issuer)
	}
	return issuers
}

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
