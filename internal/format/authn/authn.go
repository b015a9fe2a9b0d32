// Package authn knows Kubernetes' JWT authenticators: as a file and as flags, what they let
// a token claim, and what the API server's answer to a token means.
package authn

import (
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
